/* A whole run from C: its options, its forecast, and resuming it. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define TINY_FLAGS "--layers 1 --width 16 --heads 2 --seq 16 --batch 4 --steps 6"

/* The options of TINY_FLAGS, on a new text, and with the command's seed. */
static sn_run_opts tiny_run(void)
{
    sn_set_seed(cx, 0);
    return (sn_run_opts){.data = write_corpus("text", 2000),
                         .out = scratch("run"),
                         .layers = 1,
                         .width = 16,
                         .heads = 2,
                         .seq = 16,
                         .batch = 4,
                         .steps = 6};
}

static sn_trainer *fit(sn_run_opts opts)
{
    sn_trainer *trainer = sn_run_trainer(cx, sn_run_new(cx, &opts));
    sn_trainer_fit(cx, trainer);
    expect_ok();
    return trainer;
}

static void expect_weights_of_command(const sn_trainer *trainer, const char *flags)
{
    expect_exit(sennit("train @text --out @command " TINY_FLAGS " %s", flags), 0);
    const char *crc = field(sennit("inspect @command/last.ckpt --json"), "weights_crc32");
    expect_text(crc, sn_format(cx, "%08" PRIx32, weights_crc(trainer)));
}

TEST(options_give_the_weights_that_their_flags_give)
{
    sn_run_opts opts = tiny_run();
    opts.arch = "llama";
    opts.optimizer = SN_OPTIMIZER_MUON;
    opts.schedule = SN_SCHEDULE_COSINE;
    opts.dropout = 0.1;
    opts.seed = 7;
    expect_weights_of_command(
        fit(opts), "--arch llama --optimizer muon --schedule cosine --dropout 0.1 --seed 7");
}

TEST(a_real_zero_is_the_flag_with_the_value_0)
{
    sn_run_opts opts = tiny_run();
    opts.clip = SN_ZERO;
    opts.weight_decay = SN_ZERO;
    opts.warmup = SN_NONE;
    expect_weights_of_command(fit(opts), "--clip 0 --weight-decay 0 --warmup 0");
}

TEST(the_seed_defaults_to_the_contexts)
{
    sn_run_opts opts = tiny_run();
    sn_set_seed(cx, 5);
    expect_weights_of_command(fit(opts), "--seed 5");
}

TEST(a_resume_inherits_every_option_and_its_real_zeros)
{
    sn_run_opts opts = tiny_run();
    opts.clip = SN_ZERO;
    opts.seed = 3;
    opts.stop_after = 2;
    fit(opts);
    sn_set_seed(cx, 0);
    const sn_trainer *resumed = fit((sn_run_opts){.out = opts.out, .resume = true});
    expect_weights_of_command(resumed, "--clip 0 --seed 3");
}

TEST(the_command_resumes_a_run_that_a_program_began)
{
    sn_run_opts opts = tiny_run();
    opts.stop_after = 2;
    fit(opts);
    expect(numeric_field(sennit("train --out @run --resume --json"), "step") == 6);
}

TEST(a_resume_refuses_a_real_zero_for_a_seed_that_was_another)
{
    sn_run_opts opts = tiny_run();
    opts.seed = 3;
    fit(opts);
    sn_run_new(cx, &(sn_run_opts){.out = opts.out, .resume = true, .seed = SN_NONE});
    expect_error(SN_ERR_STATE, "--seed was 3, and cannot change to 0");
}

static bool maps_a_checkpoint(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    expect(maps != NULL);
    char line[4096];
    bool found = false;
    while (!found && fgets(line, sizeof line, maps))
        found = strstr(line, ".ckpt") != NULL;
    fclose(maps);
    return found;
}

TEST(a_resumed_run_lets_go_of_its_checkpoint_when_its_fit_begins)
{
    sn_run_opts opts = tiny_run();
    opts.stop_after = 2;
    fit(opts);
    sn_run *run = sn_run_new(cx, &(sn_run_opts){.out = opts.out, .resume = true});
    sn_trainer *trainer = sn_run_trainer(cx, run);
    expect(maps_a_checkpoint());
    sn_trainer_fit(cx, trainer);
    expect(!maps_a_checkpoint());
}

TEST(a_run_is_finished_only_at_the_end_of_its_schedule)
{
    sn_run_opts opts = tiny_run();
    sn_run *run = sn_run_new(cx, &opts);
    sn_trainer *trainer = sn_run_trainer(cx, run);
    sn_trainer_request(trainer, SN_REQUEST_STOP);
    sn_trainer_fit(cx, trainer);
    expect(!sn_run_finished(run));
    sn_trainer_fit(cx, trainer);
    expect(sn_run_finished(run));
}

TEST(a_trainer_needs_neither_its_run_nor_the_callers_strings)
{
    sn_scope scope = sn_scope_open(cx);
    sn_run_opts opts = tiny_run();
    opts.patience = 100;
    sn_trainer *trainer = sn_scope_keep(cx, scope, sn_run_trainer(cx, sn_run_new(cx, &opts)));
    sn_trainer_fit(cx, trainer);
    expect_weights_of_command(trainer, "");
}

TEST(a_run_makes_one_trainer)
{
    sn_run_opts opts = tiny_run();
    sn_run *run = sn_run_new(cx, &opts);
    sn_run_trainer(cx, run);
    sn_run_trainer(cx, run);
    expect_error(SN_ERR_STATE, "made its trainer already");
}

