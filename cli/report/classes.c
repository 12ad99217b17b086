/* Each class's scores and the confusion matrix, from what a run keeps in its checkpoints. */
#include "cli/report/classes.h"

#include "cli/confusion.h"
#include "cli/report/html.h"

#include <string.h>

#define LABELS_KEY "config.extra.labels"
#define KEPT "callback.confusion."
#define MOST_CLASSES 1024

static const json_t *json_entry(sn_ctx *cx, const sn_dict *header, const char *key)
{
    if (sn_dict_kind(header, key) != SN_KIND_TEXT)
        return NULL;
    const char *text = sn_dict_text(cx, header, key);
    return text ? sn_json_parse(cx, text, (int64_t)strlen(text)) : NULL;
}

/* cells: a list of [true class, said class, count] */
static confusion confusion_of(sn_ctx *cx, const json_t *names, const json_t *cells)
{
    int64_t classes = sn_imin((int64_t)json_array_size(names), MOST_CLASSES);
    const char **labels = sn_array(cx, classes, sizeof *labels);
    double *counts = sn_array(cx, classes * classes, sizeof *counts);
    if (!counts)
        return (confusion){0};
    for (int64_t i = 0; i < classes; i++) {
        const char *name = json_string_value(json_array_get(names, (size_t)i));
        labels[i] = name ? name : "";
    }
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        int64_t truth = json_integer_value(json_array_get(cell, 0));
        int64_t said = json_integer_value(json_array_get(cell, 1));
        if (truth >= 0 && truth < classes && said >= 0 && said < classes)
            counts[truth * classes + said] = json_number_value(json_array_get(cell, 2));
    }
    return (confusion){.labels = labels, .classes = classes, .counts = counts};
}

static void append_label(sn_ctx *cx, sn_buffer *out, const char *tag, const char *label)
{
    sn_append(cx, out, "%s", tag);
    append_escaped(cx, out, label);
}

static void append_scores(sn_ctx *cx, sn_buffer *out, confusion matrix, const char *step)
{
    sn_append(cx, out, "<div><h2>Classes, at the best validation accuracy (step ");
    append_escaped(cx, out, step);
    sn_append(cx, out, ")</h2><table>\n<tr><th>Label<th>Precision<th>Recall<th>F1<th>Records\n");
    for (int64_t i = 0; i < matrix.classes; i++) {
        class_scores own = scores_of(matrix, i);
        append_label(cx, out, "<tr><td class=text>", matrix.labels[i]);
        sn_append(cx, out, "<td>%s<td>%s<td>%s<td>%.0f\n", share_text(cx, own.precision),
                  share_text(cx, own.recall), share_text(cx, own.f1), own.records);
    }
    sn_append(cx, out, "</table></div>\n");
}

static void append_matrix(sn_ctx *cx, sn_buffer *out, confusion matrix)
{
    sn_append(cx, out, "<div><h2>Confusion matrix</h2><table>\n<tr><th>True, by what was said");
    for (int64_t said = 0; said < matrix.classes; said++)
        append_label(cx, out, "<th>", matrix.labels[said]);
    for (int64_t i = 0; i < matrix.classes; i++) {
        append_label(cx, out, "\n<tr><th>", matrix.labels[i]);
        for (int64_t said = 0; said < matrix.classes; said++) {
            double count = matrix.counts[i * matrix.classes + said];
            const char *look = said == i ? "good" : "bad";
            sn_append(cx, out, "<td class=%s>%.0f", count > 0 ? look : "note", count);
        }
    }
    sn_append(cx, out, "\n</table></div>\n");
}

static void append_confusions(sn_ctx *cx, sn_buffer *out, confusion matrix)
{
    sn_append(cx, out, "<div><h2>The commonest confusions</h2><table>\n");
    sn_append(cx, out, "<tr><th>True<th>Said<th>Records\n");
    for (const int64_t *place = commonest_confusions(cx, matrix); *place >= 0; place++) {
        append_label(cx, out, "<tr><td class=text>", matrix.labels[*place / matrix.classes]);
        append_label(cx, out, "<td class=text>", matrix.labels[*place % matrix.classes]);
        sn_append(cx, out, "<td>%.0f\n", matrix.counts[*place]);
    }
    sn_append(cx, out, "</table></div>\n");
}

bool append_classes(sn_ctx *cx, sn_buffer *out, const saved_run *run)
{
    const json_t *names = json_entry(cx, run->header, LABELS_KEY);
    const json_t *cells = json_entry(cx, run->header, KEPT "counts");
    if (!names || !cells)
        return names != NULL;
    confusion matrix = confusion_of(cx, names, cells);
    append_scores(cx, out, matrix, value_text(cx, run->header, KEPT "step"));
    if (matrix.classes <= WIDEST_MATRIX)
        append_matrix(cx, out, matrix);
    else
        append_confusions(cx, out, matrix);
    return true;
}
