/* `sennit eval --mistakes` for a classifier. */
#include "base/temp_file.h"
#include "cli/mistakes.h"

#include <string.h>

#define RECORDS_AT_ONCE 16

static int64_t int_at(sn_ctx *cx, sn_tensor *vector, int64_t index)
{
    return (int64_t)sn_item(cx, sn_select(cx, vector, 0, index));
}

/* The class that the model gives each record, as i32 [B]. */
static sn_tensor *classes_said(sn_ctx *cx, sn_module *model, const sn_dict *batch)
{
    sn_forward_opts opts = {.mask = sn_dict_tensor(cx, batch, "mask"), .extras = sn_dict_new(cx)};
    sn_dict_set_tensor(cx, opts.extras, SN_TOKEN_TYPES, sn_dict_tensor(cx, batch, SN_TOKEN_TYPES));
    sn_tensor *logits = sn_forward(cx, model, sn_dict_tensor(cx, batch, "inputs"), &opts);
    return sn_argmax(cx, logits, SN_DIMS(1), false);
}

typedef struct writer {
    sn_module *model;
    sn_data *records;
    const char *const *labels;
    sn_temp_file *file; /* NULL on other ranks than the first */
    int64_t count;
} writer;

static void write_line(sn_ctx *cx, writer *out, int64_t index, int64_t said)
{
    const sn_dict *record = sn_data_fetch(cx, out->records, &index, 1);
    const char *pair = sn_dict_text(cx, record, "text_pair");
    json_t *line = new_result(cx);
    put_number(cx, line, "record", sn_item(cx, sn_dict_tensor(cx, record, "record")));
    put_text(cx, line, "text", sn_dict_text(cx, record, "text"));
    if (pair && *pair != '\0')
        put_text(cx, line, "text_pair", pair);
    put_text(cx, line, "expected",
             out->labels[int_at(cx, sn_dict_tensor(cx, record, "targets"), 0)]);
    put_text(cx, line, "predicted", out->labels[said]);
    const char *json = sn_format(cx, "%s\n", sn_json_printable(cx, line));
    if (out->file)
        sn_temp_file_write(cx, out->file, json, (int64_t)strlen(json));
    out->count++;
}

static void write_some(sn_ctx *cx, writer *out, int64_t first, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    int64_t indices[RECORDS_AT_ONCE];
    for (int64_t i = 0; i < count; i++)
        indices[i] = first + i;
    const sn_dict *batch = sn_data_fetch(cx, out->records, indices, count);
    sn_tensor *said = classes_said(cx, out->model, batch);
    sn_tensor *targets = sn_dict_tensor(cx, batch, "targets");
    for (int64_t i = 0; i < count && sn_ok(cx); i++)
        if (int_at(cx, said, i) != int_at(cx, targets, i))
            write_line(cx, out, first + i, int_at(cx, said, i));
    sn_scope_close(cx, scope);
}

int64_t write_wrong_labels(sn_ctx *cx, sn_module *model, sn_data *records, const char *path)
{
    writer out = {.model = model,
                  .records = records,
                  .labels = sn_lm_labels(cx, model),
                  .file = sn_rank(cx, SN_GROUP_WORLD) == 0 ? sn_temp_file_new(cx, path) : NULL};
    int64_t total = sn_data_length(records);
    for (int64_t first = 0; first < total && sn_ok(cx); first += RECORDS_AT_ONCE)
        write_some(cx, &out, first, sn_imin(RECORDS_AT_ONCE, total - first));
    if (out.file)
        sn_temp_file_commit(cx, out.file);
    return out.count;
}
