/* Templates of file names. A template is data: its formats are parsed, and never reach printf. */
#include "callbacks/shared.h"

#include <math.h>
#include <string.h>

typedef struct format {
    bool zeros;
    int width, precision; /* -1 if there is none */
    char type;            /* d, e, f, g, or 0 for the shortest exact form */
} format;

static int small_number(const char **at)
{
    int value = 0;
    for (int digits = 0; digits < 2 && **at >= '0' && **at <= '9'; digits++)
        value = 10 * value + *(*at)++ - '0';
    return value;
}

/* [0][width][.precision][type], up to `end` */
static bool parse_format(const char *at, const char *end, format *f)
{
    f->zeros = *at == '0';
    at += f->zeros;
    f->width = small_number(&at);
    if (*at == '.') {
        at++;
        f->precision = small_number(&at);
    }
    if (at < end && strchr("defg", *at))
        f->type = *at++;
    return at == end;
}

static void append_value(sn_ctx *cx, sn_buffer *out, format f, double value)
{
    int precision = f.precision < 0 ? 6 : f.precision;
    const char *digits = isnan(value)    ? "nan"
                         : f.type == 'd' ? sn_format(cx, "%.0f", value)
                         : f.type == 'f' ? sn_format(cx, "%.*f", precision, value)
                         : f.type == 'e' ? sn_format(cx, "%.*e", precision, value)
                         : f.type == 'g' || f.precision >= 0
                             ? sn_format(cx, "%.*g", precision, value)
                             : sn_format(cx, "%s", sn_real_digits(value).text);
    int sign = f.zeros && *digits == '-';
    sn_append(cx, out, "%.*s", sign, digits);
    for (int64_t length = (int64_t)strlen(digits); length < f.width; length++)
        sn_append(cx, out, "%c", f.zeros ? '0' : ' ');
    sn_append(cx, out, "%s", digits + sign);
}

static double value_of(sn_ctx *cx, const sn_trainer *trainer, const char *name)
{
    if (strcmp(name, "step") == 0)
        return (double)sn_step_of(trainer);
    /* An older value would describe other weights. */
    const sn_dict *metrics = sn_trainer_metrics(trainer);
    return sn_dict_kind(metrics, name) ? sn_dict_real(cx, metrics, name) : NAN;
}

const char *sn_fill_template(sn_ctx *cx, const char *template, const sn_trainer *trainer,
                             bool bare_values)
{
    sn_buffer *out = sn_buffer_new(cx);
    for (const char *at = template; *at && sn_ok(cx); at++) {
        if (*at != '{' && *at != '}') {
            sn_append_bytes(cx, out, at, 1);
            continue;
        }
        const char *colon = at + 1 + strcspn(at + 1, ":{}"), *end = colon + strcspn(colon, "{}");
        format f = {.precision = -1};
        if (!SN_CHECK(cx,
                      *at == '{' && *end == '}' && colon > at + 1 &&
                          (colon == end || parse_format(colon + 1, end, &f)),
                      SN_ERR_ARGUMENT,
                      "the template \"%s\" has a bad field at \"%.20s\"; write it like {step:06d} "
                      "or {val/loss:.2f}",
                      template, at))
            break;
        const char *name = sn_format(cx, "%.*s", (int)(colon - at - 1), at + 1);
        if (!bare_values)
            sn_append(cx, out, "%s=", name);
        append_value(cx, out, f, value_of(cx, trainer, name));
        at = end;
    }
    if (sn_ok(cx) && !sn_ends_with(out->text, ".ckpt") && !sn_ends_with(out->text, ".ckpt.gz"))
        sn_append(cx, out, ".ckpt");
    if (!sn_ok(cx))
        return "";
    for (char *slash = out->text; (slash = strchr(slash, '/'));)
        *slash = '_';
    return out->text;
}
