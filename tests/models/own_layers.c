/* A user's layer in a stock language model, and generation with a module of one's own. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <sennit/checkpoint.h>

enum {
    LAYERS = 2,
    WIDTH = 16,
    SEQ = 12,
    VOCAB = 31
};

#define SMALL .layers = LAYERS, .width = WIDTH, .heads = 2, .seq = SEQ, .vocab = VOCAB

static const struct {
    const char *name;
    sn_lm_opts opts;
} stacks[] = {
    {.name = "reversible", .opts = {SMALL, .dropout = 0.1}},
    {.name = "plain", .opts = {SMALL, .dropout = 0.1, .arch = SN_ARCH_GPT2}},
    {.name = "parallel", .opts = {SMALL, .dropout = 0.1, .arch = SN_ARCH_GPTJ}},
};

static const sn_lm_opts reversible = {SMALL};
static const sn_lm_opts plain = {SMALL, .arch = SN_ARCH_GPT2};

static sn_tensor *identity_forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                   const sn_forward_opts *opts)
{
    (void)c;
    (void)state;
    (void)self;
    (void)opts;
    return x;
}

static sn_module *identity(void)
{
    return sn_module_new(cx, NULL, NULL, &(sn_module_class){.forward = identity_forward}, NULL);
}

/* y[t] = x[t] + dropout(tanh(gain * x[t - 1])), which a cache would get wrong. */
static sn_tensor *shift_forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)state;
    (void)opts;
    sn_tensor *start = sn_zeros(c, SN_DIMS(sn_tensor_dim(x, 0), 1, WIDTH));
    sn_tensor *earlier = sn_slice(c, sn_concat(c, SN_TENSORS(start, x), 1), 1, 0, -1, 1);
    sn_tensor *mixed = sn_tanh(c, sn_mul(c, earlier, sn_module_param(c, self, "gain")));
    return sn_add(c, x, sn_dropout(c, mixed, 0.1));
}

static sn_module *shift(sn_module *parent, const char *name)
{
    sn_module *layer =
        sn_module_new(cx, parent, name, &(sn_module_class){.forward = shift_forward}, NULL);
    sn_param_new(cx, layer, "gain", SN_DIMS(WIDTH), &(sn_param_opts){.normal = 2});
    return layer;
}

static sn_module *with_shift(const sn_lm_opts *opts, int64_t place)
{
    sn_module *model = randomised(sn_lm_new(cx, opts));
    sn_lm_insert_layer(cx, model, place, "own", shift(NULL, "own"));
    return model;
}

static sn_tensor *some_ids(void)
{
    return sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
}

static sn_tensor *run_child(sn_module *model, const char *path, sn_tensor *x)
{
    return sn_forward(cx, sn_module_child(cx, model, path), x, NULL);
}

/* The gradients of a loss in training, with that loss under "loss". */
static sn_dict *gradients_in_mode(sn_module *model, sn_memory_mode mode)
{
    sn_set_seed(cx, 1);
    sn_set_training(cx, true);
    sn_module_set_memory_mode(cx, model, mode);
    sn_tensor *ids = some_ids();
    sn_tensor *loss = sn_lm_loss(cx, model, ids, some_ids());
    sn_backward(cx, loss, NULL);
    sn_dict *results = take_gradients(model);
    sn_dict_set_tensor(cx, results, "loss", sn_detach(cx, loss));
    return results;
}

/* What it computes */

TEST_ROWS(identity_layers_change_no_bit_of_the_loss_or_the_gradients, stacks)
{
    sn_module *model = randomised(sn_lm_new(cx, &row->opts));
    const sn_dict *stock = gradients_in_mode(model, SN_MEMORY_DEFAULT);
    for (int64_t place = 0; place <= LAYERS; place++)
        sn_lm_insert_layer(cx, model, place, sn_format(cx, "own%" PRId64, place), identity());
    expect_same_dicts(gradients_in_mode(model, SN_MEMORY_DEFAULT), stock);
    expect_same_dicts(gradients_in_mode(model, SN_MEMORY_STORE), stock);
    expect_same_dicts(gradients_in_mode(model, SN_MEMORY_RECOMPUTE), stock);
}

