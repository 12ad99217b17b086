/* Templates of file names. A template is data: its formats are parsed, and never reach printf. */
#include "callbacks/file_names.h"

#include <math.h>
#include <string.h>

#define MAX_DIGITS 2 /* of a width or a precision */
#define NO_PRECISION (-1)
#define DEFAULT_PRECISION 6

/* [0][width][.precision][type] */
typedef struct number_format {
    bool zero_padded;
    int width;
    int precision;
    char type; /* d, e, f, g, or 0 for the shortest exact form */
} number_format;

/* "{name}" or "{name:format}" */
typedef struct template_field {
    const char *name;
    number_format format;
    const char *end; /* just after the closing brace */
} template_field;

static int take_number(const char **at)
{
    int value = 0;
    for (int digits = 0; digits < MAX_DIGITS && **at >= '0' && **at <= '9'; digits++) {
        value = 10 * value + (**at - '0');
        (*at)++;
    }
    return value;
}

/* Is false unless the format ends exactly at `end`. */
static bool parse_format(const char *at, const char *end, number_format *format)
{
    if (*at == '0') {
        format->zero_padded = true;
        at++;
    }
    format->width = take_number(&at);
    if (*at == '.') {
        at++;
        format->precision = take_number(&at);
    }
    if (at < end && strchr("defg", *at)) {
        format->type = *at;
        at++;
    }
    return at == end;
}

/* Is false unless a well-formed field starts at `at`. */
static bool parse_field(sn_ctx *cx, const char *at, template_field *field)
{
    const char *name = at + 1;
    const char *name_end = name + strcspn(name, ":{}");
    const char *closing = name_end + strcspn(name_end, "{}");
    if (*at != '{' || *closing != '}' || name_end == name)
        return false;
    *field = (template_field){
        .name = sn_format(cx, "%.*s", (int)(name_end - name), name),
        .format = {.precision = NO_PRECISION},
        .end = closing + 1,
    };
    return name_end == closing || parse_format(name_end + 1, closing, &field->format);
}

static const char *digits_of(sn_ctx *cx, number_format format, double value)
{
    if (isnan(value))
        return "nan";
    if (!format.type && format.precision == NO_PRECISION)
        return sn_format(cx, "%s", sn_real_digits(value).text);
    int precision = format.precision == NO_PRECISION ? DEFAULT_PRECISION : format.precision;
    switch (format.type) {
    case 'd': return sn_format(cx, "%.0f", value);
    case 'f': return sn_format(cx, "%.*f", precision, value);
    case 'e': return sn_format(cx, "%.*e", precision, value);
    default: return sn_format(cx, "%.*g", precision, value);
    }
}

static void append_value(sn_ctx *cx, sn_buffer *out, number_format format, double value)
{
    const char *digits = digits_of(cx, format, value);
    int padding = format.width - (int)strlen(digits);
    if (format.zero_padded && *digits == '-') {
        sn_append(cx, out, "-");
        digits++;
    }
    for (int i = 0; i < padding; i++)
        sn_append(cx, out, "%c", format.zero_padded ? '0' : ' ');
    sn_append(cx, out, "%s", digits);
}

/* NaN for a metric that this step lacks, since an older value would describe other weights. */
static double value_of(sn_ctx *cx, const sn_trainer *trainer, const char *name)
{
    if (strcmp(name, "step") == 0)
        return (double)sn_step_of(trainer);
    const sn_dict *metrics = sn_trainer_metrics(trainer);
    return sn_dict_kind(metrics, name) ? sn_dict_real(cx, metrics, name) : NAN;
}

/* Gives the name its extension, and keeps it in its folder. */
static const char *as_file_name(sn_ctx *cx, sn_buffer *name)
{
    if (!sn_ok(cx))
        return "";
    for (int64_t i = 0; i < name->length; i++)
        if (name->text[i] == '/')
            name->text[i] = '_';
    if (!sn_ends_with(name->text, ".ckpt") && !sn_ends_with(name->text, ".ckpt.gz"))
        sn_append(cx, name, ".ckpt");
    return sn_ok(cx) ? name->text : "";
}

const char *sn_fill_template(sn_ctx *cx, const char *template, const sn_trainer *trainer,
                             bool bare_values)
{
    sn_buffer *out = sn_buffer_new(cx);
    const char *at = template;
    while (sn_ok(cx)) {
        size_t literal_length = strcspn(at, "{}");
        sn_append_bytes(cx, out, at, (int64_t)literal_length);
        at += literal_length;
        if (*at == '\0')
            break;

        template_field field;
        if (!parse_field(cx, at, &field)) {
            sn_fail(cx, SN_ERR_ARGUMENT,
                    "the template \"%s\" has a bad field at \"%.20s\"; write it like {step:06d} "
                    "or {val/loss:.2f}",
                    template, at);
            break;
        }
        if (!bare_values)
            sn_append(cx, out, "%s=", field.name);
        append_value(cx, out, field.format, value_of(cx, trainer, field.name));
        at = field.end;
    }
    return as_file_name(cx, out);
}
