/* Typed access to a JSON object's fields, which names a wrong one by its whole path. */
#include "base/fields.h"

static const char *path_of(sn_fields f, const char *key)
{
    if (!key)
        return f.path;
    const char *dot = *f.path ? "." : "";
    return sn_format(f.cx, "%s%s%s", f.path, dot, key);
}

void sn_field_error(sn_fields f, const char *key, const char *format, ...)
{
    char problem[512];
    va_list args;
    va_start(args, format);
    sn_vprint(problem, sizeof problem, format, args);
    va_end(args);
    const char *path = path_of(f, key);
    sn_fail(f.cx, SN_ERR_FORMAT, "%s%s%s", path, *path ? ": " : "", problem);
}

sn_fields sn_fields_of(sn_ctx *cx, json_t *value, const char *path)
{
    sn_fields f = {.cx = cx, .object = json_is_object(value) ? value : NULL, .path = path};
    if (value && !f.object)
        sn_field_error(f, NULL, "it is %s, but must be an object", sn_json_kind(value));
    return f;
}

sn_fields sn_track_fields(sn_fields f)
{
    if (f.object)
        f.unread = sn_json_root(f.cx, json_copy(f.object));
    return f;
}

static void refuse_unknown_key(sn_fields f, const char *key, const char *const *keys)
{
    const char *nearest = sn_nearest_name(keys, key);
    if (nearest)
        sn_field_error(f, key, "unknown or unsupported key; the nearest is \"%s\"", nearest);
    else
        sn_field_error(f, key, "unknown or unsupported key; use %s", sn_join_names(f.cx, keys));
}

void sn_only_fields(sn_fields f, const char *const *keys)
{
    for (void *at = json_object_iter(f.object); at; at = json_object_iter_next(f.object, at))
        if (sn_name_index(keys, json_object_iter_key(at)) < 0)
            refuse_unknown_key(f, json_object_iter_key(at), keys);
}

void sn_need_fields(sn_fields f, const char *const *keys)
{
    for (; *keys; keys++)
        if (!sn_field(f, *keys))
            sn_field_error(f, *keys, "it is missing");
}

bool sn_field_is_set(sn_fields f, const char *key)
{
    const json_t *value = sn_field(f, key);
    return json_is_true(value) || json_object_size(value) > 0 || json_array_size(value) > 0 ||
           json_number_value(value) != 0 || json_string_length(value) > 0;
}

void sn_refuse_fields(sn_fields f, const char *const *keys)
{
    for (; *keys; keys++)
        if (sn_field_is_set(f, *keys))
            sn_field_error(f, *keys, "%.80s is not supported",
                           sn_json_canonical(f.cx, sn_field(f, *keys)));
}

json_t *sn_field(sn_fields f, const char *key)
{
    json_object_del(f.unread, key);
    json_t *value = json_object_get(f.object, key);
    return json_is_null(value) ? NULL : value;
}

/* Is the field there, and of the right kind? */
static bool is_given(sn_fields f, const char *key, bool fits, const char *kind)
{
    if (sn_field(f, key) && !fits)
        sn_field_error(f, key, "it is %s, but must be %s", sn_json_kind(sn_field(f, key)), kind);
    return fits;
}

sn_fields sn_field_object(sn_fields f, const char *key)
{
    return sn_fields_of(f.cx, sn_field(f, key), path_of(f, key));
}

json_t *sn_field_list(sn_fields f, const char *key)
{
    return is_given(f, key, json_is_array(sn_field(f, key)), "a list") ? sn_field(f, key) : NULL;
}

int64_t sn_field_int(sn_fields f, const char *key, int64_t low, int64_t high, int64_t fallback)
{
    if (!is_given(f, key, json_is_integer(sn_field(f, key)), "an integer"))
        return fallback;
    int64_t value = json_integer_value(sn_field(f, key));
    if (value >= low && value <= high)
        return value;
    sn_field_error(f, key, "%" PRId64 " is not between %" PRId64 " and %" PRId64, value, low, high);
    return fallback;
}

double sn_field_real(sn_fields f, const char *key, double fallback)
{
    return is_given(f, key, json_is_number(sn_field(f, key)), "a number")
               ? json_number_value(sn_field(f, key))
               : fallback;
}

double sn_field_fraction(sn_fields f, const char *key)
{
    double value = sn_field_real(f, key, 0);
    if (value < 0 || value >= 1)
        sn_field_error(f, key, "%g must be at least 0 and below 1", value);
    return value;
}

bool sn_field_flag(sn_fields f, const char *key, bool fallback)
{
    return is_given(f, key, json_is_boolean(sn_field(f, key)), "true or false")
               ? json_is_true(sn_field(f, key))
               : fallback;
}

const char *sn_field_text(sn_fields f, const char *key, const char *fallback)
{
    return is_given(f, key, json_is_string(sn_field(f, key)), "a string")
               ? json_string_value(sn_field(f, key))
               : fallback;
}

int sn_field_choice(sn_fields f, const char *key, const char *const *names, int fallback)
{
    const char *name = sn_field_text(f, key, NULL);
    int index = name ? sn_name_index(names, name) : fallback;
    if (name && index < 0)
        sn_field_error(f, key, "\"%s\" is not supported; use %s", name, sn_join_names(f.cx, names));
    return index < 0 ? fallback : index;
}
