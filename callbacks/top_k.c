/* Ranking checkpoints by their scores, and keeping that ranking through a resume. */
#include "callbacks/top_k.h"

#include "callbacks/file_names.h"

#include <math.h>
#include <string.h>

bool sn_top_k_beats(const sn_top_k *top, double score, double other)
{
    if (isnan(score))
        return false;
    if (isnan(other))
        return true;
    return top->maximize ? score > other : score < other;
}

static int64_t count_staying(const sn_top_k *top)
{
    int64_t count = 0;
    for (int64_t i = 0; i < top->count; i++)
        if (!top->files[i].evicted)
            count++;
    return count;
}

/* The oldest of the worst files that are not evicted, or NULL. */
static sn_kept_file *worst_staying(const sn_top_k *top)
{
    sn_kept_file *worst = NULL;
    for (int64_t i = 0; i < top->count; i++) {
        sn_kept_file *file = &top->files[i];
        if (file->evicted)
            continue;
        if (!worst || sn_top_k_beats(top, worst->score, file->score))
            worst = file;
    }
    return worst;
}

bool sn_top_k_admits(const sn_top_k *top, double score)
{
    if (top->k == 0)
        return false;
    if (count_staying(top) < top->k)
        return true;
    const sn_kept_file *worst = worst_staying(top);
    return worst && sn_top_k_beats(top, score, worst->score);
}

void sn_top_k_add(sn_ctx *cx, sn_top_k *top, const char *name, sn_kept_file file)
{
    if (!sn_reserve(cx, &top->files, &top->capacity, top->count + 1, sizeof file))
        return;
    file.name = sn_keep_text(cx, name);
    if (file.name)
        top->files[top->count++] = file;
}

void sn_top_k_evict(sn_top_k *top)
{
    int64_t surplus = count_staying(top) - top->k;
    for (int64_t i = 0; i < surplus; i++)
        worst_staying(top)->evicted = true;
}

void sn_top_k_forget(sn_top_k *top, int64_t index)
{
    sn_kept_file *file = &top->files[index];
    sn_release(file->name);
    top->count--;
    memmove(file, file + 1, (size_t)(top->count - index) * sizeof *file);
}

void sn_top_k_clear(sn_top_k *top)
{
    for (int64_t i = 0; i < top->count; i++)
        sn_release(top->files[i].name);
    sn_release(top->files);
    *top = (sn_top_k){.k = top->k, .maximize = top->maximize};
}

static const char *key_of(sn_ctx *cx, int64_t index, const char *field)
{
    return sn_format(cx, "%" PRId64 ".%s", index, field);
}

void sn_top_k_save(sn_ctx *cx, const sn_top_k *top, sn_dict *saved)
{
    for (int64_t i = 0; i < top->count; i++) {
        const sn_kept_file *file = &top->files[i];
        sn_dict_set_text(cx, saved, key_of(cx, i, "name"), file->name);
        sn_dict_set_real(cx, saved, key_of(cx, i, "score"), file->score);
        sn_dict_set_int(cx, saved, key_of(cx, i, "step"), file->step);
        sn_dict_set_int(cx, saved, key_of(cx, i, "doomed"), file->evicted);
    }
}

void sn_top_k_load(sn_ctx *cx, sn_top_k *top, const sn_dict *saved)
{
    sn_top_k_clear(top);
    for (int64_t i = 0; sn_ok(cx); i++) {
        const char *name_key = key_of(cx, i, "name");
        if (!sn_dict_kind(saved, name_key))
            break;
        const sn_kept_file file = {
            .score = sn_dict_real(cx, saved, key_of(cx, i, "score")),
            .step = sn_dict_int(cx, saved, key_of(cx, i, "step")),
            .evicted = sn_dict_int(cx, saved, key_of(cx, i, "doomed")) != 0,
        };
        sn_top_k_add(cx, top, sn_saved_name(cx, saved, name_key), file);
    }
}
