/* A language model's hidden states. */
#include "tests/support/rows.h"

enum {
    LAYERS = 3,
    WIDTH = 16,
    SEQ = 12,
    VOCAB = 31,
    BATCH = 2
};

typedef struct family {
    const char *name;
    sn_lm_opts opts;
} family;

static const family families[] = {
    {.name = "reversible Linformer"},
    {.name = "plain Linformer", .opts = {.residual = SN_RESIDUAL_PLAIN}},
    {.name = "gated slots", .opts = {.attention = SN_ATTENTION_GATED, .window = 4, .rank = 2}},
    {.name = "GPT-2", .opts = {.arch = SN_ARCH_GPT2}},
    {.name = "GPT-J", .opts = {.arch = SN_ARCH_GPTJ}},
    {.name = "Llama", .opts = {.arch = SN_ARCH_LLAMA}},
};

static sn_module *model_of(sn_lm_opts opts, int64_t layers)
{
    opts.layers = layers;
    opts.width = WIDTH;
    opts.heads = 2;
    opts.seq = SEQ;
    opts.vocab = VOCAB;
    return randomised(sn_lm_new(cx, &opts));
}

/* A model of the first layers of another, with its weights. */
static sn_module *truncated(sn_module *whole, sn_lm_opts opts, int64_t layers)
{
    sn_module *model = model_of(opts, layers);
    sn_dict *values = sn_module_params(cx, whole);
    for (int64_t i = layers; i < LAYERS; i++)
        sn_dict_remove_under(values, sn_format(cx, "blocks.%" PRId64 ".", i));
    sn_module_assign(cx, model, values);
    return model;
}

static sn_tensor *some_ids(void)
{
    return sn_randint(cx, SN_DIMS(BATCH, SEQ), VOCAB);
}

static sn_tensor *state(sn_tensor *states, int64_t index)
{
    return sn_select(cx, states, 0, index);
}

static sn_tensor *head_of(sn_module *model, sn_tensor *hidden)
{
    const sn_dict *params = sn_module_params(cx, model);
    const char *matrix = sn_dict_kind(params, "head.weight") ? "head.weight" : "tokens.weight";
    sn_tensor *bias = NULL;
    if (sn_dict_kind(params, "head.bias"))
        bias = sn_dict_tensor(cx, params, "head.bias");
    return sn_linear(cx, hidden, sn_dict_tensor(cx, params, matrix), bias, NULL);
}

TEST_ROWS(the_head_on_the_last_state_gives_the_logits, families)
{
    sn_module *model = model_of(row->opts, LAYERS);
    sn_tensor *ids = some_ids();
    sn_tensor *states = sn_lm_hidden_states(cx, model, ids, NULL);
    expect_shape(states, LAYERS + 1, BATCH, SEQ, WIDTH);
    expect_same(head_of(model, state(states, LAYERS)), sn_forward(cx, model, ids, NULL));
}

TEST_ROWS(the_first_state_can_stand_in_for_the_embedding, families)
{
    sn_module *model = model_of(row->opts, LAYERS);
    sn_tensor *ids = some_ids();
    sn_tensor *first = state(sn_lm_hidden_states(cx, model, ids, NULL), 0);
    expect_same(sn_forward(cx, model, first, NULL), sn_forward(cx, model, ids, NULL));
}

/* What the blocks of a model make of its embedding, before the final norm. */
static sn_tensor *output_of_blocks(sn_module *model, sn_tensor *ids)
{
    sn_tensor *x = sn_forward(cx, sn_module_child(cx, model, "tokens"), ids, NULL);
    if (sn_dict_kind(sn_module_params(cx, model), "positions.weight"))
        x = sn_add(cx, x, sn_module_param(cx, model, "positions.weight"));
    return sn_forward(cx, sn_module_child(cx, model, "blocks"), x, NULL);
}

TEST_ROWS(an_inner_state_and_its_gradients_are_those_of_a_truncated_model, families)
{
    sn_module *model = model_of(row->opts, LAYERS);
    sn_tensor *ids = some_ids();
    sn_tensor *weights = NORMAL(BATCH, SEQ, WIDTH);
    for (int64_t layers = 1; layers < LAYERS; layers++) {
        set_case_name("state %" PRId64, layers);
        sn_module *shorter = truncated(model, row->opts, layers);
        sn_tensor *ours = state(sn_lm_hidden_states(cx, model, ids, NULL), layers);
        sn_tensor *theirs = output_of_blocks(shorter, ids);
        expect_same(ours, theirs);

        sn_module_clear_grads(model);
        sn_backward(cx, TOTAL(sn_mul(cx, ours, weights)), NULL);
        sn_backward(cx, TOTAL(sn_mul(cx, theirs, weights)), NULL);
        for (const char *const *path = SN_NAMES("tokens.weight", "blocks.0.attn.q.weight"); *path;
             path++)
            expect_same(sn_tensor_grad(sn_module_param(cx, model, *path)),
                        sn_tensor_grad(sn_module_param(cx, shorter, *path)));
    }
}

static sn_dict *gradients_in_mode(sn_module *model, sn_memory_mode mode)
{
    sn_set_seed(cx, 1);
    sn_set_training(cx, true);
    sn_module_set_memory_mode(cx, model, mode);
    sn_tensor *states = sn_lm_hidden_states(cx, model, some_ids(), NULL);
    sn_backward(cx, TOTAL(sn_mul(cx, states, NORMAL(LAYERS + 1, BATCH, SEQ, WIDTH))), NULL);
    return take_gradients(model);
}

TEST(a_loss_on_all_states_has_the_same_gradients_in_every_memory_mode)
{
    sn_module *model = model_of((sn_lm_opts){.dropout = 0.1}, LAYERS);
    const sn_dict *stored = gradients_in_mode(model, SN_MEMORY_STORE);
    expect_same_dicts(gradients_in_mode(model, SN_MEMORY_RECOMPUTE), stored);
    expect_same_dicts(gradients_in_mode(model, SN_MEMORY_REBUILD), stored);
}

TEST_ROWS(with_a_cache_the_states_go_on_from_the_earlier_ids, families)
{
    sn_module *model = model_of(row->opts, LAYERS);
    sn_tensor *ids = some_ids();
    sn_set_recording(cx, false);
    sn_forward_opts cached = {.cache = sn_cache_new(cx, BATCH)};
    sn_lm_hidden_states(cx, model, sn_slice(cx, ids, 1, 0, 7, 1), &cached);
    sn_tensor *later = sn_lm_hidden_states(cx, model, sn_slice(cx, ids, 1, 7, SEQ, 1), &cached);
    sn_tensor *all = sn_lm_hidden_states(cx, model, ids, NULL);
    expect_close(later, sn_slice(cx, all, 2, 7, SEQ, 1), 1e-5, 0);
}

TEST(a_module_that_is_no_language_model_has_no_hidden_states)
{
    sn_lm_hidden_states(cx, sn_sequential_new(cx, NULL, NULL), some_ids(), NULL);
    expect_error(SN_ERR_ARGUMENT, "the module is not a language model");
}

TEST(ids_of_the_wrong_shape_are_an_error)
{
    sn_lm_hidden_states(cx, model_of((sn_lm_opts){0}, LAYERS), IDS(1, 2), NULL);
    expect_error(SN_ERR_SHAPE, "the input is i32 [2]");
}
