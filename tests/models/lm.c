#include "tests/support/test.h"

#include <pthread.h>

#define SMALL .layers = 2, .width = 16, .heads = 2, .seq = 64, .vocab = 31

static const sn_lm_opts variants[] = {
    {SMALL, .dropout = 0.2},
    {SMALL, .dropout = 0.2, .share_projections = true, .window = 5, .rank = 3},
    {SMALL, .dropout = 0.2, .attention = SN_ATTENTION_CHUNKED, .residual = SN_RESIDUAL_PLAIN},
    {SMALL, .dropout = 0.2, .arch = SN_ARCH_GPT2},
    {SMALL, .dropout = 0.2, .arch = SN_ARCH_GPTJ, .attention = SN_ATTENTION_LINFORMER},
    {SMALL, .dropout = 0.2, .arch = SN_ARCH_LLAMA, .key_heads = 1},
    {SMALL, .dropout = 0.2, .arch = SN_ARCH_GPT2, .residual = SN_RESIDUAL_REVERSIBLE},
};

static sn_tensor *logits_of(sn_module *model, sn_tensor *ids, sn_tensor *mask)
{
    sn_set_random_state(cx, 11);
    return sn_forward(cx, model, ids, &(sn_forward_opts){.mask = mask});
}

static void change_each_token(sn_module *model, int64_t length, sn_tensor *mask)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, length), 30), *before = logits_of(model, ids, mask);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t t = 1; t < length; t++, sn_scope_close(cx, scope)) {
        sn_tensor *changed = sn_clone(cx, ids);
        sn_assign(cx, sn_select(cx, changed, 1, t), sn_scalar(cx, 30));
        sn_tensor *after = logits_of(model, changed, mask);
        expect_same(sn_slice(cx, after, 1, 0, t, 1), sn_slice(cx, before, 1, 0, t, 1));
        expect(!same_bits(sn_select(cx, after, 1, t), sn_select(cx, before, 1, t)));
    }
}

TEST(changing_any_token_leaves_all_earlier_logits_bit_identical)
{
    sn_tensor *mask = SHAPED(
        sn_cast(cx, sn_greater(cx, sn_scalar(cx, 50), sn_arange(cx, SN_F32, 53)), SN_I32), 1, 53);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = randomised(sn_lm_new(cx, &variants[i]));
        for (int way = 0; way < 4; way++) {
            sn_set_training(cx, way % 2);
            sn_module_set_memory_mode(cx, model,
                                      way == 3   ? SN_MEMORY_RECOMPUTE
                                      : way == 2 ? SN_MEMORY_STORE
                                                 : SN_MEMORY_DEFAULT);
            change_each_token(model, way < 2 ? 64 : 53, way == 3 ? mask : NULL);
        }
    }
}

TEST(shorter_inputs_give_a_prefix_and_a_longer_one_is_an_error)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, 65), 31);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = randomised(sn_lm_new(cx, &variants[i]));
        sn_tensor *full = logits_of(model, sn_slice(cx, ids, 1, 0, 64, 1), NULL);
        for (const int64_t *length = (int64_t[]){1, 17, 63, 0}; *length; length++)
            expect_close(logits_of(model, sn_slice(cx, ids, 1, 0, *length, 1), NULL),
                         sn_slice(cx, full, 1, 0, *length, 1), 1e-5, 0);
        logits_of(model, ids, NULL);
        expect_error(SN_ERR_SHAPE, "the input has 65 positions, but the model takes at most 64");
    }
}

static sn_tensor *fed_in_pieces(sn_module *model, sn_tensor *ids, const int64_t *cuts)
{
    sn_forward_opts opts = {.cache = sn_cache_new(cx, sn_tensor_dim(ids, 0))};
    sn_tensor *pieces[64];
    int64_t count = 0;
    for (int64_t start = 0, end; start < sn_tensor_dim(ids, 1); start = end) {
        end = *cuts ? *cuts++ : start + 1;
        pieces[count++] = sn_forward(cx, model, sn_slice(cx, ids, 1, start, end, 1), &opts);
    }
    return sn_concat(cx, (sn_tensors){count, pieces}, 1);
}

