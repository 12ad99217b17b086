/* What all optimizers share: the parameters, the state that a checkpoint stores, and the order of
 * a step. Each kind of optimizer is a file with one sn_optim_class. */
#ifndef SN_TRAIN_OPTIM_OPTIM_H
#define SN_TRAIN_OPTIM_OPTIM_H

#include <sennit/optim.h>

#include "tensor/kernels.h"
#include "tensor/ranks.h"

/* What one step applies to every parameter. */
typedef struct sn_optim_step_args {
    double rate_factor; /* the schedule's */
    double grad_scale;  /* multiplies each gradient as it is read, which is how a step clips */
    void *prepared;     /* what the class's `prepare` returned */
} sn_optim_step_args;

typedef struct sn_optim_class {
    const char *name; /* in errors and in checkpoints */

    /* Optional. Does all the work of a step that can fail, and changes nothing. What it returns
     * lives in the current scope. */
    void *(*prepare)(sn_ctx *cx, const sn_optim *optim, double grad_scale);

    /* Updates the parameter at `index`, which has a gradient. It cannot fail. */
    void (*update)(sn_ctx *cx, const sn_optim *optim, int64_t index,
                   const sn_optim_step_args *step);
} sn_optim_class;

struct sn_optim {
    const sn_optim_class *type;
    void *self; /* the class's own settings and buffers */

    sn_module *module; /* that it was made for */
    sn_dict *params;   /* those that it trains, by path */
    sn_dict *state;    /* what a checkpoint stores: the settings, "steps" and the buffers */
    int64_t *steps;    /* [params]: how often each has been updated, the present step included */
    double rate;
    double weight_decay;
    bool told_of_left_out; /* the notice has been given */
};

/* For a class */

/* An optimizer of the model's tracked parameters. Its `self` is zeroed, and has `self_size` bytes
 * and then `size_per_param` for each parameter. A rate of zero means 0.001. */
sn_optim *sn_optim_new(sn_ctx *cx, const sn_optim_class *type, sn_module *model, double rate,
                       double weight_decay, size_t self_size, size_t size_per_param);

/* Zeros that are shaped and sharded like a parameter. The state keeps them, as "<key>.<path>". */
sn_tensor *sn_optim_buffer_new(sn_ctx *cx, sn_optim *optim, const char *key, int64_t index);

static inline sn_tensor *sn_optim_param(const sn_optim *optim, int64_t index)
{
    return sn_dict_tensor_at(optim->params, index);
}

/* The weight decay of a parameter, which is none for a bias or a gain. */
double sn_optim_decay_of(const sn_optim *optim, int64_t index);

/* For the trainer */

/* sn_optim_step() with every gradient multiplied by `grad_scale` on the way. All ranks of the group
 * step, or none. */
void sn_optim_update(sn_ctx *cx, sn_optim *optim, double rate_factor, double grad_scale,
                     sn_group group);

/* coverage.c. Both checks refuse an optimizer that would change nothing, and give a notice if it
 * leaves out a part that is not frozen. */

int64_t sn_count_tracked(const sn_dict *params);

/* Against the module that it was made for. */
void sn_check_optim_alone(sn_ctx *cx, sn_optim *optim);

/* Against a trainer's parameters, of which it is the only optimizer. So it may be that of a child,
 * but must hold all that trains in its own module. */
void sn_check_optim_of_model(sn_ctx *cx, sn_optim *optim, const sn_dict *params);

#endif
