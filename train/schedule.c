/* Learning-rate schedules: a linear warm-up, a plateau, and a linear or cosine decay. */
#include <sennit/optim.h>

#include "base/common.h"

#include <math.h>

#define DEFAULT_WARMUP_SHARE 0.05
#define DEFAULT_DECAY_SHARE                                               \
    0.6 /* of SN_DECAY_DEFAULT; a named decay takes all after the warm-up \
         */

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
    bool has_warmup = o.warmup_steps > 0 || o.warmup_share > 0;
    bool shapes_decay = o.decay_share > 0 || o.floor > 0;
    if (o.warmup_steps > 0 && o.warmup_share > 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: set warmup_steps or warmup_share, not both", what);
    if (o.decay == SN_DECAY_NONE && shapes_decay)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: decay_share and floor need a decay", what);
    if (o.custom && (has_warmup || shapes_decay || o.decay != SN_DECAY_DEFAULT))
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: a custom one has no other options", what);
    sn_schedule *schedule = sn_alloc(cx, sizeof *schedule, NULL);
    if (schedule)
        schedule->opts = o;
    return schedule;
}

static int64_t warmup_steps(const sn_schedule_opts *opts, int64_t steps)
{
    double share = sn_real_or(opts->warmup_share, DEFAULT_WARMUP_SHARE);
    return sn_int_or(opts->warmup_steps, llround(share * (double)steps));
}

static int64_t decay_steps(const sn_schedule_opts *opts, int64_t steps)
{
    double default_share = opts->decay == SN_DECAY_DEFAULT ? DEFAULT_DECAY_SHARE : 1;
    double share = sn_real_or(opts->decay_share, default_share);
    return llround(share * (double)steps);
}

double sn_schedule_factor(const sn_schedule *schedule, int64_t step, int64_t steps)
{
    static const sn_schedule_opts defaults = {0};
    const sn_schedule_opts *opts = schedule ? &schedule->opts : &defaults;
    if (opts->custom)
        return opts->custom(opts->state, step, steps);

    int64_t warmup = warmup_steps(opts, steps);
    if (step < warmup)
        return (double)(step + 1) / (double)warmup;

    int64_t decay_start = sn_imax(warmup, steps - decay_steps(opts, steps));
    if (opts->decay == SN_DECAY_NONE || step <= decay_start)
        return 1;

    double done = step >= steps ? 1 : (double)(step - decay_start) / (double)(steps - decay_start);
    double left = opts->decay == SN_DECAY_COSINE ? (1 + cos(M_PI * done)) / 2 : 1 - done;
    return opts->floor + (1 - opts->floor) * left;
}