TEST(cached_logits_agree_with_a_full_pass_however_the_input_is_cut)
{
    sn_set_recording(cx, false);
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, 64), 31), *changed = sn_clone(cx, ids);
    sn_assign(cx, sn_slice(cx, changed, 1, 50, SN_END, 1), sn_scalar(cx, 0));
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = randomised(sn_lm_new(cx, &variants[i]));
        const int64_t cuts[][4] = {{64}, {5, 12, 64}, {0}};
        for (int way = 0; way < 3; way++) {
            sn_tensor *cached = fed_in_pieces(model, ids, cuts[way]);
            expect_close(cached, logits_of(model, ids, NULL), 1e-5, 0);
            expect_same(sn_slice(cx, cached, 1, 0, 50, 1),
                        sn_slice(cx, fed_in_pieces(model, changed, cuts[way]), 1, 0, 50, 1));
        }
        fed_in_pieces(model, sn_concat(cx, SN_TENSORS(ids, ids), 1), (int64_t[]){60, 65, 128});
        expect_error(SN_ERR_SHAPE, "a row would have 65 positions");
    }
}

TEST(the_linformers_state_does_not_grow)
{
    sn_set_recording(cx, false);
    sn_module *model = sn_lm_new(cx, &variants[1]);
    sn_forward_opts opts = {.cache = sn_cache_new(cx, 1)};
    sn_scope scope = sn_scope_open(cx);
    int64_t live[64];
    for (int t = 0; t < 64; t++) {
        expect(sn_forward(cx, model, SHAPED(IDS(3), 1, 1), &opts) != NULL);
        sn_scope_close(cx, scope);
        live[t] = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    }
    expect(live[63] == live[0]);
}

TEST(options_that_would_do_nothing_are_refused)
{
    sn_lm_new(cx, &(sn_lm_opts){SMALL, .arch = SN_ARCH_GPT2, .window = 8});
    expect_error(SN_ERR_ARGUMENT, "only the causal Linformer has a window");
    sn_lm_new(cx, &(sn_lm_opts){SMALL, .arch = SN_ARCH_GPT2, .share_projections = true});
    expect_error(SN_ERR_ARGUMENT, "only the Linformer has projections to share");
    sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 48, .heads = 5, .seq = 8});
    expect_error(SN_ERR_ARGUMENT, "5 heads do not divide the width, 48");
    sn_module_set_memory_mode(cx, sn_lm_new(cx, &variants[3]), SN_MEMORY_REBUILD);
    expect_error(SN_ERR_ARGUMENT, "only a reversible model can rebuild");
}

TEST(a_saved_model_loads_with_the_same_logits)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, 60), 31);
    for (int i = 0; i < SN_LENGTH(variants); i++) {
        sn_module *model = randomised(sn_lm_new(cx, &variants[i]));
        sn_module_save(cx, model, scratch("m.ckpt"));
        expect_same(logits_of(sn_lm_open(cx, scratch("m.ckpt"), NULL), ids, NULL),
                    logits_of(model, ids, NULL));
    }
}

typedef struct reader {
    sn_module *model;
    double total;
} reader;

static void *read_model(void *argument)
{
    reader *r = argument;
    sn_ctx *own = sn_ctx_new(&(sn_ctx_opts){.threads = 2});
    sn_set_recording(own, false);
    for (int i = 0; i < 20; i++) {
        sn_tensor *added;
        sn_generate(own, r->model, SN_TENSORS(sn_randint(own, SN_DIMS(30), 31)), &added,
                    &(sn_generate_opts){.tokens = 20});
        r->total += sn_item(own, sn_sum(own, sn_cast(own, added, SN_F32), SN_ALL_AXES, false));
    }
    sn_ctx_free(own);
    return NULL;
}

TEST(several_contexts_generate_from_one_model_at_once_but_cannot_train_it)
{
    sn_module *model = randomised(sn_lm_new(cx, &variants[0]));
    reader alone = {model, 0}, readers[3];
    pthread_t threads[3];
    read_model(&alone);
    for (int i = 0; i < 3; i++) {
        readers[i] = (reader){model, 0};
        pthread_create(&threads[i], NULL, read_model, &readers[i]);
    }
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++)
        expect(readers[i].total == alone.total && alone.total != 0);

    sn_ctx *other = sn_ctx_new(NULL);
    sn_backward(other,
                sn_sum(other, sn_forward(other, model, sn_randint(other, SN_DIMS(1, 4), 31), NULL),
                       SN_ALL_AXES, false),
                NULL);
    expect_text(sn_error_message(other), "another context");
    sn_ctx_free(other);
}
