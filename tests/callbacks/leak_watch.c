/* What the causality probe gives a model, what it says that it could not see, and how a run tells
 * of a leak. */
#include "base/hash.h"
#include "tests/support/zoo.h"
#include "tests/train/helpers.h"

static specimen leaking = {.layer = detached_peek, .leaks = true};
static specimen sound = {.layer = detached_peek};

static const sn_dict *probe_of(specimen *own)
{
    return sn_causality_probe(cx, zoo_model(own, false), &(sn_causality_opts){.width = ZOO_WIDTH});
}

/* Inputs */

TEST(a_model_that_takes_only_ids_is_probed_by_its_config)
{
    sn_module *model = zoo_model(&leaking, true);
    sn_dict_set_int(cx, sn_module_config(cx, model), "width", ZOO_WIDTH);
    sn_dict_set_int(cx, sn_module_config(cx, model), "vocab", ZOO_VOCAB);
    expect_text_is(sn_dict_text(cx, sn_causality_probe(cx, model, NULL), "module"), "block.own");
}

TEST(ids_have_an_influence_through_their_embeddings)
{
    sn_causality_opts opts = {.vocab = ZOO_VOCAB, .length = 2, .matrix = true};
    const sn_dict *result = sn_causality_probe(cx, zoo_model(&sound, true), &opts);
    const double *influence = values_of(sn_dict_tensor(cx, result, "influence"));
    expect(influence[0] > 0);
    expect(influence[1] == 0);
}

static sn_tensor *embed_next_ids(sn_ctx *c, void *state, sn_module *self, sn_tensor *ids,
                                 const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *rolled = sn_concat(
        c, SN_TENSORS(sn_slice(c, ids, 1, 1, SN_END, 1), sn_slice(c, ids, 1, 0, 1, 1)), 1);
    return sn_forward(c, sn_module_child(c, self, "inner"), rolled, opts);
}

TEST(a_leak_among_the_ids_themselves_is_found)
{
    sn_module *model =
        sn_module_new(cx, NULL, NULL, &(sn_module_class){.forward = embed_next_ids}, NULL);
    sn_module_add_child(cx, model, "inner", zoo_model(&sound, true));
    const sn_dict *result = sn_causality_probe(cx, model, &(sn_causality_opts){.vocab = ZOO_VOCAB});
    expect_text(sn_dict_text(cx, result, "message"),
                "output 0 depends on input 1, in the model's own");
}

TEST(a_batch_of_ones_own_is_the_input)
{
    sn_causality_opts opts = {.input = sn_randint(cx, SN_DIMS(2, 9), ZOO_VOCAB)};
    const sn_dict *result = sn_causality_probe(cx, zoo_model(&leaking, true), &opts);
    expect(sn_dict_int(cx, result, "length") == 9);
    expect_text_is(sn_dict_text(cx, result, "module"), "block.own");
}

TEST(two_kinds_of_input_are_refused)
{
    sn_causality_probe(cx, zoo_model(&sound, true), &(sn_causality_opts){.width = 1, .vocab = 1});
    expect_error(SN_ERR_ARGUMENT, "only one of width, vocab and input");
}

/* Caveats */

static sn_tensor *own_randomness(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    static double calls;
    calls++;
    return sn_add(c, x, sn_scalar(c, sin(calls)));
}

static sn_tensor *all_zeros(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    return sn_scale(c, x, 0);
}

static sn_tensor *one_row_only(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    return sn_reshape(c, x, SN_DIMS(1, sn_tensor_dim(x, 1), ZOO_WIDTH));
}

static sn_tensor *logarithm(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    return sn_log(c, x);
}

static const struct {
    const char *name;
    zoo_layer *layer;
    const char *caveat;
} blind_spots[] = {
    {.name = "randomness of its own",
     .layer = own_randomness,
     .caveat = "two runs on one input differed"},
    {.name = "an output that is constant",
     .layer = all_zeros,
     .caveat = "a leak could not have shown"},
    {.name = "one row only", .layer = one_row_only, .caveat = "refused a batch of 3 rows"},
    {.name = "NaN for noise", .layer = logarithm, .caveat = "some outputs were NaN"},
};

