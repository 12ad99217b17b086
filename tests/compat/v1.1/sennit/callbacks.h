/* The callbacks that come with Sennit; docs/callbacks.md has their metrics and rules. Each is
 * written against trainer.h, keeps its state through a resume, and leaves the weights as they would
 * be without it. Intervals count steps. Strings are copied. */
#ifndef SENNIT_CALLBACKS_H
#define SENNIT_CALLBACKS_H

#include <sennit/trainer.h>

SN_BEGIN_DECLS

/* Causality */

typedef struct sn_causality_opts {
    /* The module gets noise [B, length, width]; or see `vocab` and `input`. With none of the three,
     * it is the "width" in its config, which Sennit's models take in place of their embedding, or
     * else its "vocab". Failing those, the monitor takes the "inputs" of the training data. */
    int64_t width;

    /* Default: 4 * window + 1, or 33 without a window, or the model's length if less; or that of
     * `input`. For a model with layers of your own, the monitor raises it to that of the training
     * data, up to 512. */
    int64_t length;

    uint64_t seed;
    int64_t every; /* for the monitor; default: at the end of each epoch and of the schedule */
    bool stop;     /* for the monitor: stop the run at a leak */
    bool matrix;   /* for the probe: also return "influence" */

    int64_t vocab; /* the module gets random ids below this, i32 [B, length] */

    /* The module gets this batch, f32 or i32 [B, T, ...], and its tokens in other orders. */
    sn_tensor *input;

    /* An output's change counts as rounding below this fraction of its channel's largest value.
     * Default 1e-4; SN_ZERO asks for equal values. */
    double tolerance;

    bool *stopped; /* for the monitor, with `stop`: set when it stops the run */
} sn_causality_opts;

/* Takes the gradient of each output position with respect to the input. Then, in evaluation and in
 * training mode, it changes later inputs and other rows, and compares the outputs. It returns:
 *   "causal"       1 if it found no leak, and "max_leak" is not NaN; else 0
 *   "max_leak"     the largest of "leaks", or NaN
 *   "leaks"        f64 [L]: for each output, its mean absolute gradient over the later inputs
 *   "change"       the first change that an output should not have made, or 0; see `tolerance`
 *   "length"       L
 *   "probed"       how many outputs were probed: beyond 512 a sample, whose others leak 0
 *   "influence"    f64 [L, L]: the mean absolute gradient of each output (row) for each input
 *   "caveat"       text, if it found no leak but could not look at everything
 * and if there is a leak:
 *   "leak_output", "leak_input"    the first pair of positions
 *   "leak_between_rows"            1 if the input is in another row of the batch
 *   "leak_in_training"             1 if it shows only in training mode
 *   "module"       the path of the innermost module that leaks; "" for the probed one itself
 *   "message"      all that in words
 *
 * It changes no gradient, mode or random state. */
SN_API sn_dict *sn_causality_probe_sized(sn_ctx *cx, sn_module *module,
                                         const sn_causality_opts *opts, size_t size);
static inline sn_dict *sn_causality_probe(sn_ctx *cx, sn_module *module,
                                          const sn_causality_opts *opts)
{
    return sn_causality_probe_sized(cx, module, opts, sizeof *opts);
}

/* The length at which the probe runs this module, if the options give none. */
SN_API int64_t sn_causality_default_length(sn_ctx *cx, sn_module *module);

#define SN_LEAK_WARNING "leak"

/* Logs the probe's result as "stats/causality_max", "stats/causality_change" and so on. The run's
 * first leak becomes its warning SN_LEAK_WARNING; see sn_trainer_warnings(). */
SN_API sn_callback *sn_causality_monitor_new_sized(sn_ctx *cx, const sn_causality_opts *opts,
                                                   size_t size);
static inline sn_callback *sn_causality_monitor_new(sn_ctx *cx, const sn_causality_opts *opts)
{
    return sn_causality_monitor_new_sized(cx, opts, sizeof *opts);
}

/* Watching */

typedef struct sn_fdiff_opts {
    bool train;   /* also of each step's results */
    bool no_eval; /* not of the evaluators' results */
} sn_fdiff_opts;

/* Logs each result less its previous value. */
SN_API sn_callback *sn_fdiff_new_sized(sn_ctx *cx, const sn_fdiff_opts *opts, size_t size);
static inline sn_callback *sn_fdiff_new(sn_ctx *cx, const sn_fdiff_opts *opts)
{
    return sn_fdiff_new_sized(cx, opts, sizeof *opts);
}

typedef struct sn_norm_tracker_opts {
    bool mean_square; /* in place of the L2 norm */
} sn_norm_tracker_opts;

/* Logs "grad_norm.<parameter>" and "grad_norm.total", before clipping, at the steps that are
 * logged. */
SN_API sn_callback *sn_norm_tracker_new_sized(sn_ctx *cx, const sn_norm_tracker_opts *opts,
                                              size_t size);
static inline sn_callback *sn_norm_tracker_new(sn_ctx *cx, const sn_norm_tracker_opts *opts)
{
    return sn_norm_tracker_new_sized(cx, opts, sizeof *opts);
}

