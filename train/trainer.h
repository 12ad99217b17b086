/* The inside of the trainer, and what its files offer each other. */
#ifndef SN_TRAIN_TRAINER_H
#define SN_TRAIN_TRAINER_H

#include "base/file.h"
#include "train/divergence.h"
#include "train/list.h"
#include "train/optim/optim.h"
#include "train/owner.h"
#include "train/score.h"

#define SN_TIMING_METRIC "train/tokens_per_second"

/* The parts of a run's checkpoint, beside the model's. */
#define SN_FINGERPRINT_PREFIX "course."
#define SN_OPTIM_PREFIX "optim."
#define SN_METRIC_PREFIX "metric."

#define SN_FIRST_LOSS_KEY "trainer.first_loss"

#define SN_NO_STEP (-1)

/* What is known of a state of the run. */
typedef enum sn_proof {
    SN_UNPROVED,
    SN_RUNS,    /* its loss is finite */
    SN_HEALTHY, /* and not far above the run's first */
} sn_proof;

/* The proof of the state that a fit ends with. */
typedef struct sn_final_proof {
    bool taken;
    sn_proof proof;
    double loss;
} sn_final_proof;

/* A folder that the run has locked, in this fit or an earlier one. Only the lead rank has any. */
typedef struct sn_run_folder {
    char *path;
    sn_file *lock; /* NULL between fits */
    bool owned;    /* it has been found to be this run's */

    /* Its last.ckpt. */
    int64_t last_step; /* SN_NO_STEP unless the run wrote it, or resumed from it */
    sn_proof last_proof;
    sn_file_stamp last_stamp; /* when the lock was let go */

    bool sound_is_poor; /* its sound.ckpt is known to run, and not to be healthy */
} sn_run_folder;

struct sn_callback {
    sn_callback_class type;
    void *state;
};

struct sn_trainer {
    sn_trainer_opts opts;
    sn_precision
        precision; /* with the defaults filled in; `resume` is NULL once it has succeeded */
    sn_dict *params;
    sn_list callbacks;  /* by the names under which they are saved */
    sn_list evaluators; /* of data */

    sn_list saves;   /* the paths that have been asked for */
    sn_list folders; /* of sn_run_folder */
    char *resumed_from;
    sn_file_stamp resumed_stamp;
    int64_t resumed_step;
    sn_dict *preloaded; /* see sn_trainer_preload(); NULL once the fit has begun */
    sn_file_stamp preloaded_stamp;

    /* The file of the model's held weights, once it has been named */
    char *base_name;
    int64_t base_count; /* of those weights */
    sn_file_stamp base_stamp;

    int64_t step;
    int64_t first_step; /* at which this fit began */
    sn_dict *metrics;   /* of this step */
    sn_dict *latest;    /* the newest value of every metric */
    sn_dict *step_zero; /* metrics that wait for the loggers to open, or NULL */
    sn_dict *grad_norms;
    sn_dict *warnings;
    int64_t peak_activation_bytes;
    int64_t tracked_count; /* of `params`, when the optimizer was last checked */
    atomic_uint requests;  /* bits of sn_request */

    /* Each loss is NaN if nothing has been scored for it. */
    double first_loss; /* of the run */
    double step_loss;
    double val_loss; /* the lowest of this step's validation */
    sn_final_proof final;
    sn_advice_fn *advice; /* or NULL */
    const void *advice_state;

    bool fitting;
    bool stepping; /* a step has begun and is counted in `step`, but its update has not been made */
    bool validated; /* in this step */
    bool stopping;  /* this step is the last for now */
};

/* trainer.c */

/* Logs each result as "<name>/<result>". */
void sn_log_results(sn_ctx *cx, sn_trainer *t, const char *name, const sn_dict *results);

/* Checks that there is a trainer, and that it is this context's. */
bool sn_check_trainer(sn_ctx *cx, const char *what, const sn_trainer *trainer);

/* Takes in what has changed in the model, and checks that the optimizer holds what trains. */
void sn_check_optimizer(sn_ctx *cx, sn_trainer *t);

sn_evaluate_opts sn_evaluation_of(const sn_trainer *t); /* how it validates */

static inline bool sn_is_requested(const sn_trainer *t, sn_request request)
{
    return (atomic_load(&t->requests) & request) != 0;
}

static inline bool sn_is_lead_rank(const sn_ctx *cx)
{
    return sn_rank(cx, SN_GROUP_WORLD) == 0;
}

/* fit.c */

/* During SN_EVENT_FIT_BEGIN at step 0: has a result of sn_evaluate() logged as that step's
 * "<name>/<result>", once every callback has begun. That is one SN_EVENT_LOG and no validation, so
 * nothing is ranked by it, and it is not among the latest metrics. Every rank calls it. */
void sn_log_step_zero(sn_ctx *cx, sn_trainer *t, const char *name, const sn_dict *scores);

/* callback.c */

/* Tells every callback of an event. `name` and `results` may be NULL. */
void sn_emit(sn_ctx *cx, sn_trainer *t, sn_event_type type, const char *name,
             const sn_dict *results);

/* Put the callbacks' states into a checkpoint, and take them back. */
void sn_save_callbacks(sn_ctx *cx, const sn_trainer *t, sn_dict *checkpoint);
void sn_load_callbacks(sn_ctx *cx, const sn_trainer *t, const sn_dict *checkpoint);

/* watch.c */

