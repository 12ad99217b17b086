/* The trainer, and the interface of its callbacks. A step is one update of the weights. Its samples
 * and its random numbers depend on the context's seed and the step's number alone. */
#ifndef SENNIT_TRAINER_H
#define SENNIT_TRAINER_H

#include <sennit/data.h>
#include <sennit/optim.h>

SN_BEGIN_DECLS

typedef struct sn_evaluate_opts {
    sn_loss_fn *loss; /* default: the model's own */
    void *loss_state;
    int64_t batch;   /* default 8 */
    int64_t samples; /* if there are more, an evenly spaced subset of this size is scored */

    /* Called after each batch or streamed segment, with the fraction that is done. To cancel the
     * scoring, it calls sn_fail() with SN_ERR_INTERRUPTED. */
    void (*on_progress)(sn_ctx *cx, void *state, double done);
    void *progress_state;
} sn_evaluate_opts;

/* Scores data without gradients or dropout. The result has the mean "loss", the loss's other means,
 * and their total "weight". A language model on records adds "exact_match", the share of them in
 * which every scored token is the likeliest, and their count, "scored_records". If nothing was
 * scored, the means are NaN. */
SN_API sn_dict *sn_evaluate_sized(sn_ctx *cx, sn_module *model, sn_data *data,
                                  const sn_evaluate_opts *opts, size_t size);
static inline sn_dict *sn_evaluate(sn_ctx *cx, sn_module *model, sn_data *data,
                                   const sn_evaluate_opts *opts)
{
    return sn_evaluate_sized(cx, model, data, opts, sizeof *opts);
}

typedef struct sn_trainer sn_trainer;

/* The trainer keeps the objects that it is given, which must be of its context, and copies the
 * strings. */
typedef struct sn_trainer_opts {
    sn_module *model; /* required, as are the next three */
    sn_optim *optim;
    sn_data *data;
    int64_t steps; /* the length of the schedule */

    int64_t batch; /* samples in a step, over all ranks; default 8. An epoch's last step may have
                      fewer */
    int64_t accumulate;    /* micro-batches that a step is cut into; default 1 */
    sn_schedule *schedule; /* see sn_schedule_factor() for the default */
    double clip;           /* the most that the gradients' joint norm may be; default: no limit */
    double loss_scale; /* multiplies the backward pass, and is divided out after it; default 1 */
    sn_loss_fn *loss;  /* default: the model's own */
    void *loss_state;

    sn_data *val;        /* the evaluator "val" */
    int64_t val_samples; /* see sn_evaluate_opts.samples; it applies to every evaluator */

    int64_t log_every;  /* steps between SN_EVENT_LOG; default 1 */
    int64_t stop_after; /* stop at this step of the schedule */

    /* A checkpoint to continue from; or a run's folder, which need not exist, to continue from its
     * last.ckpt if it has one. A path that does not exist is a folder unless it contains ".ckpt".
     */
    const char *resume;
    sn_dict *notes; /* saved in checkpoints, under "notes." */

    bool ordered; /* do not shuffle */
} sn_trainer_opts;

SN_API sn_trainer *sn_trainer_new_sized(sn_ctx *cx, const sn_trainer_opts *opts, size_t size);
static inline sn_trainer *sn_trainer_new(sn_ctx *cx, const sn_trainer_opts *opts)
{
    return sn_trainer_new_sized(cx, opts, sizeof *opts);
}

typedef enum sn_precision {
    SN_PRECISION_DEFAULT, /* float32 */
    SN_PRECISION_F32,
    SN_PRECISION_BF16,
} sn_precision;

/* What linear layers, heads and sn_matmul() multiply in, during the steps' forward and backward
 * passes. Their sums, the weights, the optimizer and validation stay float32. */
SN_API sn_status sn_trainer_set_precision(sn_ctx *cx, sn_trainer *trainer, sn_precision precision);

/* Adds data that each validation scores, and logs as "<name>/loss" and so on. A validation happens
 * when the schedule ends, and when a callback asks for one. */
