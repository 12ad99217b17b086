/* What the commands print. */
#include "base/mapping.h"
#include "base/utf8.h"
#include "cli/cli.h"

#include <math.h>
#include <string.h>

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

double number_or_nan(sn_ctx *cx, const sn_dict *dict, const char *name)
{
    return sn_dict_kind(dict, name) ? sn_dict_real(cx, dict, name) : NAN;
}

json_t *new_result(sn_ctx *cx)
{
    return sn_json_root(cx, json_object());
}

void put_number(sn_ctx *cx, json_t *object, const char *key, double value)
{
    sn_json_set(cx, object, key, sn_json_number(value));
}

void put_text(sn_ctx *cx, json_t *object, const char *key, const char *text)
{
    sn_json_set(cx, object, key, sn_json_string(cx, text));
}

void print_json(sn_ctx *cx, const json_t *result)
{
    const char *line = sn_json_printable(cx, result);
    if (sn_ok(cx))
        puts(line);
}

void print_path(sn_ctx *cx, const args *call, const char *key, const char *path)
{
    if (call->json) {
        json_t *result = new_result(cx);
        put_text(cx, result, key, path);
        print_json(cx, result);
    } else if (sn_ok(cx)) {
        puts(sn_printable(cx, path));
    }
}

void check_destination(sn_ctx *cx, const char *path, bool force)
{
    if (!force && sn_is_occupied(cx, path))
        sn_fail(cx, SN_ERR_STATE, "%s exists and is not empty; add --force to replace it", path);
}

bool holds_other_content(sn_ctx *cx, const char *path, const char *start)
{
    if (!sn_is_occupied(cx, path))
        return false;
    const sn_mapping *file = sn_map_path(cx, path);
    size_t length = strlen(start);
    return !file || file->size < (int64_t)length || memcmp(file->bytes, start, length) != 0;
}
