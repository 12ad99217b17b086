/* The callbacks that a run's options ask for, and one that tells how it begins and ends. */
#include "run/run.h"

#include "base/utf8.h"

void sn_run_say(sn_ctx *cx, const sn_run *run, const char *line)
{
    const char *printable = sn_printable(cx, line);
    if (sn_ok(cx) && run->opts.progress && sn_rank(cx, SN_GROUP_WORLD) == 0)
        fprintf(run->opts.progress, "%s\n", printable);
}

static void announce_start(sn_ctx *cx, const sn_run *run, sn_trainer *trainer)
{
    int64_t parameters = sn_module_size(cx, sn_trainer_model(trainer));
    int64_t threads = sn_ctx_stat(cx, SN_STAT_THREADS);
    sn_run_say(cx, run,
               sn_format(cx, "%s, %s, %s, %s kernels", sn_counted(cx, parameters, "parameter"),
                         sn_counted(cx, sn_data_length(run->train), "training sequence"),
                         sn_counted(cx, threads, "thread"), sn_ctx_kernels(cx)));
    if (sn_trainer_resumed_from(trainer))
        sn_run_say(cx, run,
                   sn_format(cx, "resuming from %s, at step %" PRId64 " of %" PRId64,
                             sn_trainer_resumed_from(trainer),
                             sn_trainer_progress(trainer, SN_PROGRESS_STEP), run->opts.steps));
}

static void note_end(sn_ctx *cx, sn_run *run, const sn_trainer *trainer)
{
    bool schedule_ended = sn_trainer_progress(trainer, SN_PROGRESS_STEP) >= run->opts.steps;
    run->finished = schedule_ended || run->out_of_patience;
    if (run->out_of_patience && !schedule_ended)
        sn_notice(cx, "stopped early: %s brought no gain",
                  sn_counted(cx, run->opts.patience, "validation"));
}

static void on_event(sn_ctx *cx, void *run, sn_trainer *trainer, const sn_event *event)
{
    if (event->type == SN_EVENT_FIT_BEGIN)
        announce_start(cx, run, trainer);
    if (event->type == SN_EVENT_FIT_END)
        note_end(cx, run, trainer);
}

static void add_validation(sn_ctx *cx, sn_run *run, sn_trainer *trainer)
{
    const sn_run_opts *opts = &run->opts;
    if (run->val && sn_run_classifies(run))
        sn_trainer_add(cx, trainer, sn_confusion_keeper_new(cx));
    else if (run->val && opts->init)
        sn_trainer_add(cx, trainer, sn_baseline_new(cx, run));
    if (run->val)
        sn_trainer_add(cx, trainer, sn_validate_every_new(cx, opts->val_every));
    if (opts->patience > 0) {
        sn_early_stopping_opts stopping = {.monitor =
                                               sn_run_classifies(run) ? "val/accuracy" : "val/loss",
                                           .maximize = sn_run_classifies(run),
                                           .patience = opts->patience,
                                           .stopped = &run->out_of_patience};
        sn_trainer_add(cx, trainer, sn_early_stopping_new(cx, &stopping));
    }
}

static void add_observers(sn_ctx *cx, const sn_run_opts *opts, sn_trainer *trainer)
{
    if (opts->track_norms) {
        sn_norm_tracker_opts norms = {.mean_square = opts->mean_square};
        sn_trainer_add(cx, trainer, sn_norm_tracker_new(cx, &norms));
    }
    if (opts->fdiff)
        sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    if (opts->causality_every > 0) {
        sn_causality_opts probing = {.every = opts->causality_every};
        sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, &probing));
    }
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, opts->out));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, opts->out));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, opts->out));
}

static void add_checkpoints(sn_ctx *cx, const sn_run *run, sn_trainer *trainer)
{
    const sn_run_opts *opts = &run->opts;
    sn_model_checkpoint_opts best = {.dir = opts->out,
                                     .monitor = "val/loss",
                                     .name = "{epoch}-{step}-{val/loss:.4f}",
                                     .keep = opts->keep,
                                     .verbose = opts->progress};
    if (sn_run_classifies(run)) {
        best.monitor = SN_CLASSIFIER_SCORE;
        best.name = "{epoch}-{step}-{val/accuracy:.4f}";
        best.maximize = true;
    }
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &best));
    if (opts->save_every > 0) {
        sn_model_checkpoint_opts periodic = {
            .dir = opts->out, .keep = opts->keep, .every_steps = opts->save_every};
        sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &periodic));
    }
}

/* Callbacks of one kind are saved under numbered names, so this order must not change. */
void sn_add_run_callbacks(sn_ctx *cx, sn_run *run, sn_trainer *trainer)
{
    const sn_run_opts *opts = &run->opts;
    add_validation(cx, run, trainer);
    add_observers(cx, opts, trainer);
    add_checkpoints(cx, run, trainer);
    if (opts->show)
        sn_trainer_add(cx, trainer, sn_show_check_new(cx, run));
    if (opts->progress) {
        sn_progress_bar_opts bar = {.stream = opts->progress,
                                    .metrics = sn_shown_metrics(cx, opts)};
        sn_trainer_add(cx, trainer, sn_progress_bar_new(cx, &bar));
    }
    if (run->time_limit)
        sn_trainer_add(cx, trainer, run->time_limit);

    /* It comes last, so that nothing is announced before the folder is known to be ours. Through it
     * the trainer keeps the run. */
    static const sn_callback_class type = {.name = "run", .event = on_event, .destroy = sn_release};
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &type, sn_retain(run)));
}