typedef struct sn_progress_bar_opts {
    FILE *stream;               /* default: stderr */
    const char *const *metrics; /* to show, ending with NULL; default: the losses */
    double interval; /* seconds between updates; default 0.1, or 10 into a pipe or file */
} sn_progress_bar_opts;

SN_API sn_callback *sn_progress_bar_new_sized(sn_ctx *cx, const sn_progress_bar_opts *opts,
                                              size_t size);
static inline sn_callback *sn_progress_bar_new(sn_ctx *cx, const sn_progress_bar_opts *opts)
{
    return sn_progress_bar_new_sized(cx, opts, sizeof *opts);
}

/* Validating and stopping */

/* With 0, as often as keeps validation to about a tenth of the work, and at most 20 times. */
SN_API sn_callback *sn_validate_every_new(sn_ctx *cx, int64_t steps);

typedef struct sn_early_stopping_opts {
    const char *monitor; /* default "val/loss" */
    int64_t patience;    /* validations in a row without a gain; default 3 */
    double min_gain;     /* what counts as one */
    bool *stopped;       /* set when it stops the run */
    bool maximize;
} sn_early_stopping_opts;

SN_API sn_callback *sn_early_stopping_new_sized(sn_ctx *cx, const sn_early_stopping_opts *opts,
                                                size_t size);
static inline sn_callback *sn_early_stopping_new(sn_ctx *cx, const sn_early_stopping_opts *opts)
{
    return sn_early_stopping_new_sized(cx, opts, sizeof *opts);
}

/* Stops the run early enough that one more step and a save would still fit into `seconds` from now.
 */
SN_API sn_callback *sn_time_limit_new(sn_ctx *cx, double seconds);

/* Checkpoints. In the template of a name, "{val/loss:.2f}" becomes "val_loss=0.50". The fields are
 * epoch, step and the metrics. ".ckpt" is added unless the name ends with it or with ".ckpt.gz". */

#define SN_KEEP_ALL (-1)
#define SN_KEEP_NONE (-2)

typedef struct sn_model_checkpoint_opts {
    const char *dir;     /* required */
    const char *monitor; /* the metric to rank by; default: the latest are kept */
    const char *name;    /* default "{epoch}-{step}" */
    int64_t keep;        /* 0 means 1; best.ckpt and last.ckpt do not count */

    /* Set at most one. The default trigger is each validation. */
    int64_t every_steps, every_epochs;
    double every_seconds;

    double refresh_seconds; /* the oldest that last.ckpt may get; default 600 */
    FILE *verbose; /* where to tell of each file that it keeps, with its score, or removes */
    bool maximize;
    bool bare_values; /* "0.50" in names, without "val_loss=" */
    bool no_last;
} sn_model_checkpoint_opts;

/* Keeps last.ckpt, from which a run resumes, and a few more: with a monitor the best ones and
 * best.ckpt, and without one the latest. */
SN_API sn_callback *sn_model_checkpoint_new_sized(sn_ctx *cx, const sn_model_checkpoint_opts *opts,
                                                  size_t size);
static inline sn_callback *sn_model_checkpoint_new(sn_ctx *cx, const sn_model_checkpoint_opts *opts)
{
    return sn_model_checkpoint_new_sized(cx, opts, sizeof *opts);
}

typedef struct sn_step_checkpoint_opts {
    const char *dir;    /* required */
    int64_t every;      /* required */
    const char *prefix; /* of "<prefix>_epoch=E_step=S.ckpt"; default "N-Step-Checkpoint" */
    const char *name;   /* a template in place of that */
} sn_step_checkpoint_opts;

/* Saves every so many steps, and deletes nothing. */
SN_API sn_callback *sn_step_checkpoint_new_sized(sn_ctx *cx, const sn_step_checkpoint_opts *opts,
                                                 size_t size);
static inline sn_callback *sn_step_checkpoint_new(sn_ctx *cx, const sn_step_checkpoint_opts *opts)
{
    return sn_step_checkpoint_new_sized(cx, opts, sizeof *opts);
}

/* Loggers */

/* Only `log` is required. The functions report a failure with sn_fail(). */
typedef struct sn_logger_class {
    /* A fit begins after `step`: whatever was recorded for later steps will come again. */
    void (*open)(sn_ctx *cx, void *state, sn_trainer *trainer, int64_t step);
    void (*log)(sn_ctx *cx, void *state, int64_t step, const sn_dict *metrics);
    void (*sync)(sn_ctx *cx, void *state); /* a checkpoint is about to be written */
    void (*destroy)(void *state);          /* also called if sn_logger_new() fails */
} sn_logger_class;

SN_API sn_callback *sn_logger_new_sized(sn_ctx *cx, const sn_logger_class *type, size_t size,
                                        void *state);
static inline sn_callback *sn_logger_new(sn_ctx *cx, const sn_logger_class *type, void *state)
{
    return sn_logger_new_sized(cx, type, sizeof *type, state);
}

/* These write metrics.jsonl, metrics.csv and events.out.tfevents.* in a run's folder. */
SN_API sn_callback *sn_jsonl_logger_new(sn_ctx *cx, const char *dir);
SN_API sn_callback *sn_csv_logger_new(sn_ctx *cx, const char *dir);
SN_API sn_callback *sn_tensorboard_logger_new(sn_ctx *cx, const char *dir);

SN_END_DECLS
#endif
