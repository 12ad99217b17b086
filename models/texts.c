/* From texts to a row for each: the probabilities of a classifier, or embeddings. */
#include <sennit/classify.h>

#include "base/trained_inputs.h"
#include "base/utf8.h"
#include "data/labelled.h"
#include "models/classifier.h"
#include "models/records.h"
#include "models/task.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TEXTS_AT_ONCE 4096  /* that are held as ids, and sorted by length */
#define TOKENS_AT_ONCE 1024 /* with their padding, in a forward pass */
#define SMALLEST_NORM 1e-12

/* The rows [B, width] for a batch of sn_pad_texts(). */
typedef sn_tensor *batch_function(sn_ctx *cx, sn_module *model, const sn_dict *batch);

typedef struct job {
    sn_module *model;
    batch_function *run;
    const sn_tokenizer *tokenizer;
    int64_t seq, cut;
    sn_tensor *result; /* [texts, width] */
} job;

typedef struct numbered_text {
    sn_framed framed;
    int64_t number;
} numbered_text;

static int longest_first(const void *left, const void *right)
{
    const numbered_text *a = left;
    const numbered_text *b = right;
    if (a->framed.count != b->framed.count)
        return a->framed.count > b->framed.count ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

static void run_pass(sn_ctx *cx, const job *work, const numbered_text *texts, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    sn_framed *framed = sn_array(cx, count, sizeof *framed);
    sn_dict *batch = sn_dict_new(cx);
    for (int64_t i = 0; framed && i < count; i++)
        framed[i] = texts[i].framed;
    if (framed)
        sn_pad_texts(cx, framed, count, batch);
    const sn_tensor *rows = sn_packed(cx, work->run(cx, work->model, batch));
    int64_t width = work->result->shape.at[1];
    for (int64_t i = 0; rows && i < count; i++)
        memcpy(sn_floats(work->result) + texts[i].number * width, sn_floats(rows) + i * width,
               (size_t)width * sizeof(float));
    sn_scope_close(cx, scope);
}

static sn_framed encode_one(sn_ctx *cx, const job *work, sn_texts texts, int64_t number)
{
    const char *text = texts.at[number];
    const char *pair = texts.pairs ? texts.pairs[number] : NULL;
    if (!SN_CHECK(cx, text && sn_is_utf8(text) && (!pair || sn_is_utf8(pair)), SN_ERR_ARGUMENT,
                  "text %" PRId64 " is %s", number + 1, text ? "not UTF-8" : "NULL"))
        return (sn_framed){0};
    return sn_encode_framed(cx, work->tokenizer, text, pair, work->seq);
}

static void run_some(sn_ctx *cx, job *work, sn_texts texts, int64_t first, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    numbered_text *sorted = sn_array(cx, count, sizeof *sorted);
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        sorted[i] =
            (numbered_text){.framed = encode_one(cx, work, texts, first + i), .number = first + i};
        if (sorted[i].framed.was_cut)
            work->cut++;
    }
    if (sn_ok(cx))
        qsort(sorted, (size_t)count, sizeof *sorted, longest_first);
    for (int64_t done = 0; done < count && sn_ok(cx);) {
        int64_t longest = sn_imax(sorted[done].framed.count, 1);
        int64_t rows = sn_imin(sn_ceil_div(TOKENS_AT_ONCE, longest), count - done);
        run_pass(cx, work, sorted + done, rows);
        done += rows;
    }
    sn_scope_close(cx, scope);
}

/* The model's own is borrowed, so that other contexts need not parse it again. */
static const sn_tokenizer *tokenizer_of(sn_ctx *cx, sn_module *model)
{
    const sn_tokenizer *own = sn_lm_state(model)->codec.tokenizer;
    return own ? own : sn_lm_tokenizer(cx, model);
}

static sn_tensor *run_all(sn_ctx *cx, job work, sn_texts texts, int64_t width, sn_texts_opts opts)
{
    const char *what = "texts";
    if (!sn_check_range(cx, what, "count", texts.count, 0, INT32_MAX) ||
        (texts.count > 0 && !SN_GIVEN(cx, what, texts.at)) ||
        !sn_check_range(cx, what, "seq", opts.seq, 0, sn_lm_max_length(cx, work.model)))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    work.tokenizer = tokenizer_of(cx, work.model);
    work.seq = sn_int_or(opts.seq, sn_text_length(cx, work.model->config));
    work.result = sn_empty(cx, SN_F32, SN_DIMS(texts.count, width));
    bool was_recording = sn_set_recording(cx, false);
    bool was_training = sn_set_training(cx, false);
    for (int64_t first = 0; first < texts.count && sn_ok(cx); first += TEXTS_AT_ONCE)
        run_some(cx, &work, texts, first, sn_imin(TEXTS_AT_ONCE, texts.count - first));
    sn_set_recording(cx, was_recording);
    sn_set_training(cx, was_training);

    if (opts.cut)
        *opts.cut += work.cut;
    else if (work.cut > 0)
        sn_notice(cx, "note: %s of %s cut to %s", sn_count_text(cx, work.cut),
                  sn_counted(cx, texts.count, "text"), sn_counted(cx, work.seq, "token"));
    return sn_scope_keep(cx, scope, work.result);
}

