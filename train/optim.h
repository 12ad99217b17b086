/* The inside of an optimizer, and the gradient norm. */
#ifndef SN_TRAIN_OPTIM_H
#define SN_TRAIN_OPTIM_H

#include <sennit/optim.h>

#include "nn/module.h"

struct sn_optim {
    sn_dict *params;
    sn_dict *state;      /* the settings, "steps", and each parameter's moments */
    int64_t *steps;      /* how often each parameter has been updated */
    sn_tensor **moments; /* two for each parameter, of which one or both may be NULL */
    double rate, decay, beta1, beta2, eps;
    bool nesterov;
    void (*kernel)(sn_ctx *cx, const sn_update_args *args);

    /* Muon's matrices, by name, or NULL. The kernel takes the others, at `other_rate`. */
    sn_dict *matrices;
    double momentum, other_rate;
};

/* The direction of each of Muon's matrices, by the parameter's index; NULL for the others. */
sn_tensor **sn_muon_directions(sn_ctx *cx, const sn_optim *optim, double grad_scale);
/* Moves a matrix along its direction, and updates its momentum. It cannot fail. */
void sn_muon_move(sn_ctx *cx, const sn_optim *optim, int64_t index, sn_tensor *direction,
                  double rate, double grad_scale);

/* sn_optim_step() with every gradient multiplied by `grad_scale` on the way. All ranks of
 * the group step, or none. */
void sn_optim_update(sn_ctx *cx, sn_optim *optim, double factor, double grad_scale, sn_group group);

/* Joins what sn_grad_norms() gave. One that is not finite is an error. */
double sn_joint_norm(sn_ctx *cx, const sn_dict *norms);
void sn_scale_grads(sn_ctx *cx, const sn_dict *params, double factor);

/* What brings a norm down to the limit. */
static inline double sn_clip_factor(double norm, double limit)
{
    return norm + 1e-6 > limit ? limit / (norm + 1e-6) : 1;
}

#endif
