#include "cli/train/train.h"

#include "base/os.h"
#include "base/quota.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* timeout(1) sends its signal twice, to the process and to its group. */
#define SAME_INTERRUPT_SECONDS 0.2
#define RECORD_EPOCHS 2
#define TUNING_TOKENS 1024 /* in a micro-batch; more would take memory and gain no speed */
#define TUNING_SEQ 256     /* windows of a pretrained model's full length would outgrow memory */

static sn_trainer *_Atomic running;
static volatile sig_atomic_t started;
static _Atomic double first_interrupt;

static void on_signal(int number)
{
    if (!started)
        _exit(EXIT_INTERRUPTED); /* there is nothing to save yet */
    if (number == SIGINT && first_interrupt == 0)
        first_interrupt = sn_seconds();
    if (number == SIGINT && sn_seconds() - first_interrupt > SAME_INTERRUPT_SECONDS)
        _exit(128 + SIGINT); /* the previous checkpoint is whole, and the next run sweeps up */
    sn_trainer_request(running, SN_REQUEST_STOP);
}

static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* a run outlives whoever reads its progress */
}

/* The checkpoint to resume from, or NULL. */
static const char *find_origin(sn_ctx *cx, args *a)
{
    const char *out = text_of(cx, a, "out"), *last = sn_path(cx, out, SN_LAST_CHECKPOINT);
    if (is_given(a, "resume-from"))
        return sn_is_folder(text_of(cx, a, "resume-from"))
                   ? sn_path(cx, text_of(cx, a, "resume-from"), SN_LAST_CHECKPOINT)
                   : text_of(cx, a, "resume-from");
    if (is_given(a, "resume") && sn_exists(last))
        return last;
    for (const char *const *name = sn_is_folder(out) ? sn_list_folder(cx, out) : SN_NAMES(NULL);
         *name; name++)
        if (sn_ends_with(*name, ".ckpt"))
            sn_fail(cx, SN_ERR_STATE,
                    "%s holds a checkpoint already, %s; %s, or choose another --out", out, *name,
                    sn_exists(last) ? "add --resume to continue that run"
                                    : "continue from it with --resume-from");
    return NULL;
}

static sn_module *make_model(sn_ctx *cx, args *a, const sn_dict *checkpoint)
{
    sn_set_seed(cx, (uint64_t)int_of(cx, a, "seed"));
    if (is_given(a, "config"))
        return sn_lm_open_xformers(cx, text_of(cx, a, "config"));
    if (checkpoint)
        return sn_lm_from_config(cx, sn_dict_under(cx, checkpoint, "config."));
    if (is_given(a, "init"))
        return open_model(
            cx, text_of(cx, a, "init"),
            &(sn_lm_open_opts){.dropout = is_given(a, "dropout")
                                              ? sn_real_or(real_of(cx, a, "dropout"), SN_ZERO)
                                              : 0});
    sn_module *model = sn_lm_from_config(cx, config_of_flags(cx, a));
    a->misused = sn_error(cx) == SN_ERR_ARGUMENT;
    return model;
}

/* The flags alone decide what trains, so the adapters of an --init model are merged first. */
static void choose_what_trains(sn_ctx *cx, args *a, sn_module *model)
{
    if (!model)
        return;
    for (const char *const *name = SN_NAMES("lora-alpha", "lora-targets"); *name; name++)
        if (has_value(a, *name) && !has_value(a, "lora"))
            misuse(cx, a, "--%s needs --lora", *name);
    if (has_value(a, "lora") && !has_value(a, "init"))
        misuse(cx, a, "--lora needs a trained model, from --init");
    if (!a->resuming)
        sn_lora_merge(cx, model);
    if (!a->resuming && has_value(a, "lora"))
        sn_lora_add(cx, model,
                    &(sn_lora_opts){int_of(cx, a, "lora"), real_of(cx, a, "lora-alpha"),
                                    text_of(cx, a, "lora-targets")});
    if (has_value(a, "freeze"))
        sn_module_freeze(cx, model, text_of(cx, a, "freeze"));
    a->misused |= sn_error(cx) == SN_ERR_ARGUMENT;
}

