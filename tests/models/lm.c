/* What every language model does: it is causal, agrees with its KV cache, can be saved, and can be
 * read by several contexts at once. */
#include "tests/support/test.h"

#include <pthread.h>

#define SEQ 64
#define VOCAB 31
#define SMALL .layers = 2, .width = 16, .heads = 2, .seq = SEQ, .vocab = VOCAB, .dropout = 0.2

static const struct {
    const char *name;
    sn_lm_opts opts;
    bool takes_any_length;
} variants[] = {
    {.name = "Linformer", .opts = {SMALL}},
    {.name = "Linformer with shared projections",
     .opts = {SMALL, .share_projections = true, .window = 5, .rank = 3}},
    {.name = "plain blocks with chunked attention",
     .opts = {SMALL, .attention = SN_ATTENTION_CHUNKED, .residual = SN_RESIDUAL_PLAIN},
     .takes_any_length = true},
    {.name = "gated slots",
     .opts = {SMALL, .attention = SN_ATTENTION_GATED, .window = 5, .rank = 3},
     .takes_any_length = true},
    {.name = "Llama with gated slots and grouped heads",
     .opts = {SMALL, .arch = SN_ARCH_LLAMA, .key_heads = 1, .attention = SN_ATTENTION_GATED,
              .window = 8, .rank = 4},
     .takes_any_length = true},
    {.name = "GPT-2", .opts = {SMALL, .arch = SN_ARCH_GPT2}},
    {.name = "GPT-J with Linformer attention",
     .opts = {SMALL, .arch = SN_ARCH_GPTJ, .attention = SN_ATTENTION_LINFORMER}},
    {.name = "Llama with grouped heads", .opts = {SMALL, .arch = SN_ARCH_LLAMA, .key_heads = 1}},
    {.name = "reversible GPT-2",
     .opts = {SMALL, .arch = SN_ARCH_GPT2, .residual = SN_RESIDUAL_REVERSIBLE}},
};

/* Makes the model of a row, and names the case after it. */
static sn_module *variant_model(int row)
{
    set_case_name("%s", variants[row].name);
    return randomised(sn_lm_new(cx, &variants[row].opts));
}

/* Every call draws the same dropout. */
static sn_tensor *logits_of(sn_module *model, sn_tensor *ids, sn_tensor *mask)
{
    sn_set_random_state(cx, 11);
    return sn_forward(cx, model, ids, &(sn_forward_opts){.mask = mask});
}

/* t: [B, T, ...] */
static sn_tensor *first_positions(sn_tensor *t, int64_t count)
{
    return sn_slice(cx, t, 1, 0, count, 1);
}

/* A mask [1, length] that marks the last `padding` positions; NULL if there are none. */
static sn_tensor *padding_mask(int64_t length, int64_t padding)
{
    if (padding == 0)
        return NULL;
    sn_tensor *real_count = sn_scalar(cx, (double)(length - padding));
    sn_tensor *is_real = sn_greater(cx, real_count, sn_arange(cx, SN_F32, length));
    return SHAPED(sn_cast(cx, is_real, SN_I32), 1, length);
}

/* Changes each token in turn, which must move its own logits and no bit of the earlier ones. */
static void expect_causal(sn_module *model, int64_t length, sn_tensor *mask)
{
    const int64_t unused_id = VOCAB - 1;
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, length), unused_id);
    sn_tensor *before = logits_of(model, ids, mask);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t t = 1; t < length; t++) {
        sn_tensor *changed = sn_clone(cx, ids);
        sn_assign(cx, sn_select(cx, changed, 1, t), sn_scalar(cx, (double)unused_id));
        sn_tensor *after = logits_of(model, changed, mask);
        expect_same(first_positions(after, t), first_positions(before, t));
        expect(!same_bits(sn_select(cx, after, 1, t), sn_select(cx, before, 1, t)));
        sn_scope_close(cx, scope);
    }
}

TEST(changing_any_token_leaves_all_earlier_logits_bit_identical)
{
    static const struct {
        const char *name;
        int64_t length;
        int64_t padding;
        sn_memory_mode mode;
        bool training;
    } ways[] = {
        {.name = "in evaluation", .length = SEQ},
        {.name = "in training", .length = SEQ, .training = true},
        {.name = "stored, at an odd length", .length = 53, .mode = SN_MEMORY_STORE},
        {.name = "recomputed and padded, in training",
         .length = 53,
         .padding = 3,
         .mode = SN_MEMORY_RECOMPUTE,
         .training = true},
    };
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = variant_model(i);
        for (int j = 0; j < SN_LENGTH(ways); j++) {
            set_case_name("%s, %s", variants[i].name, ways[j].name);
            sn_set_training(cx, ways[j].training);
            sn_module_set_memory_mode(cx, model, ways[j].mode);
            expect_causal(model, ways[j].length, padding_mask(ways[j].length, ways[j].padding));
        }
    }
}

