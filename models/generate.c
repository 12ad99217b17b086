/* Generation: several prompts are continued together, a token at a time, through a KV cache. A
 * model that cannot use one is run on the whole window of each prompt, for every token. */
#include "models/generate.h"

#include <sennit/checkpoint.h>

#include "base/hash.h"
#include "models/lm.h"
#include "models/records.h"
#include "models/sample.h"
#include "models/transcript.h"
#include "nn/kv_cache.h"
#include "text/tokenizer.h"

#include <math.h>

#define WHAT "generate"

typedef struct sequence {
    int32_t *ids; /* the prompt, and what has been added to it */
    int64_t prompt_length, length, capacity;
    int64_t first; /* the model's window starts at this id */
    int64_t seen;  /* the model has seen the ids before this one */
    bool ended;
    sn_transcript *text; /* NULL if nobody needs it */
} sequence;

typedef struct generation {
    sn_generate_opts opts;
    sn_module *model;
    int64_t seq;       /* the most positions that the model takes */
    int64_t piece;     /* the most that it is given at once, with a cache */
    int64_t known_ids; /* those from here on have no text, and are never chosen */
    sn_cache *cache;   /* or NULL */
    uint64_t key;      /* of its random numbers */
    int64_t count;
    sequence sequences[];
} generation;

static void destroy_generation(void *object)
{
    generation *gen = object;
    for (int64_t row = 0; row < gen->count; row++) {
        sn_release(gen->sequences[row].ids);
        sn_release(gen->sequences[row].text);
    }
}

static bool has_penalty(const generation *gen)
{
    return sn_real_or(gen->opts.repetition_penalty, 1) != 1;
}

/* Only a plain argmax can do with each rank's own shard of the logits. */
static sn_tensor *as_needed(sn_ctx *cx, const generation *gen, sn_tensor *logits)
{
    return gen->opts.greedy && !has_penalty(gen) ? logits : sn_unshard(cx, logits);
}

/* Running the model */

static int64_t count_unseen(const sequence *seq)
{
    return seq->ended ? 0 : seq->length - seq->seen;
}

/* If a row would outgrow the model, its window starts over: from as much of a prompt as fits, or
 * later from half a window, so that this does not happen again with the next token. */
static void slide_if_full(generation *gen, int64_t row)
{
    sequence *seq = &gen->sequences[row];
    if (seq->ended || seq->length - seq->first <= gen->seq)
        return;
    int64_t kept = seq->seen == 0 ? gen->seq : sn_ceil_div(gen->seq, 2);
    seq->first = seq->length - kept;
    seq->seen = seq->first;
    if (gen->cache)
        sn_cache_forget(gen->cache, row);
}

/* Moves the tokens that the cache has not seen into one row of the batch, as far as they fit.
 * ids, mask: [longest] */
static void take_unseen(sequence *seq, int32_t *ids, int32_t *mask, int64_t longest)
{
    int64_t unseen = sn_imin(count_unseen(seq), longest);
    for (int64_t t = 0; t < unseen; t++) {
        ids[t] = seq->ids[seq->seen + t];
        mask[t] = 1;
    }
    seq->seen += unseen;
}

/* Gives the model what it has not seen of each row, and returns the next logits [rows, vocab]. */
static sn_tensor *next_logits(sn_ctx *cx, generation *gen)
{
    int64_t longest = 0;
    for (int64_t row = 0; row < gen->count; row++) {
        slide_if_full(gen, row);
        longest = sn_imax(longest, count_unseen(&gen->sequences[row]));
    }
    longest = sn_imin(longest, gen->piece);
    sn_tensor *ids = sn_tensor_new(cx, SN_I32, SN_DIMS(gen->count, longest), NULL);
    sn_tensor *mask = sn_tensor_new(cx, SN_I32, SN_DIMS(gen->count, longest), NULL);
    if (!mask)
        return NULL;
    for (int64_t row = 0; row < gen->count; row++)
        take_unseen(&gen->sequences[row], (int32_t *)ids->data + row * longest,
                    (int32_t *)mask->data + row * longest, longest);

    sn_forward_opts opts = {.mask = mask, .cache = gen->cache};
    sn_tensor *logits = sn_lm_next_logits(cx, gen->model, ids, &opts);
    return as_needed(cx, gen, logits);
}