TEST_ROWS(the_gradients_have_the_same_bits_in_every_memory_mode, stacks)
{
    for (int64_t place = 0; place <= LAYERS; place++) {
        set_case_name("place %" PRId64, place);
        sn_module *model = with_shift(&row->opts, place);
        const sn_dict *stored = gradients_in_mode(model, SN_MEMORY_STORE);
        expect(largest(sn_dict_tensor(cx, stored, "blocks.own.gain")) > 0);
        expect_same_dicts(gradients_in_mode(model, SN_MEMORY_DEFAULT), stored);
        expect_same_dicts(gradients_in_mode(model, SN_MEMORY_RECOMPUTE), stored);
    }
}

TEST(in_a_plain_stack_layers_run_before_their_block_in_the_order_of_insertion)
{
    sn_module *model = with_shift(&plain, 1);
    sn_lm_insert_layer(cx, model, 2, "last", shift(NULL, "last"));
    sn_lm_insert_layer(cx, model, 1, "next", shift(NULL, "next"));
    sn_lm_insert_layer(cx, model, 0, "first", shift(NULL, "first"));
    sn_tensor *x = NORMAL(2, SEQ, WIDTH);
    sn_tensor *expected = x;
    for (const char *const *name = SN_NAMES("first", "0", "own", "next", "1", "last"); *name;
         name++)
        expected = run_child(model, sn_format(cx, "blocks.%s", *name), expected);
    expect_same(run_child(model, "blocks", x), expected);
    expect_text_is(sn_dict_text(cx, sn_module_config(cx, model), "inserted"),
                   "first at 0, own at 1, next at 1, last at 2");
}

TEST(a_model_tells_whether_it_has_an_added_layer)
{
    expect(!sn_module_has_added_layer(sn_lm_new(cx, &plain)));
    expect(sn_module_has_added_layer(with_shift(&plain, 1)));
}

TEST(the_probe_takes_the_default_length_that_it_tells)
{
    sn_module *model = with_shift(&plain, 1);
    int64_t told = sn_causality_default_length(cx, model);
    expect(told == SEQ);
    expect(sn_dict_int(cx, sn_causality_probe(cx, model, NULL), "length") == told);
}

/* The stack of with_shift() at place 1, in plain ops. */
static sn_tensor *two_streams(sn_module *model, sn_tensor *x)
{
    sn_tensor *a = sn_add(cx, x, run_child(model, "blocks.0.attn", x));
    sn_tensor *b = sn_add(cx, x, run_child(model, "blocks.0.mlp", a));
    sn_tensor *mean = sn_scale(cx, sn_add(cx, a, b), 0.5);
    sn_tensor *change = sn_sub(cx, run_child(model, "blocks.own", mean), mean);
    b = sn_add(cx, b, change);
    a = sn_add(cx, sn_add(cx, a, change), run_child(model, "blocks.1.attn", b));
    b = sn_add(cx, b, run_child(model, "blocks.1.mlp", a));
    return sn_scale(cx, sn_add(cx, a, b), 0.5);
}

TEST(in_a_reversible_stack_both_streams_move_by_the_change_to_their_mean)
{
    sn_module *model = with_shift(&reversible, 1);
    sn_module *blocks = sn_module_child(cx, model, "blocks");
    sn_tensor *x = NORMAL(2, SEQ, WIDTH);
    sn_tensor *weights = NORMAL(2, SEQ, WIDTH);
    sn_tensor *expected = two_streams(model, x);
    sn_backward(cx, TOTAL(sn_mul(cx, expected, weights)), NULL);
    const sn_dict *expected_grads = take_gradients(blocks);

    sn_tensor *y = run_child(model, "blocks", x);
    expect_close(y, expected, 1e-5, 0);
    sn_backward(cx, TOTAL(sn_mul(cx, y, weights)), NULL);
    for (const char *const *path = SN_NAMES("0.attn.q.weight", "own.gain", "1.mlp.up.weight");
         *path; path++) {
        set_case_name("%s", *path);
        sn_tensor *grad = sn_tensor_grad(sn_module_param(cx, blocks, *path));
        expect(largest(grad) > 0);
        expect_close(grad, sn_dict_tensor(cx, expected_grads, *path), 1e-5, 0);
    }
}

