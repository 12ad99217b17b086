#include "cli/report/history.h"

#include "base/mapping.h"

#include <math.h>
#include <string.h>

static void destroy_history(void *object)
{
    history *h = object;
    for (int64_t i = 0; i < h->capacity; i++)
        sn_release(h->tracks[i].points);
    sn_release(h->tracks);
    sn_release(h->index);
}

/* A second value for the same step is joined to the first, as parts of one norm. */
static void add_point(sn_ctx *cx, history *h, const char *name, point p)
{
    if (!sn_dict_kind(h->index, name) &&
        sn_reserve(cx, &h->tracks, &h->capacity, sn_dict_count(h->index) + 1, sizeof *h->tracks))
        sn_dict_set_int(cx, h->index, name, sn_dict_count(h->index));
    int64_t place = sn_dict_int(cx, h->index, name);
    if (!sn_ok(cx))
        return;
    struct track *t = &h->tracks[place];
    if (t->count > 0 && t->points[t->count - 1].x == p.x && sn_starts_with(name, LAYER_PREFIX))
        t->points[t->count - 1].y = hypot(t->points[t->count - 1].y, p.y);
    else if (sn_reserve(cx, &t->points, &t->capacity, t->count + 1, sizeof p))
        t->points[t->count++] = p;
}

/* A path up to its first number, or without one its first name: "blocks.2", "tokens". */
static const char *layer_of(sn_ctx *cx, const char *path)
{
    const char *end = path + strcspn(path, ".");
    for (const char *dot = end; *dot; dot += 1 + strcspn(dot + 1, ".")) {
        size_t digits = strspn(dot + 1, "0123456789");
        if (digits > 0 && dot[1 + digits] == '.') {
            end = dot + 1 + digits;
            break;
        }
    }
    return sn_format(cx, LAYER_PREFIX "%.*s", (int)(end - path), path);
}

static void read_line(sn_ctx *cx, history *h, const char *line, int64_t length)
{
    json_t *object = sn_json_parse(cx, line, length);
    const json_t *step = json_object_get(object, "step");
    if (!SN_CHECK(cx, json_is_number(step), SN_ERR_FORMAT, "it is no object with a step"))
        return;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        if (sn_starts_with(name, "grad_norm.") && strcmp(name, "grad_norm.total") != 0)
            name = layer_of(cx, name + strlen("grad_norm."));
        add_point(cx, h, name,
                  (point){json_number_value(step),
                          json_is_number(value) ? json_number_value(value) : NAN});
    }
}

history *read_history(sn_ctx *cx, const char *path)
{
    const sn_mapping *file = sn_map_path(cx, path);
    history *h = sn_alloc(cx, sizeof *h, destroy_history);
    if (!h)
        return NULL;
    h->index = sn_retain(sn_dict_new(cx));
    sn_scope scope = sn_scope_open(cx);

    /* A live run may be in the middle of its last line. */
    const char *line = file->bytes, *end = line + file->size, *newline;
    for (int64_t number = 1; (newline = memchr(line, '\n', (size_t)(end - line)));
         number++, line = newline + 1) {
        const char *where = sn_format(cx, "%s, line %" PRId64, path, number);
        if (line + strspn(line, " \t\r") < newline)
            read_line(cx, h, line, newline - line);
        sn_error_within(cx, where);
        sn_scope_close(cx, scope);
        if (!sn_ok(cx))
            return NULL;
    }
    return h;
}

curve curve_of(sn_ctx *cx, const history *h, const char *metric, const char *label)
{
    if (!sn_ok(cx) || !sn_dict_kind(h->index, metric))
        return (curve){.name = label};
    const struct track *t = &h->tracks[sn_dict_int(cx, h->index, metric)];
    return (curve){label, t->points, t->count};
}
