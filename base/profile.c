/* Adding up the cost of each op, and printing the table. */
#include "base/profile.h"

#include "base/os.h"
#include "base/strings.h"
#include "base/utf8.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORK_SECONDS 3e-6 /* to start the threads on some tasks, and to wait for them */

sn_status sn_profile_begin(sn_ctx *cx)
{
    if (sn_ok(cx) && !cx->profile)
        cx->profile = sn_object_new(cx, sizeof *cx->profile, NULL);
    if (sn_ok(cx))
        *cx->profile = (sn_profile){.began = sn_seconds()};
    return sn_error(cx);
}

/* Tasks run in waves of one for each thread, and no sooner than the longest. */
void sn_profile_tasks(sn_profile *profile, sn_task_times tasks)
{
    profile->on_one_thread += tasks.total;
    for (int i = 0; i < SN_PREDICTIONS; i++) {
        int64_t count = sn_int_or(profile->finer_counts[i], tasks.count);
        double waves = (double)sn_ceil_div(count, sn_predicted_threads[i]);
        double longest = profile->finer_counts[i] ? 0 : tasks.longest;
        profile->predicted[i] += fmax(waves * tasks.total / (double)count, longest);
        if (count > 1)
            profile->predicted[i] += FORK_SECONDS;
        profile->finer_counts[i] = 0;
    }
}

static void append_prediction(sn_ctx *cx, sn_buffer *out, const sn_profile *profile, double serial)
{
    sn_append(cx, out, "predicted speed-up over one thread, if memory kept pace:");
    for (int i = 0; i < SN_PREDICTIONS; i++)
        sn_append(cx, out, "%s %.1f on %" PRId64 " threads", i > 0 ? "," : "",
                  (serial + profile->on_one_thread) / (serial + profile->predicted[i]),
                  sn_predicted_threads[i]);
    sn_append(cx, out, "\n");
}

/* The row of that name, which is added if it is new. */
static sn_cost *cost_named(sn_profile *profile, const char *name)
{
    int64_t last = SN_LENGTH(profile->ops) - 1;
    int64_t index = 0;
    while (index < sn_imin(profile->count, last) && strcmp(profile->ops[index].name, name) != 0)
        index++;
    sn_cost *cost = &profile->ops[index];
    if (index == profile->count) {
        sn_print(cost->name, sizeof cost->name, "%s", index < last ? name : "others");
        profile->count++;
    }
    return cost;
}

void sn_profile_claim(sn_ctx *cx, const char *op, const char *suffix)
{
    sn_profile *profile = cx ? cx->profile : NULL;
    if (!profile || profile->pending.seconds == 0)
        return;
    char name[sizeof profile->pending.name];
    snprintf(name, sizeof name, "%s%s", op, suffix);
    sn_cost *cost = cost_named(profile, name);
    cost->calls++;
    cost->seconds += profile->pending.seconds;
    cost->flops += profile->pending.flops;
    profile->pending = (sn_cost){0};
}

double sn_profile_between(const sn_ctx *cx)
{
    const sn_profile *profile = cx->profile;
    if (!profile)
        return 0;
    double booked = profile->in_callbacks + profile->pending.seconds;
    for (int64_t i = 0; i < profile->count; i++)
        booked += profile->ops[i].seconds;
    return sn_seconds() - profile->began - booked;
}

void sn_profile_callbacks(sn_ctx *cx, double before)
{
    if (cx->profile) /* a callback may have begun it anew */
        cx->profile->in_callbacks += fmax(sn_profile_between(cx) - before, 0);
}

static int slowest_first(const void *a, const void *b)
{
    const sn_cost *first = a;
    const sn_cost *second = b;
    if (first->seconds == second->seconds)
        return 0;
    return first->seconds > second->seconds ? -1 : 1;
}

static void append_cost(sn_ctx *cx, sn_buffer *out, const sn_cost *cost, double total_seconds)
{
    const char *calls = cost->calls ? sn_format(cx, "%" PRId64, cost->calls) : "";
    double milliseconds = 1e3 * cost->seconds;
    double percent = 100 * cost->seconds / total_seconds;
    const char *gflops = "";
    if (cost->flops > 0)
        gflops = sn_format(cx, "%.1f", 1e-9 * cost->flops / cost->seconds);
    sn_append(cx, out, "%-28s %9s %10.1f %5.1f%% %8s\n", sn_printable(cx, cost->name), calls,
              milliseconds, percent, gflops);
}

sn_status sn_profile_end(sn_ctx *cx, FILE *stream)
{
    if (!SN_GIVEN(cx, "profile", stream) ||
        !SN_CHECK(cx, cx->profile, SN_ERR_STATE, "profile: it was never begun"))
        return sn_error(cx);
    sn_profile_claim(cx, "others", "");
    sn_profile *profile = cx->profile;
    sn_cost between = {.name = "between kernels", .seconds = sn_profile_between(cx)};
    sn_cost all = {.name = "all", .seconds = sn_seconds() - profile->began};
    sn_cost callbacks = {.name = "callbacks", .seconds = profile->in_callbacks};
    qsort(profile->ops, (size_t)profile->count, sizeof *profile->ops, slowest_first);

    sn_scope scope = sn_scope_open(cx);
    sn_buffer *out = sn_buffer_new(cx);
    sn_append(cx, out, "%-28s %9s %10s %6s %8s\n", "op", "calls", "ms", "share", "GFLOP/s");
    for (int64_t i = 0; i < profile->count; i++) {
        const sn_cost *cost = &profile->ops[i];
        append_cost(cx, out, cost, all.seconds);
        all.flops += cost->flops;
    }
    if (callbacks.seconds > 0)
        append_cost(cx, out, &callbacks, all.seconds);
    append_cost(cx, out, &between, all.seconds);
    append_cost(cx, out, &all, all.seconds);
    append_prediction(cx, out, profile, between.seconds);
    if (sn_ok(cx) && fputs(out->text, stream) < 0)
        sn_fail(cx, SN_ERR_FILE, "profile: %s", strerror(errno));
    sn_scope_close(cx, scope);
    SN_HOLD(cx->profile, NULL);
    return sn_error(cx);
}