TEST_ROWS(what_cannot_be_compared_is_a_caveat_and_no_accusation, blind_spots)
{
    specimen own = {.layer = row->layer};
    const sn_dict *result = probe_of(&own);
    expect(sn_dict_int(cx, result, "causal") == 1);
    expect_text(sn_dict_text(cx, result, "caveat"), row->caveat);
}

/* Stochastic depth, which skips the layer in one call of ten. */
static sn_tensor *rarely_skipped(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    static uint64_t calls;
    calls++;
    return sn_hash(1, calls) % 10 == 0 ? x : sn_cumsum(c, x, 1);
}

TEST(randomness_that_mostly_repeats_itself_is_no_leak)
{
    specimen own = {.layer = rarely_skipped};
    for (int i = 0; i < 100; i++)
        expect(sn_dict_kind(probe_of(&own), "leak_output") == SN_KIND_ABSENT);
}

/* Its outputs are finite. At a zero its gradient is 0 times infinity. */
static sn_tensor *root_of_zeros(sn_ctx *c, sn_tensor *x, bool leaks)
{
    sn_tensor *zeros = sn_sqrt(c, sn_scale(c, sn_abs(c, x), 0));
    return sn_add(c, detached_peek(c, x, leaks), zeros);
}

TEST(a_nan_gradient_accuses_no_input)
{
    specimen own = {.layer = root_of_zeros};
    const sn_dict *result = probe_of(&own);
    expect(sn_dict_kind(result, "leak_output") == SN_KIND_ABSENT);
    expect_text(sn_dict_text(cx, result, "caveat"), "some gradients were NaN");
}

TEST(a_nan_gradient_hides_no_leak)
{
    specimen own = {.layer = root_of_zeros, .leaks = true};
    expect_text_is(sn_dict_text(cx, probe_of(&own), "module"), "block.own");
}

static sn_tensor *peek_in_some_steps(sn_ctx *c, sn_tensor *x, bool leaks)
{
    bool is_drawn = sn_item(c, sn_uniform(c, SN_SCALAR, 0, 1)) < 0.25;
    return detached_peek(c, x, leaks && is_training(c) && is_drawn);
}

TEST(a_leak_in_a_quarter_of_the_training_steps_is_found)
{
    specimen own = {.layer = peek_in_some_steps, .leaks = true};
    for (uint64_t seed = 0; seed < 10; seed++) {
        sn_causality_opts opts = {.width = ZOO_WIDTH, .seed = seed};
        const sn_dict *result = sn_causality_probe(cx, zoo_model(&own, false), &opts);
        expect_text(sn_dict_text(cx, result, "message"), "while training, in block.own");
    }
}

TEST(a_refused_input_is_named_as_the_probes)
{
    sn_causality_probe(cx, zoo_model(&sound, true), &(sn_causality_opts){.width = 3});
    expect_error(SN_ERR_SHAPE, "the causality probe gave the model f32 [1,33,3]");
}

static sn_tensor *constant(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    return sn_zeros(c, sn_tensor_shape(x));
}

TEST(with_neither_a_gradient_nor_a_response_nothing_is_proved)
{
    specimen own = {.layer = constant};
    probe_of(&own);
    expect_error(SN_ERR_STATE, "the output has no gradient for the input");
}

static sn_tensor *count_calls(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                              const sn_forward_opts *opts)
{
    (void)state, (void)opts;
    sn_tensor *calls = sn_module_param(c, self, "calls");
    sn_accumulate(c, calls, sn_scalar(c, 1), 1);
    return sn_add(c, x, sn_clone(c, calls));
}

