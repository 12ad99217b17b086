/* The pieces of gradient clipping, which the trainer uses one by one. */
#ifndef SN_TRAIN_CLIP_H
#define SN_TRAIN_CLIP_H

#include <sennit/optim.h>

/* Joins what sn_grad_norms() gave. One that is not finite is an error. */
double sn_joint_norm(sn_ctx *cx, const sn_dict *norms);

/* What brings a norm down to the limit; 1 if it is within that already. */
double sn_clip_factor(double norm, double limit);

void sn_scale_grads(sn_ctx *cx, const sn_dict *params, double factor);

#endif