TEST(a_shorter_input_gives_a_prefix_of_the_logits)
{
    static const int64_t lengths[] = {1, 17, SEQ - 1};
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = variant_model(i);
        sn_tensor *full = logits_of(model, ids, NULL);
        for (int j = 0; j < SN_LENGTH(lengths); j++) {
            set_case_name("%s, length %" PRId64, variants[i].name, lengths[j]);
            sn_tensor *shorter = logits_of(model, first_positions(ids, lengths[j]), NULL);
            expect_close(shorter, first_positions(full, lengths[j]), 1e-5, 0);
        }
    }
}

TEST(an_input_longer_than_the_model_is_an_error)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, SEQ + 1), VOCAB);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        if (variants[i].takes_any_length)
            continue;
        logits_of(variant_model(i), ids, NULL);
        expect_error(SN_ERR_SHAPE, "the input has 65 positions, but the model takes at most 64");
    }
}

/* A way to cut an input into pieces. */
typedef struct cutting {
    const char *name;
    int64_t ends[3]; /* where the first pieces end */
    int end_count;   /* after those, each token is a piece */
} cutting;

static const cutting cuttings[] = {
    {.name = "all at once", .ends = {SEQ}, .end_count = 1},
    {.name = "in three pieces", .ends = {5, 12, SEQ}, .end_count = 3},
    {.name = "token by token"},
};

/* Feeds ids [B, T] through one new KV cache, and returns all logits [B, T, vocab]. */
static sn_tensor *cached_logits(sn_module *model, sn_tensor *ids, const cutting *cut)
{
    sn_forward_opts opts = {.cache = sn_cache_new(cx, sn_tensor_dim(ids, 0))};
    sn_tensor *pieces[SEQ];
    int64_t count = 0;
    int64_t start = 0;
    while (start < sn_tensor_dim(ids, 1)) {
        int64_t end = count < cut->end_count ? cut->ends[count] : start + 1;
        pieces[count] = sn_forward(cx, model, sn_slice(cx, ids, 1, start, end, 1), &opts);
        count++;
        start = end;
    }
    return sn_concat(cx, (sn_tensors){.count = count, .at = pieces}, 1);
}

TEST(cached_logits_agree_with_a_full_pass_however_the_input_is_cut)
{
    sn_set_recording(cx, false);
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = variant_model(i);
        sn_tensor *full = logits_of(model, ids, NULL);
        for (int j = 0; j < SN_LENGTH(cuttings); j++) {
            set_case_name("%s, %s", variants[i].name, cuttings[j].name);
            expect_close(cached_logits(model, ids, &cuttings[j]), full, 1e-5, 0);
        }
    }
}

TEST(later_tokens_change_no_bit_of_earlier_cached_logits)
{
    const int64_t kept = 50;
    sn_set_recording(cx, false);
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
    sn_tensor *changed = sn_clone(cx, ids);
    sn_assign(cx, sn_slice(cx, changed, 1, kept, SN_END, 1), sn_scalar(cx, 0));
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = variant_model(i);
        for (int j = 0; j < SN_LENGTH(cuttings); j++) {
            set_case_name("%s, %s", variants[i].name, cuttings[j].name);
            sn_tensor *before = cached_logits(model, ids, &cuttings[j]);
            sn_tensor *after = cached_logits(model, changed, &cuttings[j]);
            expect_same(first_positions(after, kept), first_positions(before, kept));
        }
    }
}

TEST(a_cache_refuses_to_grow_longer_than_the_model)
{
    sn_set_recording(cx, false);
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, SEQ + 1), VOCAB);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        if (variants[i].takes_any_length)
            continue;
        cached_logits(variant_model(i), ids, &(cutting){.ends = {60, SEQ + 1}, .end_count = 2});
        expect_error(SN_ERR_SHAPE, "a row would have 65 positions");
    }
}