/* A module of one's own may pass on the logits of a split head, with nothing to show it. */
static void check_ranks_agree(sn_ctx *cx, sn_tensor *logits)
{
    int64_t ranks = sn_ranks(cx, SN_GROUP_TENSOR);
    if (ranks == 1)
        return;
    sn_dict *content = sn_dict_new(cx);
    sn_dict_set_tensor(cx, content, "logits", logits);
    uint32_t own = sn_dict_crc32(cx, content);
    const uint32_t *all = sn_all_gather(cx, SN_GROUP_TENSOR, &own, sizeof own);
    for (int64_t rank = 1; all && rank < ranks; rank++)
        if (all[rank] != all[0])
            sn_fail(cx, SN_ERR_UNSUPPORTED,
                    WHAT ": a module of one's own must give every tensor rank all the logits");
}

/* The last logits [1, vocab] that a module of one's own gives for ids [1, T]. */
static sn_tensor *last_logits_of_module(sn_ctx *cx, sn_module *module, sn_tensor *ids)
{
    sn_tensor *logits = sn_forward(cx, module, ids, NULL);
    int64_t length = sn_tensor_dim(ids, 1);
    int64_t vocab = sn_tensor_dim(logits, 2);
    if (logits && (logits->dtype != SN_F32 || vocab < 1 ||
                   !sn_same_dims(logits->shape, SN_DIMS(1, length, vocab))))
        sn_fail(cx, SN_ERR_SHAPE,
                WHAT ": the module gave %s %s for ids %s, but logits are f32 [B,T,vocab]",
                sn_dtype_name(logits->dtype), SN_SHOW(logits->shape), SN_SHOW(ids->shape));
    sn_tensor *last = sn_packed(cx, sn_select(cx, logits, 1, -1));
    check_ranks_agree(cx, last);
    return last;
}

/* Gives the model one row's whole window, and returns the next logits [1, vocab]. Rows are not
 * batched, since the model might let padding or another row change them. */
static sn_tensor *next_logits_of_row(sn_ctx *cx, generation *gen, int64_t row)
{
    sequence *seq = &gen->sequences[row];
    slide_if_full(gen, row);
    seq->seen = seq->length;
    sn_dims shape = SN_DIMS(1, seq->length - seq->first);
    sn_tensor *ids = sn_tensor_new(cx, SN_I32, shape, seq->ids + seq->first);
    if (!sn_lm_state(gen->model))
        return last_logits_of_module(cx, gen->model, ids);
    sn_tensor *logits = sn_lm_next_logits(cx, gen->model, ids, &(sn_forward_opts){0});
    return as_needed(cx, gen, logits);
}

/* Choosing tokens */

typedef struct scored_id {
    float logit;
    int32_t id;
} scored_id;

/* Each rank offers the best of its own ids, and the first of the best wins. */
static int32_t argmax_over_ranks(sn_ctx *cx, const generation *gen, const sn_tensor *logits,
                                 int64_t row)
{
    const float *own_logits = sn_floats(logits) + row * logits->shape.at[1];
    int64_t own_ids = sn_imin(logits->shape.at[1], gen->known_ids - logits->shard.first);
    int32_t local = sn_sample(cx, own_logits, own_ids, &gen->opts, 0);
    scored_id offer = {.logit = own_ids > 0 ? own_logits[local] : -INFINITY,
                       .id = (int32_t)logits->shard.first + local};

    const scored_id *offers = sn_all_gather(cx, SN_GROUP_TENSOR, &offer, sizeof offer);
    if (!offers)
        return 0;
    scored_id best = offers[0];
    for (int64_t rank = 1; rank < sn_ranks(cx, SN_GROUP_TENSOR); rank++)
        if (offers[rank].logit > best.logit)
            best = offers[rank];
    return best.id;
}

/* logits: [rows, vocab] with a cache, and that row's own [1, vocab] without. */
static int32_t choose_token(sn_ctx *cx, const generation *gen, const sn_tensor *logits, int64_t row)
{
    int64_t logits_row = gen->cache ? row : 0;
    if (sn_is_shard(logits))
        return argmax_over_ranks(cx, gen, logits, logits_row);
    int64_t vocab = logits->shape.at[1];
    uint64_t row_key = sn_hash(gen->key, (uint64_t)row);
    const sequence *seq = &gen->sequences[row];
    uint64_t random = sn_hash(row_key, (uint64_t)seq->length);
    const float *own = sn_floats(logits) + logits_row * vocab;
    if (has_penalty(gen))
        own = sn_penalised(cx, own, vocab, seq->ids, seq->length, gen->opts.repetition_penalty);
    return sn_sample(cx, own, sn_imin(vocab, gen->known_ids), &gen->opts, random);
}

static bool is_end_token(const generation *gen, int32_t id)
{
    return sn_has_id(gen->opts.end_ids, id);
}

