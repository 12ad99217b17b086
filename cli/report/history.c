/* Reading a run's metrics.jsonl into a series of points for each metric. */
#include "cli/report/history.h"

#include <sennit/tensor.h>

#include "base/json.h"
#include "base/lines.h"
#include "base/mapping.h"

#include <math.h>
#include <string.h>

#define NORM_PREFIX "grad_norm."
#define NORM_TOTAL NORM_PREFIX "total"
#define SAME_NORM_TOLERANCE 1e-6

typedef struct series {
    point *points; /* [count] */
    int64_t count;
    int64_t capacity;
    double elements; /* over which the last point is a mean square */
} series;

struct history {
    sn_dict *index; /* from a metric's name to its place in `series` */
    series *series; /* [capacity] */
    int64_t capacity;
    const sn_dict *params; /* borrowed while the file is read */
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

static void add_point(sn_ctx *cx, series *values, point added)
{
    if (values &&
        sn_reserve(cx, &values->points, &values->capacity, values->count + 1, sizeof added))
        values->points[values->count++] = added;
}

/* The point that a series has at this step already, or NULL. */
static point *point_at(const series *values, double step)
{
    if (!values || values->count == 0)
        return NULL;
    point *last = &values->points[values->count - 1];
    return last->x == step ? last : NULL;
}

/* Joins a parameter's norm with those of its layer at the same step. */
static void add_norm(sn_ctx *cx, series *layer, point added)
{
    point *joined = point_at(layer, added.x);
    if (joined)
        joined->y = hypot(joined->y, added.y);
    else
        add_point(cx, layer, added);
}

/* The same for a mean square over `elements`. */
static void add_mean_square(sn_ctx *cx, series *layer, point added, double elements)
{
    point *joined = point_at(layer, added.x);
    if (joined) {
        layer->elements += elements;
        joined->y += (added.y - joined->y) * elements / layer->elements;
    } else if (layer) {
        layer->elements = elements;
        add_point(cx, layer, added);
    }
}

/* The length of a path up to its first number, as in "blocks.2"; or without one, of its first name,
 * as in "tokens". A user's layer among the blocks has a name in place of the number. */
static size_t layer_length(const char *path)
{
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        const char *name = dot + 1;
        size_t digits = strspn(name, "0123456789");
        if (digits > 0 && name[digits] == '.')
            return (size_t)(name - path) + digits;
    }
    size_t outer = sn_starts_with(path, "blocks.") ? strlen("blocks.") : 0;
    return outer + strcspn(path + outer, ".");
}

static series *series_of_layer(sn_ctx *cx, history *logged, const char *prefix, const char *path)
{
    return series_for(cx, logged, sn_format(cx, "%s%.*s", prefix, (int)layer_length(path), path));
}

/* Both statistics are logged under the same names, and a resume may change from one to the other.
 * But where they are norms, their total is the step's own "train/grad_norm". */
static bool has_mean_squares(const json_t *line)
{
    const json_t *total = json_object_get(line, NORM_TOTAL);
    const json_t *norm = json_object_get(line, "train/grad_norm");
    if (!json_is_number(total) || !json_is_number(norm))
        return false;
    double difference = fabs(json_number_value(total) - json_number_value(norm));
    return difference > SAME_NORM_TOLERANCE * json_number_value(norm);
}

static void add_value(sn_ctx *cx, history *logged, const char *key, point added, bool mean_squares)
{
    bool is_total = strcmp(key, NORM_TOTAL) == 0;
    if (is_total && mean_squares && !logged->params)
        add_point(cx, series_for(cx, logged, MEAN_SQUARE_PREFIX "all layers"), added);
    if (is_total || !sn_starts_with(key, NORM_PREFIX)) {
        add_point(cx, series_for(cx, logged, key), added);
        return;
    }
    const char *path = key + strlen(NORM_PREFIX);
    if (!mean_squares) {
        add_norm(cx, series_of_layer(cx, logged, LAYER_PREFIX, path), added);
    } else if (sn_dict_kind(logged->params, path) == SN_KIND_TENSOR) {
        double elements = (double)sn_tensor_count(sn_dict_tensor(cx, logged->params, path));
        add_mean_square(cx, series_of_layer(cx, logged, MEAN_SQUARE_PREFIX, path), added, elements);
    }
}

/* A value that is no number, such as the null that stands for infinity, reads as NaN. */
static void add_line(sn_ctx *cx, history *logged, const sn_lines *line)
{
    json_t *object = sn_json_parse(cx, line->text, line->length);
    const json_t *step = json_object_get(object, "step");
    if (!SN_CHECK(cx, json_is_number(step), SN_ERR_FORMAT, "it is no object with a step"))
        return;
    bool mean_squares = has_mean_squares(object);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);
        point added = {
            .x = json_number_value(step),
            .y = json_is_number(value) ? json_number_value(value) : NAN,
        };
        add_value(cx, logged, json_object_iter_key(at), added, mean_squares);
    }
}

history *read_history(sn_ctx *cx, const char *path, const sn_dict *params)
{
    const sn_mapping *file = sn_map_path(cx, path);
    history *logged = sn_alloc(cx, sizeof *logged, destroy_history);
    if (!logged)
        return NULL;
    logged->index = sn_retain(sn_dict_new(cx));
    logged->params = params;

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

double last_value(sn_ctx *cx, const history *logged, const char *metric)
{
    curve values = curve_of(cx, logged, metric);
    return values.count > 0 ? values.points[values.count - 1].y : NAN;
}