static void set_activations(sn_ctx *cx, args *a, sn_module *model)
{
    if (!model || !has_value(a, "activations"))
        return;
    int mode = sn_name_index(SN_NAMES("default", "store", "recompute", "rebuild"),
                             text_of(cx, a, "activations"));
    a->misused = sn_module_set_memory_mode(cx, model, (sn_memory_mode)mode) != SN_OK;
}

/* Cuts a file at `border`, into the parts that are asked for. Returns a sample's usual length. */
static int64_t open_parts(sn_ctx *cx, args *a, sn_module *model, const char *path, double border,
                          sn_data **train, sn_data **val)
{
    int64_t seq = int_of(cx, a, "seq");
    sn_records *records = open_records(cx, a, model, path, seq);
    if (!records)
        tell_oddities(cx, path);
    sn_tensor *ids = records ? NULL : sn_ids_open(cx, path, sn_lm_tokenizer(cx, model));
    sn_data_opts part = {
        .seq = seq, .vocab = setting_of(cx, model, "vocab"), .to = border, .name = path};
    if (train)
        *train =
            records ? sn_records_data(cx, records, 0, border) : sn_data_windows(cx, ids, &part);
    part.from = border;
    part.to = 1;
    part.allow_short = true;
    if (val)
        *val = records ? sn_records_data(cx, records, border, 1) : sn_data_windows(cx, ids, &part);
    if (sn_ok(cx) && records && train && !is_given(a, "steps") && !a->resuming)
        sn_dict_set_int(cx, a->values, "steps",
                        RECORD_EPOCHS *
                            sn_ceil_div(sn_data_length(*train), int_of(cx, a, "batch")));
    return records ? sn_records_count(records, SN_RECORDS_TOKENS) /
                         sn_records_count(records, SN_RECORDS_ALL)
                   : seq;
}

static void open_data(sn_ctx *cx, args *a, sn_trainer_opts *o)
{
    int64_t seq = window_length(cx, a, o->model);
    if (has_value(a, "init") && !has_value(a, "seq") && !holds_records(a->operands[0]))
        seq = sn_imin(seq, TUNING_SEQ);
    sn_dict_set_int(cx, a->values, "seq", seq);
    double held_out = has_value(a, "val") ? 0 : real_of(cx, a, "val-fraction");
    int64_t length = open_parts(cx, a, o->model, a->operands[0], 1 - held_out, &o->data,
                                held_out > 0 ? &o->val : NULL);
    if (has_value(a, "val") && is_given(a, "val-fraction"))
        misuse(cx, a, "--val-fraction does not go with the run's --val");
    if (has_value(a, "val"))
        length = open_parts(cx, a, o->model, text_of(cx, a, "val"), 0, NULL, &o->val);
    if (has_value(a, "init") && !is_given(a, "accumulate") && !a->resuming) {
        o->accumulate = sn_imin(
            o->batch, sn_ceil_div(o->batch * lengths_of(cx, a, o->data).mean, TUNING_TOKENS));
        sn_dict_set_int(cx, a->values, "accumulate", o->accumulate);
    }
    o->steps = int_of(cx, a, "steps");
    o->val_samples = sn_imax(int_of(cx, a, "val-tokens") / sn_imax(length, 1), 1);
    for (const char *const *name = SN_NAMES("val-every", "val-tokens", "patience");
         *name && !o->val; name++)
        if (is_given(a, *name))
            misuse(cx, a, "--%s needs data to validate on, but --val-fraction is 0", *name);
}