TEST_ROWS(a_hidden_state_is_taken_before_the_layers_at_its_place, stacks)
{
    sn_tensor *ids = some_ids();
    sn_tensor *stock = sn_lm_hidden_states(cx, randomised(sn_lm_new(cx, &row->opts)), ids, NULL);
    sn_tensor *states = sn_lm_hidden_states(cx, with_shift(&row->opts, 1), ids, NULL);
    expect_shape(states, LAYERS + 1, 2, SEQ, WIDTH);
    expect_same(sn_slice(cx, states, 0, 0, 2, 1), sn_slice(cx, stock, 0, 0, 2, 1));
    expect(!same_bits(sn_select(cx, states, 0, 2), sn_select(cx, stock, 0, 2)));
}

/* Training */

static sn_trainer *trainer_of(sn_module *model, const char *folder, int64_t stop_after)
{
    sn_set_seed(cx, 0);
    sn_trainer_opts opts = {
        .model = model,
        .optim = sn_adamw_new(cx, model, NULL),
        .data =
            sn_data_windows(cx, sn_randint(cx, SN_DIMS(200), VOCAB), &(sn_data_opts){.seq = SEQ}),
        .batch = 2,
        .steps = 4,
        .stop_after = stop_after,
        .resume = scratch(folder),
    };
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_trainer_add(
        cx, trainer,
        sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = scratch(folder)}));
    return trainer;
}

TEST_ROWS(a_run_resumes_to_the_same_bits, stacks)
{
    sn_module *unbroken = with_shift(&row->opts, 1);
    sn_module *cut = with_shift(&row->opts, 1);
    sn_module *resumed = with_shift(&row->opts, 1);
    sn_trainer_fit(cx, trainer_of(unbroken, "unbroken", 0));
    sn_trainer_fit(cx, trainer_of(cut, "cut", 2));
    sn_trainer *trainer = trainer_of(resumed, "cut", 0);
    sn_trainer_fit(cx, trainer);
    expect(sn_trainer_resumed_from(trainer) != NULL);
    expect_same_dicts(sn_module_params(cx, resumed), sn_module_params(cx, unbroken));
}

TEST(a_run_does_not_resume_with_the_layer_in_another_place)
{
    sn_trainer_fit(cx, trainer_of(with_shift(&plain, 1), "run", 2));
    sn_trainer_fit(cx, trainer_of(with_shift(&plain, 0), "run", 0));
    expect_error(SN_ERR_STATE, "inserted is \"own at 1\" in what was saved, but \"own at 0\" here");
}

TEST_ROWS(the_layer_trains_alone_in_a_frozen_model, stacks)
{
    sn_module *model = with_shift(&row->opts, 1);
    const sn_dict *all = gradients_in_mode(model, SN_MEMORY_DEFAULT);
    sn_tensor *gain = sn_module_param(cx, model, "blocks.own.gain");
    sn_module_freeze(cx, model, "*");
    sn_require_grad(cx, gain, true);
    sn_set_seed(cx, 1);
    sn_tensor *ids = some_ids();
    sn_backward(cx, sn_lm_loss(cx, model, ids, some_ids()), NULL);
    expect_same(sn_tensor_grad(gain), sn_dict_tensor(cx, all, "blocks.own.gain"));
}

static double forecast_of(sn_module *model, const char *cost)
{
    return sn_dict_real(cx, sn_lm_forecast(cx, model, &(sn_forecast_opts){.batch = 2, .seq = SEQ}),
                        cost);
}