SN_API sn_status sn_trainer_add_evaluator(sn_ctx *cx, sn_trainer *trainer, const char *name,
                                          sn_data *data);

/* Trains until the schedule ends or a stop is asked for; after a stop, it may be called again. A
 * loss or gradient that is not finite is SN_ERR_NUMERIC, raised before the weights change, and so
 * is such a validation loss. Then the last.ckpt of each claimed folder goes back to a sound state,
 * which the message names; see docs/checkpoints.md. To prove the state that it saves last, a fit
 * may call the loss on a few training samples, as sn_evaluate() does.
 *
 * It is SN_ERR_STATE if the optimizer holds nothing that trains in the model, or not all that
 * trains in the module that it was made for. That may be a child of the model, which gives a
 * notice. */
SN_API sn_status sn_trainer_fit(sn_ctx *cx, sn_trainer *trainer);

/* Writes all that a run resumes from, unless a weight or moment is not finite, or the data's file
 * has been overwritten. A callback uses sn_trainer_request_save() instead. */
SN_API sn_status sn_trainer_save(sn_ctx *cx, sn_trainer *trainer, const char *path);

/* sn_checkpoint_read() of a checkpoint to resume from. If it is damaged, the error also names the
 * newest sound one in its folder. */
SN_API sn_dict *sn_trainer_read_checkpoint(sn_ctx *cx, const char *path);

/* Callbacks */

/* In the order in which they come. A callback ignores the types that it does not know. */
typedef enum sn_event_type {
    SN_EVENT_FIT_BEGIN, /* after any resume */
    SN_EVENT_EPOCH_BEGIN,
    SN_EVENT_STEP_BEGIN, /* the step's number is that of the step to come, from 1 */
    SN_EVENT_GRADIENTS,  /* they are those of the mean loss, and not yet clipped */
    SN_EVENT_STEP_END,   /* the weights have changed; the results are named "train" */
    SN_EVENT_EPOCH_END,
    SN_EVENT_EVALUATION, /* one evaluator's results */
    SN_EVENT_LOG,        /* the step's metrics are complete and due to be recorded */
    SN_EVENT_CHECKPOINT, /* every step: the last chance to ask for a save; a stop is now known */
    SN_EVENT_SAVED,      /* the files that were asked for are durable */
    SN_EVENT_FIT_END,    /* not after an error */

    /* Between the segments of a streamed step or validation. The results are named "train" or after
     * the evaluator, and hold the share that is "done". Leave the weights and gradients alone. */
    SN_EVENT_WORKING,
} sn_event_type;

/* The library fills it, and later versions may add to it; so make none yourself. */
typedef struct sn_event {
    sn_event_type type;
    const char *name;       /* of the results, if there are any */
    const sn_dict *results; /* "loss" and the loss's other means */
} sn_event;

typedef struct sn_callback sn_callback;

/* All but `name` are optional. The functions get a scope of their own and report a failure with
 * sn_fail(), which ends the run. Their random draws change nothing in it. */
typedef struct sn_callback_class {
    const char *name; /* under which its state is saved; must outlive the callback */
    void (*event)(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event);
    void (*save)(sn_ctx *cx, void *state, sn_dict *saved);
    void (*load)(sn_ctx *cx, void *state, const sn_dict *saved); /* unless it saved nothing */
    void (*destroy)(void *state); /* also called if sn_callback_new() fails */

    /* It runs on rank 0 alone, as one that writes or prints must. The others run on every rank, and
     * may use the model. A request from any rank counts. */
    bool lead_only;
} sn_callback_class;

SN_API sn_callback *sn_callback_new_sized(sn_ctx *cx, const sn_callback_class *type, size_t size,
                                          void *state);
static inline sn_callback *sn_callback_new(sn_ctx *cx, const sn_callback_class *type, void *state)
{
    return sn_callback_new_sized(cx, type, sizeof *type, state);
}

