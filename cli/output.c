/* What the commands print. */
#include "base/utf8.h"
#include "cli/cli.h"

void tell(sn_ctx *cx, const char *format, ...)
{
    char line[2048];
    va_list rest;
    va_start(rest, format);
    sn_vprint(line, sizeof line, format, rest);
    va_end(rest);
    sn_make_printable(line);
    if (sn_ok(cx))
        fprintf(stderr, "%s\n", line);
}

const char *value_text(sn_ctx *cx, const sn_dict *dict, const char *name)
{
    switch (sn_dict_kind(dict, name)) {
    case SN_KIND_TEXT: return sn_printable(cx, sn_dict_text(cx, dict, name));
    case SN_KIND_INT: return sn_format(cx, "%" PRId64, sn_dict_int(cx, dict, name));
    case SN_KIND_REAL:
        return sn_format(cx, "%s", sn_real_digits(sn_dict_real(cx, dict, name)).text);
    case SN_KIND_TENSOR: return sn_count_text(cx, sn_tensor_count(sn_dict_tensor(cx, dict, name)));
    case SN_KIND_ABSENT: break;
    }
    return "not set";
}

sn_buffer *begin_json(sn_ctx *cx)
{
    sn_buffer *out = sn_buffer_new(cx);
    sn_append(cx, out, "{");
    return out;
}

void put_real(sn_ctx *cx, sn_buffer *out, const char *key, double value)
{
    sn_append_json_key(cx, out, key);
    sn_append_json_real(cx, out, value);
}

void put_raw(sn_ctx *cx, sn_buffer *out, const char *key, const char *json)
{
    sn_append_json_key(cx, out, key);
    sn_append(cx, out, "%s", json);
}

void put_text(sn_ctx *cx, sn_buffer *out, const char *key, const char *text)
{
    sn_append_json_key(cx, out, key);
    sn_append_json_text(cx, out, text);
}

void put_values(sn_ctx *cx, sn_buffer *out, const sn_dict *dict)
{
    for (int64_t i = 0; i < sn_dict_count(dict); i++) {
        const char *name = sn_dict_name(dict, i);
        if (sn_dict_kind(dict, name) == SN_KIND_TEXT)
            put_text(cx, out, name, sn_dict_text(cx, dict, name));
        else if (sn_dict_kind(dict, name) != SN_KIND_TENSOR)
            put_real(cx, out, name, sn_dict_real(cx, dict, name));
    }
}

void print_json(sn_ctx *cx, sn_buffer *out)
{
    if (sn_ok(cx))
        printf("%s}\n", out->text);
}

void print_path(sn_ctx *cx, const args *a, const char *key, const char *path)
{
    sn_buffer *json = begin_json(cx);
    put_text(cx, json, key, path);
    if (is_given(a, "json"))
        print_json(cx, json);
    else if (sn_ok(cx))
        puts(sn_printable(cx, path));
}

void check_destination(sn_ctx *cx, const args *a, const char *path)
{
    if (path && !is_given(a, "force") && sn_is_occupied(cx, path))
        sn_fail(cx, SN_ERR_STATE, "%s exists and is not empty; add --force to replace it", path);
}