static void add_callbacks(sn_ctx *cx, const args *a, sn_trainer *trainer, bool validates,
                          bool *gave_up)
{
    const char *out = text_of(cx, a, "out");
    if (validates)
        sn_trainer_add(cx, trainer, sn_validate_every_new(cx, int_of(cx, a, "val-every")));
    if (has_value(a, "patience"))
        sn_trainer_add(cx, trainer,
                       sn_early_stopping_new(
                           cx, &(sn_early_stopping_opts){.patience = int_of(cx, a, "patience"),
                                                         .stopped = gave_up}));
    if (has_value(a, "track-norms"))
        sn_trainer_add(cx, trainer, sn_norm_tracker_new(cx, NULL));
    if (has_value(a, "fdiff"))
        sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    if (has_value(a, "causality-every"))
        sn_trainer_add(cx, trainer,
                       sn_causality_monitor_new(
                           cx, &(sn_causality_opts){.every = int_of(cx, a, "causality-every")}));

    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, out));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, out));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, out));
    int64_t keep = sn_int_or(int_of(cx, a, "keep"), SN_KEEP_NONE);
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(
                       cx, &(sn_model_checkpoint_opts){.dir = out,
                                                       .monitor = "val/loss",
                                                       .name = "{epoch}-{step}-{val/loss:.4f}",
                                                       .keep = keep}));
    if (has_value(a, "save-every"))
        sn_trainer_add(
            cx, trainer,
            sn_model_checkpoint_new(
                cx, &(sn_model_checkpoint_opts){
                        .dir = out, .keep = keep, .every_steps = int_of(cx, a, "save-every")}));
    if (!is_given(a, "quiet"))
        sn_trainer_add(cx, trainer, sn_progress_bar_new(cx, NULL));
}

/* A callback, so that nothing is announced before the run is known to be allowed. */
static void announce(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_FIT_BEGIN)
        return;
    const sn_trainer_opts *o = state;
    int64_t threads = sn_ctx_stat(cx, SN_STAT_THREADS);
    tell(cx, "%s parameters, %s training sequences, %" PRId64 " thread%s, %s kernels",
         sn_count_text(cx, sn_module_size(cx, o->model)),
         sn_count_text(cx, sn_data_length(o->data)), threads, threads == 1 ? "" : "s",
         sn_ctx_kernels(cx));
    if (sn_trainer_resumed_from(trainer))
        tell(cx, "resuming from %s, at step %" PRId64 " of %" PRId64,
             sn_trainer_resumed_from(trainer), sn_trainer_progress(trainer, SN_PROGRESS_STEP),
             o->steps);
}

static double latest(sn_ctx *cx, const sn_trainer *trainer, const char *name)
{
    return sn_dict_kind(sn_trainer_latest(trainer), name)
               ? sn_dict_real(cx, sn_trainer_latest(trainer), name)
               : NAN;
}

static int conclude(sn_ctx *cx, const args *a, const sn_trainer *trainer, bool gave_up,
                    double seconds)
{
    int64_t step = sn_trainer_progress(trainer, SN_PROGRESS_STEP), steps = int_of(cx, a, "steps");
    int64_t peak = sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
    bool finished = step >= steps || gave_up,
         as_asked = is_given(a, "stop-after") && step >= int_of(cx, a, "stop-after");
    double train_loss = latest(cx, trainer, "train/loss"),
           val_loss = latest(cx, trainer, "val/loss");
    if (is_given(a, "json")) {
        sn_buffer *out = begin_json(cx);
        put_real(cx, out, "step", (double)step);
        put_raw(cx, out, "finished", finished ? "true" : "false");
        put_real(cx, out, "train_loss", train_loss);
        put_real(cx, out, "val_loss", val_loss);
        put_real(cx, out, "seconds", seconds);
        put_real(cx, out, "peak_activation_bytes", peak ? (double)peak : NAN);
        put_real(cx, out, "peak_memory_bytes", sn_real_or((double)sn_peak_resident_bytes(), NAN));
        put_real(cx, out, "parameters", (double)sn_module_size(cx, sn_trainer_model(trainer)));
        print_json(cx, out);
    } else if (sn_ok(cx) && step > 0) {
        printf("step %" PRId64 " of %" PRId64 ": train loss %.4f%s, in %.1f s\n", step, steps,
               train_loss, isnan(val_loss) ? "" : sn_format(cx, ", validation loss %.4f", val_loss),
               seconds);
    }
    if (gave_up && step < steps)
        tell(cx, "stopped early: %" PRId64 " validations brought no gain",
             int_of(cx, a, "patience"));
    if (!finished)
        tell(cx, "stopped at step %" PRId64 "; the same command with --resume continues", step);
    return finished || as_asked ? 0 : EXIT_INTERRUPTED;
}

