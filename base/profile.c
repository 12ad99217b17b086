#include "base/profile.h"

#include "base/os.h"
#include "base/strings.h"
#include "base/utf8.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

sn_status sn_profile_begin(sn_ctx *cx)
{
    if (sn_ok(cx) && !cx->profile)
        cx->profile = sn_object_new(cx, sizeof *cx->profile, NULL);
    if (sn_ok(cx))
        *cx->profile = (sn_profile){.began = sn_seconds()};
    return sn_error(cx);
}

void sn_profile_claim(sn_ctx *cx, const char *op, const char *suffix)
{
    sn_profile *p = cx ? cx->profile : NULL;
    if (!p || p->pending.seconds == 0)
        return;
    char name[sizeof p->pending.name];
    snprintf(name, sizeof name, "%s%s", op, suffix);
    sn_cost *cost = p->ops, *last = &p->ops[SN_LENGTH(p->ops) - 1];
    while (cost < p->ops + p->count && cost < last && strcmp(cost->name, name) != 0)
        cost++;
    if (cost == p->ops + p->count)
        sn_print(p->ops[p->count++].name, sizeof name, "%s", cost < last ? name : "others");
    cost->calls++;
    cost->seconds += p->pending.seconds;
    cost->flops += p->pending.flops;
    p->pending = (sn_cost){0};
}

static int compare_costs(const void *a, const void *b)
{
    const sn_cost *x = a, *y = b;
    return (x->seconds < y->seconds) - (x->seconds > y->seconds);
}

static void append_cost(sn_ctx *cx, sn_buffer *out, const sn_cost *c, double total)
{
    sn_append(cx, out, "%-28s %9s %10.1f %5.1f%% %8s\n", sn_printable(cx, c->name),
              c->calls ? sn_format(cx, "%" PRId64, c->calls) : "", 1e3 * c->seconds,
              100 * c->seconds / total,
              c->flops > 0 ? sn_format(cx, "%.1f", 1e-9 * c->flops / c->seconds) : "");
}

sn_status sn_profile_end(sn_ctx *cx, FILE *stream)
{
    if (!SN_GIVEN(cx, "profile", stream) ||
        !SN_CHECK(cx, cx->profile, SN_ERR_STATE, "profile: it was never begun"))
        return sn_error(cx);
    sn_profile_claim(cx, "others", "");
    sn_profile *p = cx->profile;
    sn_cost all = {"all", 0, sn_seconds() - p->began, 0},
            between = {"between kernels", 0, all.seconds, 0};
    qsort(p->ops, (size_t)p->count, sizeof *p->ops, compare_costs);

    sn_scope scope = sn_scope_open(cx);
    sn_buffer *out = sn_buffer_new(cx);
    sn_append(cx, out, "%-28s %9s %10s %6s %8s\n", "op", "calls", "ms", "share", "GFLOP/s");
    for (const sn_cost *c = p->ops; c < p->ops + p->count; c++) {
        append_cost(cx, out, c, all.seconds);
        between.seconds -= c->seconds;
        all.flops += c->flops;
    }
    append_cost(cx, out, &between, all.seconds);
    append_cost(cx, out, &all, all.seconds);
    if (sn_ok(cx) && fputs(out->text, stream) < 0)
        sn_fail(cx, SN_ERR_FILE, "profile: %s", strerror(errno));
    sn_scope_close(cx, scope);
    SN_HOLD(cx->profile, NULL);
    return sn_error(cx);
}
