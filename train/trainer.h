/* The inside of the trainer. trainer.c has the object, step.c one update, fit.c the loop with its
 * events, state.c checkpoints, and folders.c where they go. */
#ifndef SN_TRAIN_TRAINER_H
#define SN_TRAIN_TRAINER_H

#include "base/file.h"
#include "train/optim.h"
#include "train/score.h"

struct sn_callback {
    sn_callback_class type;
    void *state;
};

/* A growing list of named objects, with a reference to each name and object. */
typedef struct sn_list {
    struct {
        char *name;
        void *object;
    } * at;
    int64_t count, capacity;
} sn_list;

void sn_list_add(sn_ctx *cx, sn_list *list, const char *name, void *object);
bool sn_list_has(const sn_list *list, const char *name);
void sn_list_clear(sn_list *list);

struct sn_trainer {
    sn_trainer_opts opts; /* with the defaults filled in; `resume` is NULL once it has been tried */
    sn_dict *params;
    sn_list callbacks;  /* by the names under which they are saved */
    sn_list evaluators; /* of data */
    sn_list saves;      /* the paths that have been asked for */
    sn_list claims;     /* of locks, by their folders */
    sn_list folders;    /* that it has claimed in any fit */
    char *resumed_from;
    sn_dict *preloaded; /* see sn_trainer_preload(); NULL once the fit has begun */
    sn_file_stamp preloaded_stamp;

    int64_t step;
    sn_dict *metrics, *latest, *grad_norms;
    int64_t peak_activation_bytes;
    atomic_uint requests;
    bool fitting, validated, stopping;
    bool stepping; /* `step` counts one whose update is yet to be made */
};

#define SN_TIMING_METRIC "train/tokens_per_second"

void sn_emit(sn_ctx *cx, sn_trainer *t, sn_event_type type, const char *name,
             const sn_dict *results);

/* Logs each result as "<name>/<result>". */
void sn_log_results(sn_ctx *cx, sn_trainer *t, const char *name, const sn_dict *results);

/* Makes update number t->step, and returns its results. */
sn_dict *sn_take_step(sn_ctx *cx, sn_trainer *t);

void sn_reduce_grads(sn_ctx *cx, const sn_dict *params); /* sums them over the data ranks */

/* Checks that all ranks are about to run the same thing. */
void sn_agree_on_run(sn_ctx *cx, const sn_trainer *t);

static inline bool sn_runs_here(const sn_ctx *cx, const sn_callback *callback)
{
    return !callback->type.lead_only || sn_rank(cx, SN_GROUP_WORLD) == 0;
}

/* Checks that a checkpoint has this run's model and course. */
bool sn_is_same_run(sn_ctx *cx, const sn_trainer *t, const sn_dict *saved);
void sn_lock_run(sn_ctx *cx, sn_trainer *t, const char *folder); /* until the fit ends */

void sn_resume(sn_ctx *cx, sn_trainer *t);
void sn_write_saves(sn_ctx *cx, sn_trainer *t);

#endif
