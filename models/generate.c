#include <sennit/generate.h>

#include "base/hash.h"
#include "models/lm.h"
#include "models/sample.h"
#include "nn/cache.h"

#include <math.h>

typedef struct row {
    int32_t *ids; /* the prompt and what has been added */
    int64_t given, length, capacity;
    int64_t fed; /* the cache has seen the ids before this one */
    bool ended;
} row;

typedef struct generation {
    sn_generate_opts opts;
    sn_module *model;
    int64_t seq, known_ids;
    sn_cache *cache;
    uint64_t key;
    int64_t count;
    row rows[];
} generation;

static void destroy_generation(void *object)
{
    generation *g = object;
    for (int64_t i = 0; i < g->count; i++)
        sn_release(g->rows[i].ids);
}

/* Gives the model what it has not seen of each row, and returns the next logits [rows, vocab]. */
static sn_tensor *feed(sn_ctx *cx, generation *g)
{
    int64_t longest = 0;
    for (int64_t i = 0; i < g->count; i++) {
        row *r = &g->rows[i];
        if (!r->ended && g->cache->lengths[i] + r->length - r->fed > g->seq) {
            r->fed = r->length - (r->fed ? sn_ceil_div(g->seq, 2) : g->seq);
            sn_cache_forget(g->cache, i);
        }
        longest = sn_imax(longest, r->ended ? 0 : r->length - r->fed);
    }
    if (longest == 0)
        return NULL;
    sn_tensor *ids = sn_tensor_new(cx, SN_I32, SN_DIMS(g->count, longest), NULL),
              *mask = sn_clone(cx, ids);
    for (int64_t i = 0; mask && i < g->count; i++)
        for (row *r = &g->rows[i], was = *r; !r->ended && r->fed < r->length; r->fed++) {
            ((int32_t *)ids->data)[i * longest + r->fed - was.fed] = r->ids[r->fed];
            ((int32_t *)mask->data)[i * longest + r->fed - was.fed] = 1;
        }
    sn_tensor *logits = mask
                            ? sn_lm_next_logits(cx, g->model, ids,
                                                &(sn_forward_opts){.mask = mask, .cache = g->cache})
                            : NULL;
    return g->opts.greedy ? logits : sn_unshard(cx, logits); /* sampling needs them all */
}

static bool is_end(const sn_tensor *end_ids, int32_t id)
{
    for (int64_t i = 0; i < sn_tensor_count(end_ids); i++)
        if (((const int32_t *)end_ids->data)[i] == id)
            return true;
    return false;
}

typedef struct champion {
    float logit;
    int32_t id;
} champion;

/* Each rank puts up the best of its own ids, and the first of the best wins. */
static int32_t greedy_over_ranks(sn_ctx *cx, const generation *g, const sn_tensor *logits,
                                 int64_t index)
{
    const float *own = sn_floats(logits) + index * logits->shape.at[1];
    int64_t count = sn_imin(logits->shape.at[1], g->known_ids - logits->shard.first);
    int32_t local = sn_sample(cx, own, count, &g->opts, 0);
    champion mine = {count > 0 ? own[local] : -INFINITY, (int32_t)logits->shard.first + local};
    const champion *all = sn_all_gather(cx, SN_GROUP_TENSOR, &mine, sizeof mine), *best = all;
    for (int64_t i = 1; all && i < sn_ranks(cx, SN_GROUP_TENSOR); i++)
        best = all[i].logit > best->logit ? &all[i] : best;
    return best ? best->id : 0;
}

static void extend(sn_ctx *cx, generation *g, int64_t index, const sn_tensor *logits)
{
    const sn_generate_opts *o = &g->opts;
    row *r = &g->rows[index];
    int64_t vocab = logits->shape.at[1];
    uint64_t random = sn_hash(sn_hash(g->key, (uint64_t)index), (uint64_t)r->length);
    int32_t id = sn_is_shard(logits) ? greedy_over_ranks(cx, g, logits, index)
                                     : sn_sample(cx, sn_floats(logits) + index * vocab,
                                                 sn_imin(vocab, g->known_ids), o, random);
    if (!sn_ok(cx) || !sn_reserve(cx, &r->ids, &r->capacity, r->length + 1, sizeof id))
        return;
    r->ids[r->length++] = id;
    int32_t stopped = o->on_token && !o->on_token(cx, o->state, index, id);
    sn_all_reduce(cx, SN_GROUP_TENSOR, &stopped, 1, SN_I32, SN_COMBINE_MAX);
    r->ended = stopped || is_end(o->end_ids, id) || r->length - r->given == o->tokens ||
               (!o->slide && r->length > g->seq);
}

