/* The default recipe, and the optimizer and the schedule that a run's options ask for. */
#include "run/run.h"

#include <math.h>

#define REFERENCE_WIDTH 128 /* the default rates fall in inverse proportion to the width */

void sn_fill_run_defaults(sn_ctx *cx, sn_run_opts *opts)
{
    opts->batch = sn_int_or(opts->batch, 16);
    opts->seed = sn_int_or(opts->seed, sn_int_option((int64_t)cx->seed));
    opts->clip = sn_real_or(opts->clip, 1);
    opts->val_fraction = sn_real_or(opts->val_fraction, 0.1);
    opts->val_tokens =
        sn_int_or(opts->val_tokens, opts->task == SN_TASK_CLASSIFY ? 1 << 24 : 1 << 17);
    opts->keep = sn_int_or(opts->keep, 1);
    opts->log_every = sn_int_or(opts->log_every, 10);
    if (opts->optimizer == SN_OPTIMIZER_DEFAULT)
        opts->optimizer = SN_OPTIMIZER_ADAMW;
    if (opts->schedule == SN_SCHEDULE_DEFAULT)
        opts->schedule = SN_SCHEDULE_TRAPEZOID;
}

/* To five decimals, so that the rate is short to read and to type. */
static double rate_for_width(double at_reference, double highest, int64_t width)
{
    double rate = at_reference * REFERENCE_WIDTH / (double)width;
    return fmin(highest, round(rate * 1e5) / 1e5);
}

static double default_adamw_rate(const sn_run_opts *opts, int64_t width)
{
    if (opts->lora != 0)
        return 5e-4;
    bool classifies = opts->task == SN_TASK_CLASSIFY;
    if (opts->init)
        return classifies ? rate_for_width(3e-4, 1e-4, width) : 1e-4;
    return classifies ? rate_for_width(1e-3, 1e-3, width) : rate_for_width(4e-3, 2e-3, width);
}

static void fill_adamw(sn_run_opts *opts, int64_t width)
{
    opts->lr = sn_real_or(opts->lr, default_adamw_rate(opts, width));
    opts->weight_decay = sn_real_or(opts->weight_decay, 0.1);
}

static void fill_muon(sn_run_opts *opts, int64_t width)
{
    double adamw_rate =
        opts->init ? default_adamw_rate(opts, width) : rate_for_width(0.02, 0.02, width);
    opts->lr = sn_real_or(opts->lr, opts->init ? 5e-4 : 0.02);
    opts->adamw_lr = sn_real_or(opts->adamw_lr, adamw_rate);
    opts->weight_decay = sn_real_or(opts->weight_decay, SN_ZERO);
    opts->momentum = sn_real_or(opts->momentum, 0.9);
}

static void fill_sgd(sn_run_opts *opts)
{
    opts->lr = sn_real_or(opts->lr, 0.1);
    opts->weight_decay = sn_real_or(opts->weight_decay, SN_ZERO);
    opts->momentum = sn_real_or(opts->momentum, 0.9);
}

void sn_fill_run_rates(sn_ctx *cx, sn_run_opts *opts, int64_t width)
{
    if (opts->adamw_lr != 0 && opts->optimizer != SN_OPTIMIZER_MUON)
        sn_fail(cx, SN_ERR_ARGUMENT, "--adamw-lr needs --optimizer muon");
    if (opts->momentum != 0 && opts->optimizer == SN_OPTIMIZER_ADAMW)
        sn_fail(cx, SN_ERR_ARGUMENT, "--momentum needs --optimizer muon or sgd");

    if (opts->optimizer == SN_OPTIMIZER_MUON)
        fill_muon(opts, width);
    else if (opts->optimizer == SN_OPTIMIZER_SGD)
        fill_sgd(opts);
    else
        fill_adamw(opts, width);
}

sn_optim *sn_run_optimizer_new(sn_ctx *cx, const sn_run_opts *opts, sn_module *model)
{
    double decay = sn_real_value(opts->weight_decay);
    if (opts->optimizer == SN_OPTIMIZER_MUON) {
        sn_muon_opts muon = {.rate = opts->lr,
                             .weight_decay = decay,
                             .momentum = opts->momentum,
                             .adamw_rate = opts->adamw_lr};
        return sn_muon_new(cx, model, &muon);
    }
    if (opts->optimizer == SN_OPTIMIZER_SGD) {
        sn_sgd_opts sgd = {
            .rate = opts->lr, .weight_decay = decay, .momentum = sn_real_value(opts->momentum)};
        return sn_sgd_new(cx, model, &sgd);
    }
    return sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = opts->lr, .weight_decay = decay});
}

sn_schedule *sn_run_schedule_new(sn_ctx *cx, const sn_run_opts *opts)
{
    static const sn_schedule_opts shapes[] = {
        [SN_SCHEDULE_TRAPEZOID] = {.decay = SN_DECAY_DEFAULT},
        [SN_SCHEDULE_COSINE] = {.decay = SN_DECAY_COSINE, .floor = 0.1},
        [SN_SCHEDULE_LINEAR] = {.decay = SN_DECAY_LINEAR},
        [SN_SCHEDULE_CONSTANT] = {.decay = SN_DECAY_NONE},
    };
    sn_schedule_opts schedule = shapes[opts->schedule];
    if (opts->warmup == SN_NONE)
        schedule.warmup_share = SN_ZERO;
    else
        schedule.warmup_steps = opts->warmup;
    return sn_schedule_new(cx, &schedule);
}
