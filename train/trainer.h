/* The inside of the trainer, and what its files offer each other. */
#ifndef SN_TRAIN_TRAINER_H
#define SN_TRAIN_TRAINER_H

#include "base/file.h"
#include "train/list.h"
#include "train/optim/optim.h"
#include "train/score.h"

#define SN_TIMING_METRIC "train/tokens_per_second"

/* The parts of a run's checkpoint, beside the model's. */
#define SN_FINGERPRINT_PREFIX "course."
#define SN_OPTIM_PREFIX "optim."
#define SN_METRIC_PREFIX "metric."

struct sn_callback {
    sn_callback_class type;
    void *state;
};

struct sn_trainer {
    sn_trainer_opts opts; /* with the defaults filled in; `resume` is NULL once it has succeeded */
    sn_dict *params;
    sn_list callbacks;  /* by the names under which they are saved */
    sn_list evaluators; /* of data */

    sn_list saves;   /* the paths that have been asked for */
    sn_list locks;   /* that this fit holds, by their folders */
    sn_list claimed; /* the folders that have been found to be this run's, in any fit */
    char *resumed_from;
    sn_dict *preloaded; /* see sn_trainer_preload(); NULL once the fit has begun */
    sn_file_stamp preloaded_stamp;

    int64_t step;
    sn_dict *metrics; /* of this step */
    sn_dict *latest;  /* the newest value of every metric */
    sn_dict *grad_norms;
    int64_t peak_activation_bytes;
    atomic_uint requests; /* bits of sn_request */

    bool fitting;
    bool stepping;  /* `step` counts one whose update is yet to be made */
    bool validated; /* in this step */
    bool stopping;  /* this step is the last for now */
};

/* trainer.c */

/* Logs each result as "<name>/<result>". */
void sn_log_results(sn_ctx *cx, sn_trainer *t, const char *name, const sn_dict *results);

static inline bool sn_is_requested(const sn_trainer *t, sn_request request)
{
    return (atomic_load(&t->requests) & request) != 0;
}

static inline bool sn_is_lead_rank(const sn_ctx *cx)
{
    return sn_rank(cx, SN_GROUP_WORLD) == 0;
}

/* callback.c */

/* Tells every callback of an event. `name` and `results` may be NULL. */
void sn_emit(sn_ctx *cx, sn_trainer *t, sn_event_type type, const char *name,
             const sn_dict *results);

/* Put the callbacks' states into a checkpoint, and take them back. */
void sn_save_callbacks(sn_ctx *cx, const sn_trainer *t, sn_dict *checkpoint);
void sn_load_callbacks(sn_ctx *cx, const sn_trainer *t, const sn_dict *checkpoint);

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
void sn_lock_run(sn_ctx *cx, sn_trainer *t, const char *folder);

/* save.c */

/* Writes the checkpoints that callbacks have asked for, if any. Every rank calls it. */
void sn_write_saves(sn_ctx *cx, sn_trainer *t);

/* resume.c */

/* Continues from the checkpoint that the `resume` option stands for, if there is one. */
void sn_resume(sn_ctx *cx, sn_trainer *t);

#endif
