/* The optimizer and the schedule that the flags ask for, and their defaults. */
#include "cli/train/train.h"

#include <math.h>

static void fill_in(sn_ctx *cx, args *a, const char *name, double value)
{
    if (!has_value(a, name))
        sn_dict_set_real(cx, a->values, name, value);
}

void choose_rates(sn_ctx *cx, args *a, sn_module *model)
{
    bool sgd = text_is(cx, a, "optimizer", "sgd"), muon = text_is(cx, a, "optimizer", "muon"),
         tuning = has_value(a, "init");
    double width = (double)setting_of(cx, model, "width");
    double adamw = has_value(a, "lora") ? 5e-4
                   : tuning             ? 1e-4
                                        : fmin(2e-3, round(4e-3 * 128 / width * 1e5) / 1e5);
    if (has_value(a, "adamw-lr") && !muon)
        misuse(cx, a, "--adamw-lr needs --optimizer muon");
    if (has_value(a, "momentum") && !muon && !sgd)
        misuse(cx, a, "--momentum needs --optimizer muon or sgd");

    fill_in(cx, a, "lr", sgd ? 0.1 : !muon ? adamw : tuning ? 5e-4 : 0.02);
    fill_in(cx, a, "weight-decay", sgd || muon ? 0 : 0.1);
    if (sgd || muon)
        fill_in(cx, a, "momentum", 0.9);
    if (muon)
        fill_in(cx, a, "adamw-lr",
                tuning ? adamw : fmin(0.02, round(0.02 * 128 / width * 1e5) / 1e5));
}

sn_optim *make_optimizer(sn_ctx *cx, const args *a, sn_module *model)
{
    double rate = real_of(cx, a, "lr"), decay = real_of(cx, a, "weight-decay"),
           momentum = real_of(cx, a, "momentum");
    if (text_is(cx, a, "optimizer", "sgd"))
        return sn_sgd_new(
            cx, model, &(sn_sgd_opts){.rate = rate, .weight_decay = decay, .momentum = momentum});
    if (text_is(cx, a, "optimizer", "muon"))
        return sn_muon_new(cx, model,
                           &(sn_muon_opts){rate, decay, sn_real_or(momentum, SN_ZERO),
                                           real_of(cx, a, "adamw-lr")});
    return sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = rate, .weight_decay = decay});
}

sn_schedule *make_schedule(sn_ctx *cx, const args *a)
{
    int decay = sn_name_index(SN_NAMES("trapezoid", "constant", "linear", "cosine"),
                              sn_ok(cx) ? text_of(cx, a, "schedule") : "");
    int64_t warmup = int_of(cx, a, "warmup");
    return sn_schedule_new(
        cx, &(sn_schedule_opts){.warmup_steps = warmup,
                                .warmup_share = has_value(a, "warmup") && !warmup ? SN_ZERO : 0,
                                .floor = decay == SN_DECAY_COSINE ? 0.1 : 0,
                                .decay = (sn_decay)decay});
}
