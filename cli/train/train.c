/* `sennit train`: it makes a run from its flags, fits it, and says how that ended. */
#include "cli/train/train.h"

#include "base/os.h"
#include "base/quota.h"
#include "base/utf8.h"

#include <math.h>

/* Where nothing was measured, JSON gets null. */
static double measured_or_nan(int64_t bytes)
{
    return bytes > 0 ? (double)bytes : NAN;
}

/* What the causality monitor has found, or NULL. */
static const char *leak_of(sn_ctx *cx, const sn_trainer *trainer)
{
    const sn_dict *warnings = sn_trainer_warnings(trainer);
    return sn_dict_kind(warnings, SN_LEAK_WARNING) ? sn_dict_text(cx, warnings, SN_LEAK_WARNING)
                                                   : NULL;
}

static void print_as_json(sn_ctx *cx, const sn_trainer *trainer, bool finished, double seconds)
{
    const sn_dict *latest = sn_trainer_latest(trainer);
    int64_t activation_bytes = sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
    json_t *result = new_result(cx);
    put_number(cx, result, "step", (double)sn_trainer_progress(trainer, SN_PROGRESS_STEP));
    sn_json_set(cx, result, "finished", json_boolean(finished));
    put_number(cx, result, "train_loss", number_or_nan(cx, latest, "train/loss"));
    put_number(cx, result, "val_loss", number_or_nan(cx, latest, "val/loss"));
    put_number(cx, result, "val_accuracy", number_or_nan(cx, latest, "val/accuracy"));
    put_number(cx, result, "val_macro_f1", number_or_nan(cx, latest, "val/macro_f1"));
    put_number(cx, result, "seconds", seconds);
    put_number(cx, result, "peak_activation_bytes", measured_or_nan(activation_bytes));
    put_number(cx, result, "peak_memory_bytes", measured_or_nan(sn_peak_resident_bytes()));
    put_number(cx, result, "parameters", (double)sn_module_size(cx, sn_trainer_model(trainer)));
    const char *leak = leak_of(cx, trainer);
    sn_json_set(cx, result, "leak", leak ? sn_json_string(cx, leak) : json_null());
    print_json(cx, result);
}

static void print_summary(sn_ctx *cx, const sn_trainer *trainer, double seconds)
{
    const sn_dict *latest = sn_trainer_latest(trainer);
    double val_loss = number_or_nan(cx, latest, "val/loss");
    printf("step %" PRId64 " of %" PRId64 ": train loss %.4f",
           sn_trainer_progress(trainer, SN_PROGRESS_STEP),
           sn_trainer_progress(trainer, SN_PROGRESS_STEPS),
           number_or_nan(cx, latest, "train/loss"));
    if (!isnan(val_loss))
        printf(", validation loss %.4f", val_loss);
    if (sn_dict_kind(latest, "val/macro_f1"))
        printf(", accuracy %.1f%%", 100 * number_or_nan(cx, latest, "val/accuracy"));
    printf(", in %.1f s\n", seconds);
    if (leak_of(cx, trainer))
        printf("leak: %s\n", sn_printable(cx, leak_of(cx, trainer)));
}

static int train(sn_ctx *cx, const args *call, sn_run *run, double began)
{
    const train_options *options = call->options;
    sn_trainer *trainer = sn_run_trainer(cx, run);
    if (options->profile)
        sn_profile_begin(cx);
    stop_on_signals(trainer);
    sn_trainer_fit(cx, trainer);
    stop_on_signals(NULL);
    if (!sn_ok(cx))
        return EXIT_FAILED;

    int64_t step = sn_trainer_progress(trainer, SN_PROGRESS_STEP);
    bool finished = sn_run_finished(run);
    if (call->json)
        print_as_json(cx, trainer, finished, sn_seconds() - began);
    else if (step > 0)
        print_summary(cx, trainer, sn_seconds() - began);
    if (!finished)
        sn_notice(cx, "stopped at step %" PRId64 "; the same command with --resume continues",
                  step);
    if (options->profile)
        sn_profile_end(cx, stderr);

    bool stopped_as_asked = options->run.stop_after > 0 && step >= options->run.stop_after;
    return finished || stopped_as_asked ? 0 : EXIT_INTERRUPTED;
}

/* It ends as the run itself would begin: with an error if that cannot fit. */
static int dry_run(sn_ctx *cx, const args *call, sn_run *run)
{
    const sn_dict *forecast = sn_run_forecast(cx, run);
    print_dry_run(cx, call, forecast);
    if (sn_dict_kind(forecast, "refusal"))
        sn_fail(cx, SN_ERR_STATE, "%s", sn_dict_text(cx, forecast, "refusal"));
    return 0;
}

static int run_command(sn_ctx *cx, args *call)
{
    double began = sn_seconds();
    catch_signals();
    train_options *options = call->options;
    exclude(cx, call, "dry-run", SN_NAMES("profile"));
    exclude(cx, call, "quiet", SN_NAMES("show"));
    options->run.data = call->operands[0];
    options->run.more_data = call->operand_count > 1 ? call->operands + 1 : NULL;
    options->run.progress = options->quiet ? NULL : stderr;
    sn_run *run = sn_run_new(cx, &options->run);
    blame_flags(cx, call);
    return options->dry_run ? dry_run(cx, call, run) : train(cx, call, run, began);
}

const command train_command = {
    .name = "train",
    .operands = "DATA... --out RUN",
    .summary = "Train a language model or a classifier; validate, log and save.",
    .example = "sennit train corpus.txt --out run",
    .max_operands = ANY_NUMBER,
    .flags = train_flags,
    .options_size = sizeof(train_options),
    .ranked = true,
    .run = run_command,
};