TEST(running_statistics_in_a_frozen_parameter_are_left_as_they_were)
{
    sn_module *model =
        sn_module_new(cx, NULL, NULL, &(sn_module_class){.forward = count_calls}, NULL);
    sn_dims shape = SN_DIMS(1, 1, 20000);
    sn_tensor *calls = sn_param_new(cx, model, "calls", shape, &(sn_param_opts){.constant = 5});
    sn_require_grad(cx, calls, false);
    const sn_dict *result =
        sn_causality_probe(cx, model, &(sn_causality_opts){.width = 1, .length = 3});
    expect(sn_dict_kind(result, "caveat") == SN_KIND_ABSENT);
    expect(sn_item(cx, sn_max(cx, calls, SN_ALL_AXES, false)) == 5);
}

/* A run */

static sn_tensor *next_token_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                                  double *weight, sn_dict *sums)
{
    (void)state, (void)sums;
    sn_tensor *targets = sn_dict_tensor(c, batch, "targets");
    sn_tensor *logits = sn_forward(c, model, sn_dict_tensor(c, batch, "inputs"), NULL);
    *weight = (double)sn_tensor_count(targets);
    return sn_cross_entropy(c, logits, targets, &(sn_loss_opts){.reduction = SN_REDUCE_SUM});
}

/* It saves and logs in "run". Its monitor, if it has one, is told nothing of the model's input. */
static sn_trainer *trainer_of(specimen *own, const sn_causality_opts *monitor)
{
    sn_set_seed(cx, 1);
    sn_module *model = zoo_model(own, true);
    const sn_trainer_opts opts = {
        .model = model,
        .optim = sn_sgd_new(cx, model, NULL),
        .data = sn_data_windows(cx, sn_randint(cx, SN_DIMS(1200), ZOO_VOCAB),
                                &(sn_data_opts){.seq = 48}),
        .steps = 6,
        .loss = next_token_loss,
        .resume = scratch("run"),
    };
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    if (monitor)
        sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, monitor));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, scratch("run")));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = scratch("run")}));
    return trainer;
}

static sn_trainer *fitted(sn_trainer *trainer)
{
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    return trainer;
}

#define FOUND "at step 2, output 0 depends on input 1, in block.own"

static const char *leak_warning(const sn_trainer *trainer)
{
    return sn_dict_text(cx, sn_trainer_warnings(trainer), SN_LEAK_WARNING);
}

TEST(a_caller_learns_that_a_leak_stopped_the_run_and_which)
{
    bool stopped = false;
    sn_causality_opts monitor = {.every = 2, .stop = true, .stopped = &stopped};
    sn_trainer *trainer = fitted(trainer_of(&leaking, &monitor));
    expect(stopped);
    expect(step_of(trainer) == 2);
    expect_text_is(leak_warning(trainer), FOUND);
}

TEST(a_sound_run_is_neither_stopped_nor_warned_of)
{
    bool stopped = true;
    sn_causality_opts monitor = {.every = 2, .stop = true, .stopped = &stopped};
    sn_trainer *trainer = fitted(trainer_of(&sound, &monitor));
    expect(!stopped);
    expect(sn_dict_count(sn_trainer_warnings(trainer)) == 0);
}

TEST(the_monitor_changes_no_weight)
{
    uint32_t watched = weights_crc(fitted(trainer_of(&leaking, &(sn_causality_opts){.every = 1})));
    remove_tree(scratch("run"));
    expect(weights_crc(fitted(trainer_of(&leaking, NULL))) == watched);
}

TEST(a_leak_without_a_gradient_is_a_change_and_leaves_the_gradients_metric_at_zero)
{
    const sn_dict *latest =
        sn_trainer_latest(fitted(trainer_of(&leaking, &(sn_causality_opts){.every = 2})));
    expect(sn_dict_real(cx, latest, "stats/causality_max") == 0);
    expect(sn_dict_real(cx, latest, "stats/causality_change") > 0);
    expect(sn_dict_real(cx, latest, "stats/causality_module.block.own") == 1);
}