TEST(the_forecast_counts_stock_blocks_and_not_the_layers_between_them)
{
    sn_module *stock = sn_lm_new(cx, &plain);
    sn_module *model = sn_lm_new(cx, &plain);
    sn_lm_insert_layer(cx, model, 0, "a", identity());
    sn_lm_insert_layer(cx, model, 0, "b", identity());
    sn_module_freeze(cx, stock, "tokens,positions,blocks.0");
    sn_module_freeze(cx, model, "tokens,positions,blocks.0");
    expect(forecast_of(model, "flops") == forecast_of(stock, "flops"));
    expect(forecast_of(model, "peak_bytes") == forecast_of(stock, "peak_bytes"));
}

TEST(the_forecast_counts_the_weights_of_the_layer)
{
    double stock = forecast_of(sn_lm_new(cx, &plain), "gradient_bytes");
    expect(forecast_of(with_shift(&plain, 2), "gradient_bytes") == stock + WIDTH * sizeof(float));
}

/* What cannot honour it */

static sn_module *inserted_in_plain(void)
{
    return with_shift(&plain, 1);
}

static sn_module *inserted_in_reversible(void)
{
    return with_shift(&reversible, 1);
}

static sn_module *appended_to(const char *path)
{
    sn_module *model = randomised(sn_lm_new(cx, &plain));
    shift(sn_module_child(cx, model, path), "own");
    return model;
}

static sn_module *appended_to_blocks(void)
{
    return appended_to("blocks");
}

static sn_module *appended_to_a_block(void)
{
    return appended_to("blocks.0");
}

static sn_module *appended_without_weights(void)
{
    sn_module *model = randomised(sn_lm_new(cx, &plain));
    sn_module_add_child(cx, sn_module_child(cx, model, "blocks"), "own", identity());
    return model;
}

static const struct {
    const char *name;
    sn_module *(*make)(void);
    const char *path; /* in quotes */
} additions[] = {
    {.name = "inserted in a plain stack", .make = inserted_in_plain, .path = "\"blocks.own\""},
    {.name = "inserted in a reversible one",
     .make = inserted_in_reversible,
     .path = "\"blocks.own\""},
    {.name = "appended to the blocks", .make = appended_to_blocks, .path = "\"blocks.own\""},
    {.name = "appended to a block", .make = appended_to_a_block, .path = "\"blocks.0.own\""},
    {.name = "without weights", .make = appended_without_weights, .path = "\"blocks.own\""},
};

TEST_ROWS(an_export_is_refused_by_the_name_of_the_layer, additions)
{
    sn_lm_export(cx, row->make(), scratch("out"), NULL);
    expect_error(SN_ERR_UNSUPPORTED, row->path);
    expect(!sn_exists(scratch("out")));
}

TEST_ROWS(a_cache_is_refused_by_the_name_of_the_layer, additions)
{
    sn_set_recording(cx, false);
    sn_forward(cx, row->make(), some_ids(), &(sn_forward_opts){.cache = sn_cache_new(cx, 2)});
    expect_error(SN_ERR_UNSUPPORTED, row->path);
}

TEST_ROWS(a_checkpoint_opens_only_in_the_program_that_has_the_layer, additions)
{
    sn_module *model = randomised(row->make());
    sn_module_save(cx, model, scratch("m.ckpt"));
    sn_lm_open(cx, scratch("m.ckpt"), NULL);
    expect_text(sn_error_message(cx), row->path);
    expect_error(SN_ERR_UNSUPPORTED, "sn_module_load()");

    sn_module *again = row->make();
    sn_module_load(cx, again, scratch("m.ckpt"));
    expect_same_dicts(sn_module_params(cx, again), sn_module_params(cx, model));
}

TEST(a_checkpoint_that_shows_its_layer_by_weights_alone_gets_that_advice_too)
{
    sn_module_save(cx, appended_to_blocks(), scratch("m.ckpt"));
    sn_dict *content = sn_checkpoint_read(cx, scratch("m.ckpt"));
    sn_dict_remove_under(content, "added_layer");
    sn_checkpoint_write(cx, scratch("old.ckpt"), content);
    sn_lm_open(cx, scratch("old.ckpt"), NULL);
    expect_text(sn_error_message(cx), "blocks.own.gain");
    expect_error(SN_ERR_STATE, "sn_module_load()");
}

