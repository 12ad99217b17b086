/* The thread pool: the one owner of parallelism. */
#ifndef SN_BASE_WORKERS_H
#define SN_BASE_WORKERS_H

#include "base/context.h"

#define SN_MAX_THREADS 1024
#define SN_TASK_ELEMENTS 8192 /* enough work to pay for handing it to a thread */

/* Handles items begin to end - 1. It may not use the context. */
typedef void sn_task(const void *job, int64_t begin, int64_t end, float *scratch);

/* Cuts `count` items into tasks of `grain` each, and returns when all have run. Any thread may run
 * any task, with `scratch` floats of its own, rounding to nearest and with denormals flushed. Does
 * nothing under an error. */
void sn_parallel(sn_ctx *cx, sn_task *task, const void *job, int64_t count, int64_t grain,
                 int64_t scratch);

/* After this, a job without scratch cannot fail. */
void sn_start_workers(sn_ctx *cx);

/* How many items of `cost` elements each are worth a task. */
static inline int64_t sn_grain(int64_t cost)
{
    return sn_ceil_div(SN_TASK_ELEMENTS, sn_imax(cost, 1));
}

#endif