static int fit(sn_ctx *cx, args *a, sn_trainer_opts *o, sn_callback *limit, double began)
{
    sn_trainer *trainer = sn_trainer_new(cx, o);
    running = trainer;
    baseline base = {.run = o, .quiet = is_given(a, "quiet")};
    if (has_value(a, "init") && o->val)
        sn_trainer_add(cx, trainer, baseline_new(cx, &base));
    bool gave_up = false;
    add_callbacks(cx, a, trainer, o->val != NULL, &gave_up);
    if (limit)
        sn_trainer_add(cx, trainer, limit);
    if (!is_given(a, "quiet"))
        sn_trainer_add(
            cx, trainer,
            sn_callback_new(cx, &(sn_callback_class){.name = "announce", .event = announce}, o));
    if (is_given(a, "profile"))
        sn_profile_begin(cx);
    started = true;
    sn_trainer_fit(cx, trainer);
    running = NULL;
    return conclude(cx, a, trainer, gave_up, sn_seconds() - began);
}

static int run(sn_ctx *cx, args *a)
{
    double began = sn_seconds();
    catch_signals();
    check_train_flags(cx, a);
    sn_callback *limit =
        is_given(a, "max-time") ? sn_time_limit_new(cx, real_of(cx, a, "max-time")) : NULL;
    const char *origin = sn_ok(cx) ? find_origin(cx, a) : NULL;
    const sn_dict *checkpoint = origin ? sn_trainer_read_checkpoint(cx, origin) : NULL;
    a->resuming = checkpoint != NULL;
    if (checkpoint)
        inherit_flags(cx, a, origin, checkpoint);
    if (!sn_ok(cx) || !a->operands[0])
        return misuse(cx, a, "give a file to train on; usage: sennit train DATA --out RUN");

    sn_trainer_opts o = {
        .model = make_model(cx, a, checkpoint),
        .batch = int_of(cx, a, "batch"),
        .accumulate = int_of(cx, a, "accumulate"),
        .clip = real_of(cx, a, "clip"),
        .loss_scale = real_of(cx, a, "loss-scale"),
        .log_every = int_of(cx, a, "log-every"),
        .stop_after = int_of(cx, a, "stop-after"),
        .resume = origin && is_given(a, "resume") ? text_of(cx, a, "out") : origin,
    };
    tell_notice(cx, o.model);
    choose_what_trains(cx, a, o.model);
    set_activations(cx, a, o.model);
    open_data(cx, a, &o);
    choose_rates(cx, a, o.model);
    o.schedule = make_schedule(cx, a);
    o.notes = flags_to_save(cx, a);
    if (o.accumulate > o.batch)
        misuse(cx, a, "--accumulate %" PRId64 " is more than --batch %" PRId64 " can be cut into",
               o.accumulate, o.batch);

    needs n = forecast_needs(cx, a, &o);
    if (is_given(a, "dry-run") && sn_ok(cx))
        rehearse(cx, a, &o, n);
    check_needs(cx, a, &o, n);
    if (is_given(a, "dry-run"))
        return 0;
    o.optim = make_optimizer(cx, a, o.model);
    return fit(cx, a, &o, limit, began);
}

const command train_command = {
    .name = "train",
    .operands = "DATA --out RUN",
    .summary = "Train a language model on a file; validate, log and save.",
    .example = "sennit train corpus.txt --out run",
    .most_operands = 1,
    .flags = train_flags,
    .ranked = true,
    .run = run,
};
