/* The flags with which a run that has diverged goes on. */
#include "run/run.h"

/* Muon has a second rate, which a resume cannot change. */
static const char *rate_flags(sn_ctx *cx, const sn_run_opts *opts, double rate)
{
    if (opts->optimizer != SN_OPTIMIZER_MUON)
        return sn_format(cx, "--lr %g", rate);
    return sn_format(cx, "--lr %g --adamw-lr %g", rate, opts->adamw_lr * (rate / opts->lr));
}

static const char *scale_advice(sn_ctx *cx, const sn_run_opts *opts)
{
    double scale = sn_real_value(opts->loss_scale);
    if (scale == 0 || scale == 1)
        return NULL;
    return sn_format(cx, "--loss-scale %g may put the gradients beyond float32, so leave it out",
                     scale);
}

static const char *advise(sn_ctx *cx, const void *state, sn_way_on way)
{
    const sn_run *run = state;
    if (way.before_any_update)
        return scale_advice(cx, &run->opts);
    const char *afresh = rate_flags(cx, &run->opts, way.rate);
    if (!way.checkpoint)
        return sn_format(cx, "start afresh with %s%s", afresh,
                         run->opts.resume_from ? ", and without --resume-from" : "");
    if (!way.is_last)
        return sn_format(
            cx,
            "go on in another --out with --resume-from %s --lr %g, or start afresh there with %s",
            way.checkpoint, way.rate, afresh);
    return sn_format(cx, "go on with --resume --lr %g%s, or start afresh in another --out with %s",
                     way.rate, run->opts.resume_from ? " and without --resume-from" : "", afresh);
}

void sn_advise_in_flags(const sn_run *run, sn_trainer *trainer)
{
    sn_trainer_set_advice(trainer, advise, run);
}