/* Callbacks hear each event in the order in which they were added. */
SN_API sn_status sn_trainer_add(sn_ctx *cx, sn_trainer *trainer, sn_callback *callback);

/* Looking at a run. These cannot fail. Pointers are borrowed: the metrics and the norms until the
 * next step, and the rest for as long as the trainer lives. */

typedef enum sn_progress {
    SN_PROGRESS_STEP,
    SN_PROGRESS_STEPS,
    SN_PROGRESS_EPOCH, /* that of the step, from 0 */
    SN_PROGRESS_STEPS_PER_EPOCH,
    SN_PROGRESS_BATCH,
    SN_PROGRESS_VAL_SAMPLES, /* that one validation scores, over all evaluators */
    SN_PROGRESS_LOGGING,     /* 1 if this step is known to be logged */
    SN_PROGRESS_VALIDATED,   /* 1 if this step has been validated */
    SN_PROGRESS_STOPPING,    /* 1 from SN_EVENT_CHECKPOINT on, if this step is the last for now */

    /* The most that a step has held beyond the weights, their gradients and the optimizer. */
    SN_PROGRESS_PEAK_ACTIVATION_BYTES,
} sn_progress;

SN_API int64_t sn_trainer_progress(const sn_trainer *trainer, sn_progress what);
SN_API sn_module *sn_trainer_model(const sn_trainer *trainer);
SN_API sn_data *sn_trainer_data(const sn_trainer *trainer);
SN_API const sn_dict *sn_trainer_params(const sn_trainer *trainer);    /* see sn_module_params() */
SN_API const sn_dict *sn_trainer_metrics(const sn_trainer *trainer);   /* of this step */
SN_API const sn_dict *sn_trainer_latest(const sn_trainer *trainer);    /* each one's newest value */
SN_API const char *sn_trainer_resumed_from(const sn_trainer *trainer); /* a file, or NULL */

SN_API const sn_dict *sn_trainer_warnings(const sn_trainer *trainer); /* texts, by name */

/* sn_grad_norms() as the latest update found them, before clipping; borrowed. NULL at first. */
SN_API const sn_dict *sn_trainer_grad_norms(const sn_trainer *trainer);

/* Acting on a run. Outside a fit, asking for a save or a folder is SN_ERR_STATE. */

SN_API sn_status sn_trainer_log(sn_ctx *cx, sn_trainer *trainer, const char *name, double value);

/* Notes something that puts the whole run in doubt, under a short name. The progress bar prints it,
 * and shows its name from then on. */
SN_API sn_status sn_trainer_warn(sn_ctx *cx, sn_trainer *trainer, const char *name,
                                 const char *text);

typedef enum sn_request {
    SN_REQUEST_STOP = 1,
    SN_REQUEST_VALIDATION = 2,
    SN_REQUEST_LOG = 4,

    /* Like a stop, but it abandons a streamed step or validation at the next segment.
     * SN_EVENT_CHECKPOINT then comes again, for the last step that was completed. */
    SN_REQUEST_INTERRUPT = 8,
} sn_request;

/* Takes effect when the step ends. Safe in another thread and in a signal handler. */
SN_API void sn_trainer_request(sn_trainer *trainer, sn_request request);

/* Asks for a checkpoint once every callback has seen this step, or at once after
 * SN_EVENT_FIT_BEGIN. Several paths are written in the order given, and share one file if they can.
 */
SN_API sn_status sn_trainer_request_save(sn_ctx *cx, sn_trainer *trainer, const char *path);
SN_API bool sn_trainer_will_save(const sn_trainer *trainer, const char *path);

/* For a callback that will write in a folder: creates it, and locks it until the fit ends. Fails if
 * it belongs to another run: a live one, or one whose checkpoints this one did not resume from.
 * Claiming it again checks that it is still the folder that was locked: do so before making or
 * removing a file there. */
SN_API sn_status sn_trainer_claim(sn_ctx *cx, sn_trainer *trainer, const char *folder);

SN_END_DECLS
#endif