TEST(appending_a_layer_leaves_the_config_that_a_resume_compares)
{
    uint32_t stock = sn_dict_crc32(cx, sn_module_config(cx, sn_lm_new(cx, &plain)));
    expect(sn_dict_crc32(cx, sn_module_config(cx, appended_to_blocks())) == stock);
}

TEST(the_config_makes_no_model_that_lacks_the_layer)
{
    sn_lm_from_config(cx, sn_module_config(cx, inserted_in_plain()));
    expect_error(SN_ERR_UNSUPPORTED, "inserted layers, \"own at 1\"");
}

TEST(streaming_is_refused_by_the_name_of_the_layer)
{
    sn_module_set_memory_mode(cx, inserted_in_reversible(), SN_MEMORY_STREAM);
    expect_error(SN_ERR_UNSUPPORTED, "\"blocks.own\" might look back");
}

TEST(a_model_that_streams_takes_no_layer)
{
    sn_module *model = sn_lm_new(cx, &reversible);
    sn_module_set_memory_mode(cx, model, SN_MEMORY_STREAM);
    sn_lm_insert_layer(cx, model, 0, "own", identity());
    expect_error(SN_ERR_UNSUPPORTED, "set to stream");
}

TEST(a_long_input_is_scored_whole_and_not_by_segments)
{
    sn_lm_opts gated = {SMALL, .attention = SN_ATTENTION_GATED, .window = 2, .rank = 2};
    sn_module *model = with_shift(&gated, 1);
    sn_lm_set_segment(cx, model, 4);
    sn_set_recording(cx, false);
    sn_tensor *ids = some_ids();
    sn_tensor *logits = sn_forward(cx, model, ids, NULL);
    expect_close(sn_lm_loss(cx, model, ids, ids), sn_cross_entropy(cx, logits, ids, NULL), 1e-6, 0);
}

TEST(a_wrong_place_name_or_layer_is_an_error_that_changes_nothing)
{
    sn_module *model = sn_lm_new(cx, &plain);
    sn_lm_insert_layer(cx, model, LAYERS + 1, "own", identity());
    expect_error(SN_ERR_ARGUMENT, "place");
    sn_lm_insert_layer(cx, model, 0, "1", identity());
    expect_error(SN_ERR_ARGUMENT, "the name \"1\" is taken");
    sn_lm_insert_layer(cx, model, 0, "own", sn_module_new(cx, NULL, NULL, NULL, NULL));
    expect_error(SN_ERR_ARGUMENT, "has no forward function");
    sn_lm_insert_layer(cx, model, 0, "own", model);
    expect_error(SN_ERR_ARGUMENT, "would contain itself");
    expect(sn_lm_export(cx, model, scratch("out"), NULL) == SN_OK);
}

TEST_ROWS(a_layer_that_changes_the_shape_is_named, stacks)
{
    sn_module *model = sn_lm_new(cx, &row->opts);
    sn_linear_layer_opts narrow = {.in = WIDTH, .out = 1};
    sn_lm_insert_layer(cx, model, 1, "own", sn_linear_layer_new(cx, NULL, NULL, &narrow));
    sn_forward(cx, model, some_ids(), NULL);
    expect_error(SN_ERR_SHAPE, "blocks.own: an inserted layer must return f32 [2,12,16]");
}

/* Generation */

TEST_ROWS(each_generated_token_is_the_likeliest_of_a_full_pass, additions)
{
    sn_module *model = row->make();
    sn_tensors prompts = SN_TENSORS(IDS(3, 1, 4, 1, 5), IDS(7));
    sn_tensor *added[2];
    sn_generate(cx, model, prompts, added, &(sn_generate_opts){.tokens = 99, .greedy = true});
    for (int i = 0; i < SN_LENGTH(added); i++) {
        sn_tensor *all = sn_concat(cx, SN_TENSORS(prompts.at[i], added[i]), 0);
        sn_tensor *logits =
            sn_forward(cx, model, SHAPED(sn_slice(cx, all, 0, 0, -1, 1), 1, SEQ), NULL);
        sn_tensor *likeliest = SHAPED(sn_argmax(cx, logits, SN_DIMS(-1), false), SEQ);
        expect_same(added[i],
                    sn_slice(cx, likeliest, 0, sn_tensor_count(prompts.at[i]) - 1, SEQ, 1));
    }
}