TEST(the_first_leak_is_remembered_through_a_resume)
{
    fitted(trainer_of(&leaking, &(sn_causality_opts){.every = 2, .stop = true}));
    sn_trainer *resumed = fitted(trainer_of(&leaking, &(sn_causality_opts){.every = 2}));
    expect(step_of(resumed) == 6);
    expect_text_is(leak_warning(resumed), FOUND);
}

TEST(the_progress_bar_tells_of_a_leak_once_and_keeps_showing_it)
{
    FILE *stream = fopen(scratch("bar"), "w");
    sn_trainer *trainer = trainer_of(&leaking, &(sn_causality_opts){.every = 2});
    sn_trainer_add(cx, trainer, sn_progress_bar_new(cx, &(sn_progress_bar_opts){.stream = stream}));
    fitted(trainer);
    expect(fclose(stream) == 0);
    const char *shown = read_file(scratch("bar"))->text;
    expect(count_of(shown, "leak: " FOUND "\n") == 1);
    expect_text(shown, "step 6/6  leak!");
}

TEST(a_run_ends_with_a_notice_of_its_leak)
{
    FILE *stream = fopen(scratch("notices"), "w");
    restart((sn_ctx_opts){.notices = stream});
    fitted(trainer_of(&leaking, &(sn_causality_opts){.every = 2}));
    restart((sn_ctx_opts){0});
    expect(fclose(stream) == 0);
    expect_text(read_file(scratch("notices"))->text,
                "cannot be trusted, for there is a leak: " FOUND);
}

TEST(the_report_names_a_leak_that_has_no_gradient)
{
    fitted(trainer_of(&leaking, &(sn_causality_opts){.every = 2}));
    expect_exit(sennit("report @run"), 0);
    const char *page = read_file(scratch("run/report.html"))->text;
    expect_text(page, "At step 2, output 0 depended on input 1, in <code>block.own</code>");
    expect_text_lacks(page, "Causal.");
}

static sn_tensor *late_peek(sn_ctx *c, sn_tensor *x, bool leaks)
{
    int64_t length = sn_tensor_dim(x, 1);
    sn_tensor *positions = sn_reshape(c, sn_arange(c, SN_F32, length), SN_DIMS(length, 1));
    sn_tensor *is_late = sn_greater(c, positions, sn_scalar(c, 39));
    return sn_add(c, x, sn_mul(c, is_late, delayed(c, x, leaks ? -1 : 1)));
}

TEST(a_model_of_ones_own_is_probed_as_far_as_it_trains)
{
    specimen own = {.layer = late_peek, .leaks = true};
    sn_causality_opts monitor = {.vocab = ZOO_VOCAB, .every = 6};
    expect_text(leak_warning(fitted(trainer_of(&own, &monitor))), "output 40 depends on input 41");
}

TEST(a_caveat_stops_no_run_and_the_report_says_not_proved)
{
    specimen own = {.layer = own_randomness};
    sn_trainer *trainer = fitted(trainer_of(&own, &(sn_causality_opts){.every = 2, .stop = true}));
    expect(step_of(trainer) == 6);
    expect_exit(sennit("report @run"), 0);
    const char *page = read_file(scratch("run/report.html"))->text;
    expect_text(page, "Not proved.</b> No leak was found, but the probe at step 2");
}

TEST(a_comparison_marks_the_run_that_leaks_beside_its_loss)
{
    fitted(trainer_of(&leaking, &(sn_causality_opts){.every = 6}));
    expect(rename(scratch("run"), scratch("leaking")) == 0);
    fitted(trainer_of(&sound, &(sn_causality_opts){.every = 6}));
    expect_exit(sennit("report @run @leaking --out @both.html"), 0);
    expect(count_of(read_file(scratch("both.html"))->text, "<b class=bad>leaks</b>") == 1);
}