/* Tells the caller of a token. Is true at a stop string, or if the caller, on any tensor rank,
 * wants no more. */
static bool caller_stops(sn_ctx *cx, const generation *gen, int64_t row, int32_t id)
{
    int32_t stops = 0;
    if (gen->opts.on_token && !gen->opts.on_token(cx, gen->opts.state, row, id))
        stops = 1;
    sn_transcript *text = gen->sequences[row].text;
    if (text && !is_end_token(gen, id) && !sn_transcript_add(cx, text, id))
        stops = 1;
    sn_all_reduce(cx, SN_GROUP_TENSOR, &stops, 1, SN_I32, SN_COMBINE_MAX);
    return stops != 0;
}

static void extend(sn_ctx *cx, generation *gen, const sn_tensor *logits, int64_t row)
{
    sequence *seq = &gen->sequences[row];
    int32_t id = choose_token(cx, gen, logits, row);
    if (!sn_ok(cx) || !sn_reserve(cx, &seq->ids, &seq->capacity, seq->length + 1, sizeof id))
        return;
    seq->ids[seq->length] = id;
    seq->length++;

    bool stopped = caller_stops(cx, gen, row, id);
    bool has_enough = seq->length - seq->prompt_length == gen->opts.tokens;
    bool is_full = !gen->opts.slide && seq->length > gen->seq;
    seq->ended = stopped || has_enough || is_full || is_end_token(gen, id);
    if (seq->ended && seq->text)
        sn_transcript_end(cx, seq->text);
}

static bool all_ended(const generation *gen)
{
    for (int64_t row = 0; row < gen->count; row++)
        if (!gen->sequences[row].ended)
            return false;
    return true;
}

static void extend_together(sn_ctx *cx, generation *gen)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *logits = next_logits(cx, gen);
    for (int64_t row = 0; logits && row < gen->count; row++) {
        const sequence *seq = &gen->sequences[row];
        if (!seq->ended && seq->seen == seq->length)
            extend(cx, gen, logits, row);
    }
    sn_scope_close(cx, scope);
}

static void extend_one_by_one(sn_ctx *cx, generation *gen)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t row = 0; row < gen->count && sn_ok(cx); row++) {
        if (gen->sequences[row].ended)
            continue;
        const sn_tensor *logits = next_logits_of_row(cx, gen, row);
        if (logits)
            extend(cx, gen, logits, row);
        sn_scope_close(cx, scope);
    }
}

static void run_to_end(sn_ctx *cx, generation *gen)
{
    bool was_recording = sn_set_recording(cx, false);
    bool was_training = sn_set_training(cx, false);
    while (sn_ok(cx) && !all_ended(gen)) {
        if (gen->cache)
            extend_together(cx, gen);
        else
            extend_one_by_one(cx, gen);
    }
    sn_set_recording(cx, was_recording);
    sn_set_training(cx, was_training);
}

/* Starting and ending */

static void take_prompt(sn_ctx *cx, const generation *gen, sequence *seq, sn_tensor *prompt)
{
    int64_t length = sn_tensor_count(prompt);
    if (!SN_SHAPED(cx, WHAT, prompt, SN_I32, SN_DIMS(length)))
        return;
    if (length == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": a prompt is empty");
    if (length > gen->seq && !gen->opts.slide)
        sn_fail(cx, SN_ERR_SHAPE,
                WHAT ": the prompt has %" PRId64 " tokens, but the model takes at most %" PRId64
                     " unless its window slides",
                length, gen->seq);
    sn_reserve(cx, &seq->ids, &seq->capacity, length, sizeof *seq->ids);
    sn_tensor_read(cx, prompt, SN_I32, seq->ids, length);
    seq->prompt_length = length;
    seq->length = length;
}

/* The most positions that a row's window holds, or INT64_MAX. */
static int64_t window_length(sn_ctx *cx, sn_module *model, bool slide)
{
    if (sn_lm_state(model) && !slide)
        return sn_lm_max_length(cx, model);
    const sn_dict *config = sn_module_config(cx, model);
    if (!sn_dict_kind(config, "seq")) {
        if (slide)
            sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": slide needs a \"seq\" in the module's config");
        return INT64_MAX;
    }
    int64_t seq = sn_dict_int(cx, config, "seq");
    sn_check_range(cx, WHAT, "the \"seq\" in the module's config", seq, 1, INT64_MAX);
    return seq;
}

