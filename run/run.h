/* The inside of a run. run.c takes it through these parts, in the order in which they stand here.
 */
#ifndef SN_RUN_RUN_H
#define SN_RUN_RUN_H

#include <sennit/run.h>

#include "base/file.h"
#include "base/options.h"
#include "data/labelled.h"
#include "models/blueprint.h"
#include "train/divergence.h"

#define SN_NOTES_PREFIX "notes." /* of the inherited options in a checkpoint */

/* The positions of the samples to train on. */
typedef struct sn_lengths {
    int64_t mean, longest;
} sn_lengths;

/* Bytes that the run will need, and that there are. */
typedef struct sn_resources {
    double memory, memory_room;
    double disk, disk_room;
} sn_resources;

struct sn_run {
    sn_run_opts opts; /* as given, then inherited, then with the defaults filled in */
    sn_dict *strings; /* owns the text of `opts` */

    /* The checkpoint to resume from, if there is one. */
    bool resuming;
    char *checkpoint_path;
    sn_dict *checkpoint;
    sn_file_stamp checkpoint_stamp;

    /* These and the checkpoint go when the trainer has been made. */
    sn_blueprint *blueprint;
    sn_module *outline;  /* the model as it will train, but with no weights */
    bool keeps_adapters; /* those of the blueprint go on training */
    sn_tensor *tokens;   /* the ids of --train-tokens, or NULL */

    sn_data *train, *val;  /* there may be no `val` */
    sn_records *records;   /* those of `train`, which keeps them; or NULL */
    sn_labelled *labelled; /* the file of a classifier's run, or NULL */
    sn_lengths lengths;
    int64_t val_samples;

    sn_resources resources;
    sn_callback *time_limit; /* or NULL */
    bool out_of_patience, finished;
};

/* options.c */

extern const char *const sn_memory_mode_names[];

/* Refuses options that are out of range, or that contradict each other. */
void sn_check_run_opts(sn_ctx *cx, const sn_run_opts *given);

/* Takes the options that were left out from the run's checkpoint, announces those that changed, and
 * refuses those that may not. */
void sn_inherit_run_opts(sn_ctx *cx, sn_run *run);

void sn_keep_run_strings(sn_ctx *cx, sn_run *run);

/* The options that a resume inherits, by the names of their flags, for the trainer's notes. */
sn_dict *sn_run_notes(sn_ctx *cx, const sn_run_opts *opts);

/* Says that the error that is held, if any, lies in a file and not in the options. */
void sn_blame_file(sn_ctx *cx);

/* resume.c */

/* Reads and verifies the checkpoint to resume from, if there is one. Otherwise it refuses a folder
 * that holds another run. */
void sn_read_run_checkpoint(sn_ctx *cx, sn_run *run);

/* Refuses data that is not the checkpoint's, by the name of its file. It needs the opened data. */
void sn_check_resumed_data(sn_ctx *cx, const sn_run *run);

/* inputs.c */

/* Refuses an --out that is a file, or in which the run would overwrite one of its inputs or change
 * its meaning. */
void sn_protect_run_inputs(sn_ctx *cx, const sn_run *run);

/* Does a resumed run have another --init than its checkpoint notes? */
bool sn_init_has_moved(sn_ctx *cx, const sn_run *run);

/* Records where such an --init is, or refuses it if it is not the model that the run began from. It
 * needs the outline. */
void sn_follow_moved_init(sn_ctx *cx, const sn_run *run);

/* model_flags.c: what the layers would refuse in their own words, these refuse in the flags' */

void sn_check_model_flags(sn_ctx *cx, sn_settings settings);
void sn_check_spec_for_run(sn_ctx *cx, const sn_run_opts *opts, const sn_spec *spec);
void sn_check_what_trains(sn_ctx *cx, const sn_run_opts *opts, sn_module *model);

/* model.c */

void sn_plan_run_model(sn_ctx *cx, sn_run *run); /* sets the blueprint and the outline */
sn_module *sn_build_run_model(sn_ctx *cx, const sn_run *run);
sn_module *sn_outline_run_model(sn_ctx *cx, const sn_run *run); /* of the blueprint as it is now */

/* Why the run could not have --weights, or NULL. */
const char *sn_obstacle_to_holding(sn_ctx *cx, const sn_run *run);

/* data.c, which opens files through corpus.h */

sn_lm_data_opts sn_data_opts_of(const sn_run_opts *opts, sn_data_format format);
sn_data_format sn_format_of_val(const sn_run_opts *opts);

/* Opens the data, and fills in the options that depend on it. */
void sn_open_run_data(sn_ctx *cx, sn_run *run, const sn_run_opts *given);

/* classes.c: what --task classify changes */

static inline bool sn_run_classifies(const sn_run *run)
{
    return run->opts.task == SN_TASK_CLASSIFY;
}

/* Settles the task. For a classifier it reads the data, whose labels the blueprint gets. */
void sn_settle_task(sn_ctx *cx, sn_run *run);
void sn_open_labelled_parts(sn_ctx *cx, sn_run *run); /* sets `train` and `val` */

/* What ranks a classifier's checkpoints: the accuracy, and among equals the lower loss. The loss
 * alone rises as the model grows sure of its mistakes, long before the accuracy peaks. */
#define SN_CLASSIFIER_SCORE "val/checkpoint_score"

/* Logs that score, and keeps the confusion matrix of the best. */
sn_callback *sn_confusion_keeper_new(sn_ctx *cx);

/* recipe.c */

void sn_fill_run_defaults(sn_ctx *cx, sn_run_opts *opts); /* that depend on no model or data */
void sn_fill_run_rates(sn_ctx *cx, sn_run_opts *opts, int64_t width);
sn_optim *sn_run_optimizer_new(sn_ctx *cx, const sn_run_opts *opts, sn_module *model);
sn_schedule *sn_run_schedule_new(sn_ctx *cx, const sn_run_opts *opts);

/* disk.c */

/* The most that the run's files take at once, if it keeps `keep` checkpoints of each kind. */
double sn_checkpoint_bytes(sn_ctx *cx, const sn_run *run, int64_t keep);
double sn_log_bytes(sn_ctx *cx, const sn_run *run);

/* resources.c */

sn_resources sn_forecast_resources(sn_ctx *cx, const sn_run *run);

/* Why the run cannot fit, and the flags with which it would; or NULL if it fits. */
const char *sn_run_refusal(sn_ctx *cx, const sn_run *run, sn_status *status);

/* advice.c: makes the trainer name the flags to go on with, if it diverges. */

void sn_advise_in_flags(const sn_run *run, sn_trainer *trainer);

/* callbacks.c, baseline.c and show.c */

void sn_add_run_callbacks(sn_ctx *cx, sn_run *run, sn_trainer *trainer);

/* Scores the model that a run starts from, and says so if the run never beats it. */
sn_callback *sn_baseline_new(sn_ctx *cx, sn_run *run);

/* The names of --show, ending with NULL; NULL without it. */
const char *const *sn_shown_metrics(sn_ctx *cx, const sn_run_opts *opts);

/* Announces the names of --show that the run does not log. */
sn_callback *sn_show_check_new(sn_ctx *cx, sn_run *run);

/* One line beside the progress bar, if the run shows one. */
void sn_run_say(sn_ctx *cx, const sn_run *run, const char *line);

#endif