static void take_prompt(sn_ctx *cx, generation *g, sn_tensor *prompt)
{
    row *r = &g->rows[g->count++];
    r->given = r->length = sn_tensor_count(prompt);
    r->ended = true;
    if (SN_SHAPED(cx, "generate", prompt, SN_I32, SN_DIMS(r->given)) &&
        SN_CHECK(cx, r->given > 0, SN_ERR_ARGUMENT, "generate: a prompt is empty") &&
        SN_CHECK(cx, g->opts.slide || r->given <= g->seq, SN_ERR_SHAPE,
                 "generate: the prompt has %" PRId64 " tokens, but the model takes at most %" PRId64
                 " unless its window slides",
                 r->given, g->seq) &&
        sn_reserve(cx, &r->ids, &r->capacity, r->given, sizeof *r->ids) &&
        sn_tensor_read(cx, prompt, SN_I32, r->ids, r->given) == SN_OK)
        r->ended = false;
}

static generation *begin(sn_ctx *cx, sn_module *model, sn_tensors prompts, sn_generate_opts o)
{
    const sn_dict *config = sn_module_config(cx, model);
    sn_tensor *end_ids = o.end_ids                          ? o.end_ids
                         : sn_dict_kind(config, SN_END_IDS) ? sn_dict_tensor(cx, config, SN_END_IDS)
                                                            : NULL;
    sn_cache *cache = !end_ids || SN_TYPED(cx, "generate", end_ids, SN_I32)
                          ? sn_cache_new(cx, prompts.count)
                          : NULL;
    generation *g =
        sn_alloc(cx, sizeof *g + (size_t)prompts.count * sizeof(row), destroy_generation);
    if (!g)
        return NULL;
    o.end_ids = sn_packed(cx, end_ids);
    *g = (generation){o, model, sn_dict_int(cx, config, "seq"), INT64_MAX, cache, sn_draw_key(cx),
                      0};
    if (sn_dict_kind(config, SN_KNOWN_IDS))
        g->known_ids = sn_imax(sn_dict_int(cx, config, SN_KNOWN_IDS), 1);
    for (int64_t i = 0; i < prompts.count; i++)
        take_prompt(cx, g, prompts.at[i]);
    return sn_ok(cx) ? g : NULL;
}

sn_status sn_generate_sized(sn_ctx *cx, sn_module *model, sn_tensors prompts, sn_tensor **results,
                            const sn_generate_opts *opts, size_t size)
{
    const char *what = "generate";
    sn_generate_opts o;
    for (int64_t i = 0; results && i < prompts.count; i++)
        results[i] = NULL;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !SN_GIVEN(cx, what, model) ||
        !sn_check_sampling(cx, &o) || !sn_check_range(cx, what, "tokens", o.tokens, 1, INT64_MAX) ||
        !sn_check_range(cx, what, "the number of prompts", prompts.count, 1, INT32_MAX))
        return sn_agree(cx);

    sn_scope outer = sn_scope_open(cx);
    generation *g = begin(cx, model, prompts, o);
    bool recording = sn_set_recording(cx, false), training = sn_set_training(cx, false);
    sn_scope scope = sn_scope_open(cx);
    for (const sn_tensor *logits; g && (logits = feed(cx, g)); sn_scope_close(cx, scope))
        for (int64_t i = 0; i < g->count; i++)
            if (!g->rows[i].ended)
                extend(cx, g, i, logits);
    sn_set_recording(cx, recording);
    sn_set_training(cx, training);

    sn_retain(g);
    sn_scope_close(cx, outer);
    for (int64_t i = 0; results && g && i < g->count; i++)
        results[i] = sn_tensor_new(cx, SN_I32, SN_DIMS(g->rows[i].length - g->rows[i].given),
                                   g->rows[i].ids + g->rows[i].given);
    sn_release(g);
    return sn_agree(cx);
}
