/* Comparing the settings of runs, as their newest checkpoints record them. */
#include "cli/report/settings.h"

#include "cli/cli.h"
#include "cli/report/html.h"

#include <string.h>

typedef struct settings_table {
    const saved_run *runs; /* [count] */
    const sn_dict **texts; /* [count]: each run's settings as text; NULL if it has no checkpoint */
    int64_t count;
    sn_dict *differing; /* a set of names */
    sn_dict *shared;    /* the text of each other setting */
} settings_table;

/* Adds the entries under a prefix that are no tensors. One that is there already stays, unless it
 * says something else: then the new one is added under its whole key. */
static void add_texts(sn_ctx *cx, sn_dict *texts, const sn_dict *header, const char *prefix)
{
    const sn_dict *entries = sn_dict_under(cx, header, prefix);
    for (int64_t i = 0; i < sn_dict_count(entries) && sn_ok(cx); i++) {
        if (sn_dict_tensor_at(entries, i))
            continue;
        const char *name = sn_dict_name(entries, i);
        const char *text = value_text(cx, entries, name);
        if (sn_dict_kind(texts, name) && strcmp(sn_dict_text(cx, texts, name), text) != 0)
            name = sn_format(cx, "%s%s", prefix, name);
        sn_dict_set_text(cx, texts, name, text);
    }
}

/* The model's config, the run's flags, and the trainer's fingerprint. The last shows that data has
 * changed under one name, and is all that a program's own trainer records. */
static const sn_dict *texts_of(sn_ctx *cx, const sn_dict *header)
{
    if (!header)
        return NULL;
    sn_dict *texts = sn_dict_new(cx);
    for (const char *const *prefix = SN_NAMES("notes.", "config.", "course."); *prefix; prefix++)
        add_texts(cx, texts, header, *prefix);
    return texts;
}

/* Do the runs that have a checkpoint all have this text for a setting? */
static bool is_shared(sn_ctx *cx, const settings_table *table, const char *name, const char *text)
{
    for (int64_t i = 0; i < table->count; i++) {
        const sn_dict *texts = table->texts[i];
        if (texts && (!sn_dict_kind(texts, name) || strcmp(value_text(cx, texts, name), text) != 0))
            return false;
    }
    return true;
}

static void sort_out(sn_ctx *cx, settings_table *table)
{
    sn_dict *all = sn_dict_new(cx);
    for (int64_t i = 0; i < table->count; i++) {
        table->texts[i] = texts_of(cx, table->runs[i].header);
        if (table->texts[i])
            sn_dict_merge(cx, all, "", table->texts[i]);
    }
    for (int64_t i = 0; i < sn_dict_count(all) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(all, i);
        const char *text = value_text(cx, all, name);
        if (is_shared(cx, table, name, text))
            sn_dict_set_text(cx, table->shared, name, text);
        else
            sn_dict_set_int(cx, table->differing, name, 1);
    }
}

/* `tag` is "td" or "th". */
static void append_cell(sn_ctx *cx, sn_buffer *out, const char *tag, const char *text)
{
    sn_append(cx, out, "<%s><div class=cell>", tag);
    append_escaped(cx, out, text);
    sn_append(cx, out, "</div>");
}

static void append_value(sn_ctx *cx, sn_buffer *out, const sn_dict *texts, const char *name)
{
    if (!sn_dict_kind(texts, name))
        sn_append(cx, out, "<td class=note>not set");
    else
        append_cell(cx, out, "td", value_text(cx, texts, name));
}

static void append_row_per_run(sn_ctx *cx, sn_buffer *out, const settings_table *table)
{
    sn_append(cx, out, "<tr><th>Run");
    for (int64_t setting = 0; setting < sn_dict_count(table->differing); setting++)
        append_cell(cx, out, "th", sn_dict_name(table->differing, setting));
    for (int64_t run = 0; run < table->count; run++) {
        if (!table->texts[run])
            continue;
        sn_append(cx, out, "\n<tr>");
        append_run_heading(cx, out, table->runs[run].name, run);
        for (int64_t setting = 0; setting < sn_dict_count(table->differing); setting++)
            append_value(cx, out, table->texts[run], sn_dict_name(table->differing, setting));
    }
}

static void append_row_per_setting(sn_ctx *cx, sn_buffer *out, const settings_table *table)
{
    sn_append(cx, out, "<tr><th>Setting");
    for (int64_t run = 0; run < table->count; run++)
        if (table->texts[run])
            append_run_heading(cx, out, table->runs[run].name, run);
    for (int64_t setting = 0; setting < sn_dict_count(table->differing); setting++) {
        const char *name = sn_dict_name(table->differing, setting);
        sn_append(cx, out, "\n<tr>");
        append_cell(cx, out, "th", name);
        for (int64_t run = 0; run < table->count; run++)
            if (table->texts[run])
                append_value(cx, out, table->texts[run], name);
    }
}

/* The table is turned so that it has the fewer columns. */
static void append_differences(sn_ctx *cx, sn_buffer *out, const settings_table *table)
{
    sn_append(cx, out, "<div class=scroll><table>\n");
    if (sn_dict_count(table->differing) <= table->count)
        append_row_per_run(cx, out, table);
    else
        append_row_per_setting(cx, out, table);
    sn_append(cx, out, "\n</table></div>");
}

static void append_shared(sn_ctx *cx, sn_buffer *out, const sn_dict *shared)
{
    sn_append(cx, out, "<details><summary>%s in common</summary><table>\n",
              sn_counted(cx, sn_dict_count(shared), "setting"));
    for (int64_t i = 0; i < sn_dict_count(shared); i++) {
        const char *name = sn_dict_name(shared, i);
        sn_append(cx, out, "<tr>");
        append_cell(cx, out, "th", name);
        sn_append(cx, out, "<td class=rest>");
        append_escaped(cx, out, value_text(cx, shared, name));
    }
    sn_append(cx, out, "</table></details>");
}

/* Names the runs without a checkpoint, and returns how many others there are. */
static int64_t append_unknown(sn_ctx *cx, sn_buffer *out, const settings_table *table)
{
    int64_t known = 0;
    for (int64_t i = 0; i < table->count; i++) {
        if (table->texts[i]) {
            known++;
            continue;
        }
        sn_append(cx, out, "<p class=note>The settings of ");
        append_run_name(cx, out, table->runs[i].name, i);
        sn_append(cx, out, " are unknown: it has no readable checkpoint.</p>");
    }
    return known;
}

void append_differing_settings(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count)
{
    settings_table table = {.runs = runs,
                            .texts = sn_array(cx, count, sizeof(const sn_dict *)),
                            .count = count,
                            .differing = sn_dict_new(cx),
                            .shared = sn_dict_new(cx)};
    if (!sn_ok(cx))
        return;
    sort_out(cx, &table);

    sn_append(cx, out, "<div><h2>Settings that differ</h2>");
    bool any_differ = sn_dict_count(table.differing) > 0;
    if (any_differ)
        append_differences(cx, out, &table);
    bool can_compare = append_unknown(cx, out, &table) > 1;
    if (can_compare && !any_differ)
        sn_append(cx, out, "<p class=note>The checkpoints record the same settings.</p>");
    if (can_compare)
        append_shared(cx, out, table.shared);
    sn_append(cx, out, "</div>\n");
}
