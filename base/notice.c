/* Notices: what a user should know, but is no error. common.h declares sn_notice(). */
#include "base/context.h"
#include "base/utf8.h"

void sn_notice(sn_ctx *cx, const char *format, ...)
{
    if (!sn_ok(cx) || !cx->notices)
        return;
    char line[2048];
    va_list args;
    va_start(args, format);
    sn_vprint(line, sizeof line, format, args);
    va_end(args);
    sn_make_printable(line);
    fprintf(cx->notices, "%s\n", line);
}