TEST(the_linformers_cache_does_not_grow)
{
    sn_set_recording(cx, false);
    sn_module *model =
        sn_lm_new(cx, &(sn_lm_opts){SMALL, .share_projections = true, .window = 5, .rank = 3});
    sn_forward_opts opts = {.cache = sn_cache_new(cx, 1)};
    sn_scope scope = sn_scope_open(cx);
    int64_t live_bytes[SEQ];
    for (int t = 0; t < SEQ; t++) {
        expect(sn_forward(cx, model, SHAPED(IDS(3), 1, 1), &opts) != NULL);
        sn_scope_close(cx, scope);
        live_bytes[t] = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    }
    expect(live_bytes[62] == live_bytes[12]); /* at the same place in a chunk */
}

TEST(options_that_would_do_nothing_or_do_not_fit_are_refused)
{
    static const struct {
        const char *name;
        sn_lm_opts opts;
        const char *message;
    } cases[] = {
        {.name = "a window in GPT-2",
         .opts = {SMALL, .arch = SN_ARCH_GPT2, .window = 8},
         .message = "only the causal Linformer has a window"},
        {.name = "shared projections in GPT-2",
         .opts = {SMALL, .arch = SN_ARCH_GPT2, .share_projections = true},
         .message = "only the Linformer has projections to share"},
        {.name = "uneven heads",
         .opts = {.layers = 1, .width = 48, .heads = 5, .seq = 8},
         .message = "5 heads do not divide the width, 48"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        sn_lm_new(cx, &cases[i].opts);
        expect_error(SN_ERR_ARGUMENT, cases[i].message);
    }
}

TEST(a_model_that_is_not_reversible_cannot_rebuild_its_activations)
{
    sn_module *model = sn_lm_new(cx, &(sn_lm_opts){SMALL, .arch = SN_ARCH_GPT2});
    sn_module_set_memory_mode(cx, model, SN_MEMORY_REBUILD);
    expect_error(SN_ERR_ARGUMENT, "only a reversible model can rebuild");
}

TEST(a_saved_model_loads_with_the_same_logits)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, 60), VOCAB);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = variant_model(i);
        sn_module_save(cx, model, scratch("m.ckpt"));
        sn_module *opened = sn_lm_open(cx, scratch("m.ckpt"), NULL);
        expect_same(logits_of(opened, ids, NULL), logits_of(model, ids, NULL));
    }
}

typedef struct reader {
    sn_module *model;
    double sum_of_ids;
} reader;

/* Generates from the reader's model in a context of its own, and adds up the ids. */
static void *generate_in_own_context(void *argument)
{
    reader *self = argument;
    sn_ctx *own = sn_ctx_new(&(sn_ctx_opts){.threads = 2});
    sn_set_recording(own, false);
    for (int round = 0; round < 20; round++) {
        sn_tensor *prompt = sn_randint(own, SN_DIMS(30), VOCAB);
        sn_tensor *added = NULL;
        sn_generate(own, self->model, SN_TENSORS(prompt), &added,
                    &(sn_generate_opts){.tokens = 20});
        sn_tensor *sum = sn_sum(own, sn_cast(own, added, SN_F32), SN_ALL_AXES, false);
        self->sum_of_ids += sn_item(own, sum);
    }
    sn_ctx_free(own);
    return NULL;
}

TEST(several_contexts_generate_from_one_model_at_once)
{
    enum {
        READERS = 3
    };
    sn_module *model = randomised(sn_lm_new(cx, &(sn_lm_opts){SMALL}));
    reader alone = {.model = model};
    generate_in_own_context(&alone);
    expect(alone.sum_of_ids != 0);

    reader readers[READERS];
    pthread_t threads[READERS];
    for (int i = 0; i < READERS; i++) {
        readers[i] = (reader){.model = model};
        expect(pthread_create(&threads[i], NULL, generate_in_own_context, &readers[i]) == 0);
    }
    for (int i = 0; i < READERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < READERS; i++)
        expect(readers[i].sum_of_ids == alone.sum_of_ids);
}

TEST(another_context_cannot_train_a_model)
{
    sn_module *model = randomised(sn_lm_new(cx, &(sn_lm_opts){SMALL}));
    sn_ctx *other = sn_ctx_new(NULL);
    sn_tensor *logits = sn_forward(other, model, sn_randint(other, SN_DIMS(1, 4), VOCAB), NULL);
    sn_backward(other, sn_sum(other, logits, SN_ALL_AXES, false), NULL);
    expect_text(sn_error_message(other), "another context");
    sn_ctx_free(other);
}
