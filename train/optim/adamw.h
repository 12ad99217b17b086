/* AdamW's update of one parameter, which Muon uses too. */
#ifndef SN_TRAIN_OPTIM_ADAMW_H
#define SN_TRAIN_OPTIM_ADAMW_H

#include "train/optim/optim.h"

typedef struct sn_adam_settings {
    double beta1;
    double beta2;
    double eps;
} sn_adam_settings;

/* Running means of a gradient and of its square. Both have the parameter's shape. */
typedef struct sn_adam_moments {
    sn_tensor *first_moment;
    sn_tensor *second_moment;
} sn_adam_moments;

sn_adam_moments sn_adam_moments_new(sn_ctx *cx, sn_optim *optim, int64_t index);

/* Gives each setting that is zero its default, and puts them all in the optimizer's state. */
void sn_adam_settle(sn_ctx *cx, sn_optim *optim, sn_adam_settings *settings);

/* Updates the parameter at `index` and its moments. It cannot fail. */
void sn_adamw_update(sn_ctx *cx, const sn_optim *optim, int64_t index, sn_adam_settings settings,
                     sn_adam_moments moments, double rate, double grad_scale);

#endif