/* While it lasts, a streamed pass emits SN_EVENT_WORKING under that name, unless the name is NULL,
 * and ends with SN_ERR_INTERRUPTED if that is requested. */
typedef struct sn_watch {
    sn_trainer *trainer;
    const char *name;
    sn_pulse_listener outer;
} sn_watch;

void sn_begin_watch(sn_ctx *cx, sn_watch *watch, sn_trainer *t, const char *name);
void sn_end_watch(sn_ctx *cx, const sn_watch *watch);

/* Raises SN_ERR_INTERRUPTED if that is requested. */
void sn_heed_interrupt(sn_ctx *cx, const sn_trainer *t);

/* If the ranks' error is SN_ERR_INTERRUPTED, clears it, and has all of them stop. Every rank calls
 * it. */
bool sn_take_interrupt(sn_ctx *cx, sn_trainer *t);

/* step.c */

/* Makes update number t->step, and returns its results. */
sn_dict *sn_take_step(sn_ctx *cx, sn_trainer *t);

/* reduce.c */

/* Sums the gradients over the data ranks. */
void sn_reduce_grads(sn_ctx *cx, const sn_dict *params);

/* fingerprint.c */

/* What decides the samples and random numbers of each step, and so must not change in a resume. */
sn_dict *sn_run_fingerprint(sn_ctx *cx, const sn_trainer *t);

/* Checks that a checkpoint has this run's model and fingerprint. */
bool sn_check_same_run(sn_ctx *cx, const sn_trainer *t, const sn_dict *checkpoint);

/* Checks that all ranks are about to run the same thing. */
void sn_agree_on_run(sn_ctx *cx, const sn_trainer *t);

/* folders.c */

/* Creates a folder, and locks it until the fit ends. */
void sn_lock_run(sn_ctx *cx, sn_trainer *t, const char *path);

void sn_unlock_folders(sn_trainer *t);

sn_run_folder *sn_find_folder(const sn_trainer *t, const char *path); /* or NULL */

static inline bool sn_is_claimed(const sn_run_folder *folder)
{
    return folder->lock && folder->owned;
}

/* Checks that the folder at that path is still the one that was locked. */
bool sn_check_lock(sn_ctx *cx, const sn_run_folder *folder);

/* sn_check_lock() of each locked folder that a file lies in. */
void sn_check_locks_around(sn_ctx *cx, const sn_trainer *t, const char *path);

/* proof.c. Every rank makes these calls. */

/* Takes the step that has just been made as the proof of the state before it. */
void sn_prove_by_step(sn_ctx *cx, sn_trainer *t);

/* Sets t->final, once in a fit. A loss that is not finite is an error. */
void sn_prove_final_state(sn_ctx *cx, sn_trainer *t);

/* Checks the weights and the optimizer's moments. */
void sn_check_state_is_finite(sn_ctx *cx, const sn_trainer *t);

/* The loss in a result of sn_evaluate(), which must be finite; or NaN if nothing was scored. */
double sn_checked_loss(sn_ctx *cx, const sn_dict *scores, const char *metric);

/* sound.c */

/* Notes a proof for each last.ckpt of that step. Beside a healthy one, sound.ckpt goes. */
void sn_record_proof(sn_ctx *cx, sn_trainer *t, int64_t step, sn_proof proof);

bool sn_holds_present_state(const sn_trainer *t); /* in a last.ckpt */

/* These go around the writing of any checkpoint, and act if it is a claimed folder's last.ckpt. */
void sn_before_replacing(sn_ctx *cx, const sn_trainer *t, const char *path);
void sn_after_replacing(sn_ctx *cx, const sn_trainer *t, const char *path);

/* After a divergence: leaves a last.ckpt that can be resumed, or none. `state_fails` says that the
 * run's present state is known not to run. */
void sn_go_back(sn_ctx *cx, const sn_trainer *t, sn_run_folder *folder, bool state_fails);

/* divergence.c */

/* If any rank holds SN_ERR_NUMERIC, from that step, goes back in every folder and makes the error
 * say how to go on. Every rank calls it. */
void sn_handle_divergence(sn_ctx *cx, sn_trainer *t, int64_t step, bool state_fails);

/* Says so if the fit ends with a loss that is finite, but not healthy. */
void sn_notice_divergence(sn_ctx *cx, const sn_trainer *t);

/* rescue.c */

typedef struct sn_found {
    const char *path; /* NULL if there is none */
    int64_t step;
    bool is_poor; /* it is known not to be healthy */
} sn_found;

bool sn_is_checkpoint_name(const char *name);       /* of one that a run might go on from */
int64_t sn_peek_step(sn_ctx *cx, const char *path); /* SN_NO_STEP if the file does not tell */

/* The newest undamaged checkpoint in a folder from before a step; of this run, unless `t` is NULL.
 */
sn_found sn_newest_checkpoint(sn_ctx *cx, const char *folder, const sn_trainer *t, int64_t before);

/* base.c */

/* Stores a checkpoint's held weights beside each of the paths, unless they are there, and returns
 * the rest of it. Every rank takes part. */
sn_dict *sn_store_base_apart(sn_ctx *cx, sn_trainer *t, sn_dict *checkpoint, const sn_list *paths);

/* save.c */

/* Writes the checkpoints that callbacks have asked for, if any. Every rank calls it. */
void sn_write_saves(sn_ctx *cx, sn_trainer *t);

/* resume.c */

/* Continues from the checkpoint that the `resume` option stands for, if there is one. */
void sn_resume(sn_ctx *cx, sn_trainer *t);

#endif
