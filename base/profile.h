/* Where the time goes. Kernels add their time and work to what is pending, and each op claims that
 * when it ends. So the time between kernels is no op's. */
#ifndef SN_BASE_PROFILE_H
#define SN_BASE_PROFILE_H

#include "base/context.h"

typedef struct sn_cost {
    char name[48];
    int64_t calls;
    double seconds, flops;
} sn_cost;

/* The numbers of threads for which the speed-up is predicted. */
#define SN_PREDICTIONS 2
static const int64_t sn_predicted_threads[SN_PREDICTIONS] = {16, 64};

/* The tasks of one call of sn_parallel(). */
typedef struct sn_task_times {
    int64_t count;
    double total, longest; /* seconds */
} sn_task_times;

typedef struct sn_profile {
    double began;
    double on_one_thread, predicted[SN_PREDICTIONS]; /* the seconds of all kernels */

    /* A kernel that cuts its work by the number of threads sets these, for its next tasks. */
    int64_t finer_counts[SN_PREDICTIONS];

    double in_callbacks; /* the seconds that they took outside of kernels */
    sn_cost pending;
    bool in_rule; /* the ops that a backward rule or an optimizer calls are part of it */
    int64_t count;
    sn_cost ops[128]; /* the last takes all that find no room */
} sn_profile;

void sn_profile_tasks(sn_profile *profile, sn_task_times tasks);

/* Books what is pending under the name `op` followed by `suffix`. */
void sn_profile_claim(sn_ctx *cx, const char *op, const char *suffix);

/* The seconds that no kernel and no callback has taken so far, or 0 if nothing is profiled. */
double sn_profile_between(const sn_ctx *cx);

/* Books the time between kernels to the callbacks, from when sn_profile_between() gave `before`. */
void sn_profile_callbacks(sn_ctx *cx, double before);

/* Returns the previous setting. */
static inline bool sn_profile_rule(sn_ctx *cx, bool inside)
{
    if (!cx->profile)
        return false;
    bool was = cx->profile->in_rule;
    cx->profile->in_rule = inside;
    return was;
}

static inline void sn_profile_flops(sn_ctx *cx, double flops)
{
    if (cx->profile)
        cx->profile->pending.flops += flops;
}

#endif