/* Classifying */

const char *const *sn_lm_labels(sn_ctx *cx, sn_module *model)
{
    return SN_GIVEN(cx, "labels", model) ? sn_labels_in(cx, model->config) : NULL;
}

static sn_tensor *probabilities_of(sn_ctx *cx, sn_module *model, const sn_dict *batch)
{
    sn_forward_opts opts = sn_opts_of_batch(cx, batch);
    return sn_softmax(cx, sn_forward(cx, model, sn_dict_tensor(cx, batch, "inputs"), &opts), 1);
}

static void announce_lack_of_pairs(sn_ctx *cx, const sn_dict *config, sn_texts texts)
{
    if (texts.count <= 0 || (texts.pairs && texts.pairs[0]))
        return;
    if (sn_dict_kind(config, SN_TAKES_PAIRS) && sn_dict_int(cx, config, SN_TAKES_PAIRS) != 0)
        sn_notice(cx, "note: the model was trained on pairs of texts, and is now given one");
}

sn_tensor *sn_classify_sized(sn_ctx *cx, sn_module *model, sn_texts texts,
                             const sn_texts_opts *opts, size_t size)
{
    sn_texts_opts given;
    const sn_lm *lm = sn_as_lm(cx, model);
    if (!lm || !SN_READ_OPTS(cx, "classify", given, opts, size) ||
        !SN_CHECK(cx, lm->spec->head.classes > 0, SN_ERR_STATE,
                  "the model is no classifier; train it with --task classify"))
        return NULL;
    announce_lack_of_pairs(cx, model->config, texts);
    job work = {.model = model, .run = probabilities_of};
    return run_all(cx, work, texts, lm->spec->head.classes, given);
}

/* Embedding */

static sn_pooling pooling_of(sn_ctx *cx, sn_module *model)
{
    if (!sn_dict_kind(model->config, SN_POOLING))
        return sn_is_causal(&sn_lm_state(model)->spec->body) ? SN_POOL_LAST : SN_POOL_MEAN;
    const char *name = sn_dict_text(cx, model->config, SN_POOLING);
    int pooling = name ? sn_name_index(sn_pooling_names, name) : -1;
    if (!SN_CHECK(cx, pooling >= 0, SN_ERR_FORMAT, SN_POOLING " must be %s",
                  sn_join_names(cx, sn_pooling_names)))
        return SN_POOL_MEAN;
    return (sn_pooling)pooling;
}

static sn_tensor *embeddings_of(sn_ctx *cx, sn_module *model, const sn_dict *batch)
{
    sn_forward_opts opts = sn_opts_of_batch(cx, batch);
    sn_tensor *ids = sn_dict_tensor(cx, batch, "inputs");
    sn_tensor *vectors =
        sn_pooled_states(cx, sn_lm_state(model), ids, &opts, pooling_of(cx, model));
    if (!sn_dict_kind(model->config, SN_UNIT_LENGTH))
        return vectors;
    sn_tensor *norms = sn_l2_norm(cx, vectors, SN_DIMS(1), true);
    return sn_div(cx, vectors, sn_clamp(cx, norms, SMALLEST_NORM, INFINITY));
}

static bool lowers_case(const sn_tokenizer *tokenizer)
{
    for (int i = 0; tokenizer && i < tokenizer->stage_count; i++)
        if (tokenizer->stages[i].run == sn_to_lower_case)
            return true;
    return false;
}

static bool check_embeds(sn_ctx *cx, sn_module *model)
{
    const char *obstacle = NULL;
    if (sn_dict_kind(model->config, SN_NO_EMBEDDING))
        obstacle = sn_dict_text(cx, model->config, SN_NO_EMBEDDING);
    if (sn_dict_kind(model->config, SN_LOWER_CASE) &&
        !lowers_case(sn_lm_state(model)->codec.tokenizer))
        obstacle = "it asks for do_lower_case, and its tokenizer keeps the case";
    return SN_CHECK(cx, !obstacle, SN_ERR_UNSUPPORTED,
                    "the model's embeddings would not be those of sentence-transformers: %s",
                    obstacle);
}

sn_tensor *sn_embed_sized(sn_ctx *cx, sn_module *model, sn_texts texts, const sn_texts_opts *opts,
                          size_t size)
{
    sn_texts_opts given;
    const sn_lm *lm = sn_as_lm(cx, model);
    if (!lm || !SN_READ_OPTS(cx, "embed", given, opts, size) || !check_embeds(cx, model))
        return NULL;
    return run_all(cx, (job){.model = model, .run = embeddings_of}, texts, lm->body.width, given);
}
