/* Optimizers, clipping and learning-rate schedules. */
#ifndef SENNIT_OPTIM_H
#define SENNIT_OPTIM_H

#include <sennit/module.h>

SN_BEGIN_DECLS

/* An optimizer takes the parameters of a module that are tracked when it is made, so make it
 * after adding, merging, freezing or thawing anything. It must be of the module's context. Weight
 * decay applies to parameters with two axes or more, and so to no bias or gain. */
typedef struct sn_optim sn_optim;

typedef struct sn_adamw_opts {
    double rate;         /* default 0.001 */
    double weight_decay; /* decoupled; default: none */
    double beta1, beta2; /* default 0.9 and 0.99; see SN_ZERO */
    double eps;          /* default 1e-8 */
} sn_adamw_opts;

SN_API sn_optim *sn_adamw_new_sized(sn_ctx *cx, sn_module *model, const sn_adamw_opts *opts,
                                    size_t size);
static inline sn_optim *sn_adamw_new(sn_ctx *cx, sn_module *model, const sn_adamw_opts *opts)
{
    return sn_adamw_new_sized(cx, model, opts, sizeof *opts);
}

typedef struct sn_sgd_opts {
    double rate;         /* default 0.001 */
    double weight_decay; /* added to the gradient; default: none */
    double momentum;     /* default: none */
    bool nesterov;       /* needs momentum */
} sn_sgd_opts;

SN_API sn_optim *sn_sgd_new_sized(sn_ctx *cx, sn_module *model, const sn_sgd_opts *opts,
                                  size_t size);
static inline sn_optim *sn_sgd_new(sn_ctx *cx, sn_module *model, const sn_sgd_opts *opts)
{
    return sn_sgd_new_sized(cx, model, opts, sizeof *opts);
}

typedef struct sn_muon_opts {
    double rate;         /* for the matrices; default 0.02 */
    double weight_decay; /* decoupled; default: none */
    double momentum;     /* Nesterov's; default 0.9; see SN_ZERO */
    double adamw_rate;   /* for the other parameters; default 0.01 */
} sn_muon_opts;

/* Muon: each matrix of a linear layer, a GRU or an LSTM moves along its momentum, orthogonalised as
 * a whole even if it is split over ranks, times sqrt(max(1, rows / columns)). Other parameters get
 * AdamW. */
SN_API sn_optim *sn_muon_new_sized(sn_ctx *cx, sn_module *model, const sn_muon_opts *opts,
                                   size_t size);
static inline sn_optim *sn_muon_new(sn_ctx *cx, sn_module *model, const sn_muon_opts *opts)
{
    return sn_muon_new_sized(cx, model, opts, sizeof *opts);
}

/* Updates each parameter that has a gradient, at `factor` times the rate, and clears the gradient.
 * Under an error it changes nothing. It is SN_ERR_STATE if the optimizer has none of the module's
 * trainable parameters, and there is one notice if it has only some. */
SN_API sn_status sn_optim_step(sn_ctx *cx, sn_optim *optim, double factor);

/* Its settings and moments, for a checkpoint. The tensors are the optimizer's own, not copies. */
SN_API sn_dict *sn_optim_state(sn_ctx *cx, sn_optim *optim);

/* Takes such a state back. The optimizer keeps its own `rate`; if any other setting or a shape
 * differs, it is SN_ERR_STATE and nothing changes. */
SN_API sn_status sn_optim_restore(sn_ctx *cx, sn_optim *optim, const sn_dict *state);

/* Scales all gradients down so that their joint L2 norm is at most `limit`, which may be infinite.
 * Returns the norm before. If that is not finite it is an error that names the parameter. */
SN_API double sn_clip_grad_norm(sn_ctx *cx, sn_module *model, double limit);

/* The L2 norm of each gradient, over all ranks, by name. A parameter without one is left out. */
SN_API sn_dict *sn_grad_norms(sn_ctx *cx, const sn_dict *params);

typedef struct sn_schedule sn_schedule;

typedef enum sn_decay {
    SN_DECAY_DEFAULT, /* linear, over the last 60% unless decay_share says otherwise */
    SN_DECAY_NONE,
    SN_DECAY_LINEAR,
    SN_DECAY_COSINE,
} sn_decay;

/* The factor of the rate rises linearly to 1, stays there, and decays to `floor`. */
typedef struct sn_schedule_opts {
    int64_t warmup_steps;
    double warmup_share; /* in place of that, a share of the steps; default 0.05; see SN_ZERO */
    double decay_share;  /* of the steps, at their end; default: all that follow the warm-up */
    double floor;

    /* In place of all that: the factor of a step, which counts from 0. */
    double (*custom)(void *state, int64_t step, int64_t steps);
    void *state;

    sn_decay decay;
} sn_schedule_opts;

SN_API sn_schedule *sn_schedule_new_sized(sn_ctx *cx, const sn_schedule_opts *opts, size_t size);
static inline sn_schedule *sn_schedule_new(sn_ctx *cx, const sn_schedule_opts *opts)
{
    return sn_schedule_new_sized(cx, opts, sizeof *opts);
}

/* The factor of a step, which counts from 0. A NULL schedule has the default options. */
SN_API double sn_schedule_factor(const sn_schedule *schedule, int64_t step, int64_t steps);

SN_END_DECLS
#endif