static void begin_transcripts(sn_ctx *cx, generation *gen)
{
    if (!sn_lm_has_text(cx, gen->model))
        sn_fail(cx, SN_ERR_STATE, WHAT ": the model has no tokenizer, so its ids have no text");
    sn_tokenizer *tokenizer = sn_lm_tokenizer_or_bytes(cx, gen->model);
    for (int64_t row = 0; row < gen->count && sn_ok(cx); row++) {
        sequence *seq = &gen->sequences[row];
        int32_t last_id = seq->ids[seq->length - 1];
        seq->text = sn_retain(sn_transcript_new(cx, tokenizer, &gen->opts, row, last_id));
    }
}

/* `cache` is NULL for a new one. */
static generation *begin(sn_ctx *cx, sn_module *model, sn_tensors prompts, sn_generate_opts opts,
                         sn_cache *cache)
{
    if (!sn_check_sampling(cx, &opts) ||
        !sn_check_range(cx, WHAT, "tokens", opts.tokens, 1, INT64_MAX) ||
        !sn_check_range(cx, WHAT, "the number of prompts", prompts.count, 1, INT32_MAX))
        return NULL;
    const sn_dict *config = sn_module_config(cx, model);
    sn_tensor *end_ids = opts.end_ids ? opts.end_ids : sn_end_ids(cx, config);
    if (end_ids && !SN_TYPED(cx, WHAT, end_ids, SN_I32))
        return NULL;
    size_t bytes = sizeof(generation) + (size_t)prompts.count * sizeof(sequence);
    generation *gen = sn_alloc(cx, bytes, destroy_generation);
    if (!gen)
        return NULL;

    gen->opts = opts;
    gen->opts.end_ids = end_ids ? sn_reshape(cx, end_ids, SN_DIMS(sn_tensor_count(end_ids))) : NULL;
    gen->model = model;
    gen->seq = window_length(cx, model, opts.slide);
    gen->known_ids = INT64_MAX;
    if (sn_dict_kind(config, SN_KNOWN_IDS))
        gen->known_ids = sn_imax(sn_dict_int(cx, config, SN_KNOWN_IDS), 1);
    const sn_lm *lm = sn_lm_state(model);
    if (lm && !sn_module_has_added_layer(lm->body.blocks)) {
        gen->cache = cache ? cache : sn_cache_new(cx, prompts.count);
        gen->piece = lm->segment;
    }
    gen->key = sn_draw_key(cx);
    gen->count = prompts.count;
    for (int64_t row = 0; row < prompts.count; row++)
        take_prompt(cx, gen, &gen->sequences[row], prompts.at[row]);
    if (cache)
        gen->sequences[0].seen = cache->lengths[0];
    if (sn_ok(cx) && (opts.on_text || opts.stop))
        begin_transcripts(cx, gen);
    return sn_ok(cx) ? gen : NULL;
}

static sn_tensor *new_ids_of(sn_ctx *cx, const sequence *seq)
{
    sn_dims shape = SN_DIMS(seq->length - seq->prompt_length);
    return sn_tensor_new(cx, SN_I32, shape, seq->ids + seq->prompt_length);
}

static void generate(sn_ctx *cx, sn_module *model, sn_tensors prompts, sn_tensor **results,
                     sn_generate_opts opts, sn_cache *cache)
{
    /* The ids outlive this scope, and a new cache does not. The results belong to the caller's. */
    if (!sn_check_predicts_tokens(cx, model))
        return;
    sn_scope scope = sn_scope_open(cx);
    generation *gen = sn_retain(begin(cx, model, prompts, opts, cache));
    if (gen)
        run_to_end(cx, gen);
    sn_scope_close(cx, scope);
    for (int64_t row = 0; results && gen && row < gen->count; row++)
        results[row] = new_ids_of(cx, &gen->sequences[row]);
    sn_release(gen);
}

sn_status sn_generate_sized(sn_ctx *cx, sn_module *model, sn_tensors prompts, sn_tensor **results,
                            const sn_generate_opts *opts, size_t size)
{
    for (int64_t row = 0; results && row < prompts.count; row++)
        results[row] = NULL;
    sn_generate_opts given;
    if (SN_READ_OPTS(cx, WHAT, given, opts, size) && SN_GIVEN(cx, WHAT, model))
        generate(cx, model, prompts, results, given, NULL);
    return sn_agree(cx);
}

sn_tensor *sn_generate_on(sn_ctx *cx, sn_module *model, sn_tensor *prompt, sn_generate_opts opts,
                          sn_cache *cache)
{
    sn_tensor *result = NULL;
    generate(cx, model, SN_TENSORS(prompt), &result, opts, cache);
    sn_agree(cx);
    return result;
}
