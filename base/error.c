/* The error that a context holds. */
#include "base/context.h"
#include "base/strings.h"

sn_status sn_error(const sn_ctx *cx)
{
    return cx ? cx->status : SN_ERR_MEMORY;
}

const char *sn_error_message(const sn_ctx *cx)
{
    return cx ? cx->message : "out of memory: no room for a context";
}

void sn_error_clear(sn_ctx *cx)
{
    if (!cx)
        return;
    cx->status = SN_OK;
    cx->message[0] = '\0';
    cx->located = false;
    for (int group = 0; group < SN_LENGTH(cx->known_to); group++)
        cx->known_to[group] = false;
}

const char *sn_status_name(sn_status status)
{
#define NAME(status) #status,
    static const char *const names[] = {SN_STATUS_LIST(NAME)};
    return (size_t)status < SN_LENGTH(names) ? names[status] : "an unknown status";
}

sn_status sn_fail(sn_ctx *cx, sn_status status, const char *format, ...)
{
    if (sn_ok(cx) && status != SN_OK) {
        va_list args;
        va_start(args, format);
        sn_vprint(cx->message, sizeof cx->message, format, args);
        va_end(args);
        cx->status = status;
    }
    return sn_error(cx);
}

void sn_error_within(sn_ctx *cx, const char *where)
{
    if (!cx || sn_ok(cx))
        return;
    char cause[sizeof cx->message];
    sn_print(cause, sizeof cause, "%s", cx->message);
    sn_print(cx->message, sizeof cx->message, "%s: %s", where, cause);
}

void sn_error_advise(sn_ctx *cx, const char *advice)
{
    if (!cx || sn_ok(cx))
        return;
    char cause[sizeof cx->message];
    sn_print(cause, sizeof cause, "%s", cx->message);
    sn_print(cx->message, sizeof cx->message, "%s; %s", cause, advice);
}

void sn_error_reclassify(sn_ctx *cx, sn_status from, sn_status to)
{
    if (cx && cx->status == from)
        cx->status = to;
}
