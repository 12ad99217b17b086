/* Reading a run's metrics.jsonl into a series of points for each metric. */
#include "cli/report/history.h"

#include "base/json.h"
#include "base/lines.h"
#include "base/mapping.h"

#include <math.h>
#include <string.h>

#define NORM_PREFIX "grad_norm."

typedef struct series {
    point *points; /* [count] */
    int64_t count;
    int64_t capacity;
} series;

struct history {
    sn_dict *index; /* from a metric's name to its place in `series` */
    series *series; /* [capacity] */
    int64_t capacity;
};

static void destroy_history(void *object)
{
    history *logged = object;
    for (int64_t i = 0; i < logged->capacity; i++)
        sn_release(logged->series[i].points);
    sn_release(logged->series);
    sn_release(logged->index);
}

/* A metric that is new gets an empty series. NULL under an error. */
static series *series_for(sn_ctx *cx, history *logged, const char *metric)
{
    if (sn_dict_kind(logged->index, metric) == SN_KIND_ABSENT) {
        int64_t count = sn_dict_count(logged->index);
        if (!sn_reserve(cx, &logged->series, &logged->capacity, count + 1, sizeof *logged->series))
            return NULL;
        sn_dict_set_int(cx, logged->index, metric, count);
    }
    int64_t place = sn_dict_int(cx, logged->index, metric);
    return sn_ok(cx) ? &logged->series[place] : NULL;
}

/* A layer's values at one step are the norms of its parameters, and are joined into one norm. */
static void add_point(sn_ctx *cx, history *logged, const char *metric, point added)
{
    series *values = series_for(cx, logged, metric);
    if (!values)
        return;
    if (values->count > 0 && sn_starts_with(metric, LAYER_PREFIX)) {
        point *last = &values->points[values->count - 1];
        if (last->x == added.x) {
            last->y = hypot(last->y, added.y);
            return;
        }
    }
    if (sn_reserve(cx, &values->points, &values->capacity, values->count + 1, sizeof added))
        values->points[values->count++] = added;
}

/* The length of a path up to its first number, as in "blocks.2"; or without one, of its first name,
 * as in "tokens". */
static size_t layer_length(const char *path)
{
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        const char *name = dot + 1;
        size_t digits = strspn(name, "0123456789");
        if (digits > 0 && name[digits] == '.')
            return (size_t)(name - path) + digits;
    }
    return strcspn(path, ".");
}

/* The metric that a logged key counts towards: itself, or for a parameter's norm its layer. */
static const char *metric_of_key(sn_ctx *cx, const char *key)
{
    if (!sn_starts_with(key, NORM_PREFIX) || strcmp(key, NORM_PREFIX "total") == 0)
        return key;
    const char *path = key + strlen(NORM_PREFIX);
    return sn_format(cx, LAYER_PREFIX "%.*s", (int)layer_length(path), path);
}

/* A value that is no number, such as the null that stands for infinity, reads as NaN. */
static void add_line(sn_ctx *cx, history *logged, const sn_lines *line)
{
    json_t *object = sn_json_parse(cx, line->text, line->length);
    const json_t *step = json_object_get(object, "step");
    if (!SN_CHECK(cx, json_is_number(step), SN_ERR_FORMAT, "it is no object with a step"))
        return;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);
        point added = {
            .x = json_number_value(step),
            .y = json_is_number(value) ? json_number_value(value) : NAN,
        };
        add_point(cx, logged, metric_of_key(cx, json_object_iter_key(at)), added);
    }
}

history *read_history(sn_ctx *cx, const char *path)
{
    const sn_mapping *file = sn_map_path(cx, path);
    history *logged = sn_alloc(cx, sizeof *logged, destroy_history);
    if (!logged)
        return NULL;
    logged->index = sn_retain(sn_dict_new(cx));

    sn_scope scope = sn_scope_open(cx);
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    while (sn_ok(cx) && sn_next_line(&lines)) {
        if (!lines.terminated || sn_line_is_blank(&lines))
            continue;
        /* Made beforehand, because nothing can be formatted under an error. */
        const char *where = sn_format(cx, "%s, line %" PRId64, path, lines.number);
        add_line(cx, logged, &lines);
        sn_error_within(cx, where);
        sn_scope_close(cx, scope);
    }
    return sn_ok(cx) ? logged : NULL;
}

int64_t count_metrics(const history *logged)
{
    return sn_dict_count(logged->index);
}

const char *metric_name(const history *logged, int64_t index)
{
    return sn_dict_name(logged->index, index);
}

curve curve_of(sn_ctx *cx, const history *logged, const char *metric)
{
    if (!sn_ok(cx) || sn_dict_kind(logged->index, metric) == SN_KIND_ABSENT)
        return (curve){.name = metric};
    const series *values = &logged->series[sn_dict_int(cx, logged->index, metric)];
    return (curve){.name = metric, .points = values->points, .count = values->count};
}