TEST(a_run_that_cannot_fit_is_refused_before_it_has_any_weight)
{
    sn_run_opts opts = {.data = write_corpus("text", 9000),
                        .out = scratch("run"),
                        .width = 2048,
                        .heads = 16,
                        .max_memory = 100e6};
    sn_run_trainer(cx, sn_run_new(cx, &opts));
    expect_error(SN_ERR_MEMORY, "the run needs about");
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) < 4 << 20);
}

TEST(a_forecast_changes_no_weight_of_the_run)
{
    sn_run_opts opts = tiny_run();
    opts.dropout = 0.1;
    sn_run *run = sn_run_new(cx, &opts);
    expect(sn_dict_real(cx, sn_run_forecast(cx, run), "seconds") > 0);
    expect(!sn_exists(opts.out));
    sn_trainer *trainer = sn_run_trainer(cx, run);
    sn_trainer_fit(cx, trainer);
    expect_weights_of_command(trainer, "--dropout 0.1");
}

TEST(a_forecast_counts_the_parameters_that_the_model_gets)
{
    sn_run_opts opts = {.data = write_corpus("text", 2000),
                        .out = scratch("run"),
                        .init = hub_fixture("gpt2", ""),
                        .lora = 2,
                        .lora_targets = "mlp.up"};
    sn_run *run = sn_run_new(cx, &opts);
    const sn_dict *forecast = sn_run_forecast(cx, run);
    sn_module *model = sn_trainer_model(sn_run_trainer(cx, run));
    int64_t adapter = sn_module_size(cx, sn_module_child(cx, model, "blocks.0.mlp.up.lora"));
    expect(sn_dict_int(cx, forecast, "parameters") == sn_module_size(cx, model));
    expect(sn_dict_int(cx, forecast, "trained_parameters") == 2 * adapter);
}

static const struct {
    const char *name;
    sn_run_opts opts;
    sn_status status;
    const char *cause;
} mistakes[] = {
    {"a negative size", {.batch = -1}, SN_ERR_ARGUMENT, "--batch must not be negative"},
    {"no steps", {.steps = SN_NONE}, SN_ERR_ARGUMENT, "--steps must be above 0"},
    {"a rate of zero", {.lr = SN_ZERO}, SN_ERR_ARGUMENT, "--lr must be above 0"},
    {"a rate that is no number", {.lr = NAN}, SN_ERR_ARGUMENT, "--lr must be finite"},
    {"all held out", {.val_fraction = 1}, SN_ERR_ARGUMENT, "--val-fraction must be below 1"},
    {"an unknown optimizer", {.optimizer = 9}, SN_ERR_ARGUMENT, "optimizer is 9"},
    {"an unknown family", {.arch = "mamba"}, SN_ERR_ARGUMENT, "arch is \"mamba\""},
    {"a config that is not causal",
     {.config = "examples/configs/encoder_classic.json"},
     SN_ERR_FORMAT,
     "it must be true"},
    {"a text shorter than a window", {.seq = 4096}, SN_ERR_SHAPE, "too short"},
    {"a missing model", {.init = "nowhere"}, SN_ERR_FILE, "nowhere"},
};

TEST_ROWS(only_wrong_options_are_an_error_of_argument, mistakes)
{
    sn_run_opts opts = row->opts;
    opts.data = write_corpus("text", 2000);
    opts.out = scratch("run");
    sn_run_new(cx, &opts);
    expect_error(row->status, row->cause);
}

TEST(more_data_gives_the_run_of_a_command_with_several_files)
{
    sn_run_opts opts = tiny_run();
    opts.more_data = SN_NAMES(write_corpus("then", 900));
    expect_weights_of_command(fit(opts), "@then");
}

TEST(more_data_without_data_is_refused)
{
    sn_run_new(cx, &(sn_run_opts){.out = scratch("run"), .more_data = SN_NAMES("README.md")});
    expect_error(SN_ERR_ARGUMENT, "more_data needs data");
}

TEST(reading_prompts_refuses_an_option_that_it_would_ignore)
{
    sn_module *model = sn_trainer_model(fit(tiny_run()));
    sn_lm_prompts_read(cx, model, "LICENSE", &(sn_lm_data_opts){.seq = 8});
    expect_error(SN_ERR_ARGUMENT, "do not apply");
}

static void take_nothing(sn_ctx *context, void *state, sn_texts texts)
{
    (void)context, (void)state;
    FAIL("%" PRId64 " texts were read", texts.count);
}

TEST(reading_texts_refuses_an_option_that_it_would_ignore)
{
    sn_texts_read(cx, "LICENSE", take_nothing, NULL, &(sn_lm_data_opts){.label_field = "label"});
    expect_error(SN_ERR_ARGUMENT, "only format, text_field and pair_field");
}

TEST(learning_a_vocabulary_refuses_a_format_other_than_text)
{
    sn_vocab_opts opts = {.size = 300, .format = SN_FORMAT_CSV};
    sn_vocab_learn(cx, SN_NAMES("LICENSE"), scratch("tokenizer"), &opts);
    expect_error(SN_ERR_ARGUMENT, "format is 4");
}

TEST(learning_a_vocabulary_does_not_overwrite_its_text)
{
    const char *text = write_corpus("tokenizer.json", 2000);
    sn_vocab_opts opts = {.size = 300, .format = SN_FORMAT_TEXT, .force = true};
    sn_vocab_learn(cx, SN_NAMES(text), scratch("."), &opts);
    expect_error(SN_ERR_ARGUMENT, "would overwrite its own text");
}
