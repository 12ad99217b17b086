#include <sennit/optim.h>

#include "base/common.h"

#include <math.h>

struct sn_schedule {
    sn_schedule_opts opts;
};

static bool check_share(sn_ctx *cx, const char *name, double share)
{
    return SN_CHECK(cx, share >= 0 && share <= 1, SN_ERR_ARGUMENT,
                    "schedule: %s is %g, but must be between 0 and 1", name, share);
}

sn_schedule *sn_schedule_new_sized(sn_ctx *cx, const sn_schedule_opts *opts, size_t size)
{
    const char *what = "schedule";
    sn_schedule_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) ||
        !sn_check_range(cx, what, "warmup_steps", o.warmup_steps, 0, INT64_MAX) ||
        !sn_check_range(cx, what, "decay", o.decay, 0, SN_DECAY_COSINE) ||
        !check_share(cx, "warmup_share", o.warmup_share) ||
        !check_share(cx, "decay_share", o.decay_share) || !check_share(cx, "floor", o.floor))
        return NULL;
    if (o.warmup_steps && o.warmup_share > 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: set warmup_steps or warmup_share, not both", what);
    if (o.decay == SN_DECAY_NONE && (o.decay_share > 0 || o.floor > 0))
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: decay_share and floor need a decay", what);
    if (o.custom && (o.decay || o.warmup_steps || o.warmup_share + o.decay_share + o.floor > 0))
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: a custom one has no other options", what);
    sn_schedule *schedule = sn_alloc(cx, sizeof *schedule, NULL);
    if (schedule)
        schedule->opts = o;
    return schedule;
}

double sn_schedule_factor(const sn_schedule *schedule, int64_t step, int64_t steps)
{
    static const sn_schedule_opts standard = {0};
    const sn_schedule_opts *o = schedule ? &schedule->opts : &standard;
    if (o->custom)
        return o->custom(o->state, step, steps);

    int64_t warmup =
        sn_int_or(o->warmup_steps, llround(sn_real_or(o->warmup_share, 0.05) * (double)steps));
    if (step < warmup)
        return (double)(step + 1) / (double)warmup;
    int64_t start = sn_imax(
        warmup, steps - llround(sn_real_or(o->decay_share, o->decay ? 1 : 0.6) * (double)steps));
    if (o->decay == SN_DECAY_NONE || step <= start)
        return 1;
    double done = step >= steps ? 1 : (double)(step - start) / (double)(steps - start);
    double left = o->decay != SN_DECAY_COSINE ? 1 - done : (1 + cos(M_PI * done)) / 2;
    return o->floor + (1 - o->floor) * left;
}