/* A module of one's own, which computes what a stock model does. */
static sn_module *wrapped(sn_module *model)
{
    sn_module *module = sn_sequential_new(cx, NULL, NULL);
    sn_module_add_child(cx, module, "inner", model);
    sn_dict_set_int(cx, sn_module_config(cx, module), "seq", SEQ);
    return module;
}

static const struct {
    const char *name;
    sn_generate_opts opts;
} samplings[] = {
    {.name = "greedy", .opts = {.tokens = 5, .greedy = true}},
    {.name = "until it is full", .opts = {.tokens = 99, .top_k = 9, .temperature = 1.5}},
    {.name = "sliding", .opts = {.tokens = 40, .top_p = 0.9, .slide = true}},
};

TEST_ROWS(a_module_of_ones_own_generates_what_the_cache_does, samplings)
{
    sn_module *model = randomised(sn_lm_new(cx, &plain));
    sn_tensor *longest = sn_randint(cx, SN_DIMS(row->opts.slide ? 2 * SEQ : SEQ - 2), VOCAB);
    sn_tensors prompts = SN_TENSORS(IDS(3, 1, 4), IDS(7), longest);
    sn_tensor *cached[3];
    sn_tensor *uncached[3];
    sn_set_seed(cx, 1);
    sn_generate(cx, model, prompts, cached, &row->opts);
    sn_set_seed(cx, 1);
    sn_generate(cx, wrapped(model), prompts, uncached, &row->opts);
    for (int i = 0; i < SN_LENGTH(cached); i++)
        expect_same(uncached[i], cached[i]);
}

/* A module whose likeliest id is one more than its input. It has no length. */
static sn_module *counter(void)
{
    sn_embedding_layer_opts table = {.vocab = 4, .width = 4};
    sn_module *module = sn_embedding_layer_new(cx, NULL, NULL, &table);
    sn_tensor *next = VECTOR(0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0);
    sn_assign(cx, sn_module_param(cx, module, "weight"), SHAPED(next, 4, 4));
    return module;
}

static sn_tensor *greedy_after(sn_module *module, sn_tensor *prompt, bool slide)
{
    sn_tensor *added = NULL;
    sn_generate_opts opts = {.tokens = 6, .greedy = true, .slide = slide};
    sn_generate(cx, module, SN_TENSORS(prompt), &added, &opts);
    return added;
}

TEST(a_module_without_a_length_gives_all_the_tokens_that_are_asked_for)
{
    expect_same(greedy_after(counter(), IDS(0), false), IDS(1, 2, 3, 0, 1, 2));
}

TEST(a_row_ends_at_an_end_id_in_the_config_of_the_module)
{
    sn_module *module = counter();
    sn_dict_set_tensor(cx, sn_module_config(cx, module), SN_END_IDS, IDS(3));
    expect_same(greedy_after(module, IDS(0), false), IDS(1, 2, 3));
}

TEST(a_module_without_a_length_has_no_window_to_slide)
{
    greedy_after(counter(), IDS(0), true);
    expect_error(SN_ERR_ARGUMENT, "slide needs a \"seq\"");
}

TEST(a_length_of_zero_in_the_config_is_an_error)
{
    sn_module *module = counter();
    sn_dict_set_int(cx, sn_module_config(cx, module), "seq", 0);
    greedy_after(module, IDS(0), false);
    expect_error(SN_ERR_ARGUMENT, "the \"seq\" in the module's config");
}

TEST(a_module_that_gives_no_logits_is_an_error)
{
    greedy_after(identity(), IDS(0, 1), false);
    expect_error(SN_ERR_SHAPE, "the module gave i32 [1,2] for ids [1,2], but logits are f32");
}
