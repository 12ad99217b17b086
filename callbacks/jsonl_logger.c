/* metrics.jsonl: one object for each logged step, which starts with its number. */
#include "base/json.h"
#include "base/lines.h"
#include "base/mapping.h"
#include "callbacks/log_file.h"

#include <stdlib.h>
#include <string.h>

/* Every line of ours starts so, and a resume therefore finds its place without parsing them. */
#define LINE_START "{\"step\":"

/* The line must have its newline, at which the comparison and the number stop. */
static bool is_later(const char *line, int64_t step)
{
    size_t length = strlen(LINE_START);
    return strncmp(line, LINE_START, length) == 0 && strtoll(line + length, NULL, 10) > step;
}

/* The size of the whole lines up to that step. */
static int64_t size_through(const sn_mapping *file, int64_t step)
{
    int64_t size = 0;
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    while (sn_next_line(&lines) && lines.terminated && !is_later(lines.text, step))
        size = lines.next - file->bytes;
    return size;
}

static void open_log(sn_ctx *cx, void *state, sn_trainer *trainer, int64_t step)
{
    sn_log_file *log = state;
    sn_open_log_file(cx, log, trainer, "metrics.jsonl");
    const sn_mapping *old = sn_map_file(cx, log->file);
    if (!old)
        return;
    int64_t size = size_through(old, step);
    if (size < old->size)
        sn_file_truncate(cx, log->file, size);
}

static void write_line(sn_ctx *cx, void *state, int64_t step, const sn_dict *metrics)
{
    const sn_log_file *log = state;
    json_t *object = sn_json_root(cx, json_object());
    sn_json_set(cx, object, "step", json_integer(step));
    for (int64_t i = 0; i < sn_dict_count(metrics); i++) {
        const char *name = sn_dict_name(metrics, i);
        sn_json_set(cx, object, name, sn_json_number(sn_dict_real(cx, metrics, name)));
    }
    const char *line = sn_format(cx, "%s\n", sn_json_line(cx, object));
    if (sn_ok(cx))
        sn_file_write(cx, log->file, line, (int64_t)strlen(line));
}

sn_callback *sn_jsonl_logger_new(sn_ctx *cx, const char *dir)
{
    return sn_file_logger_new(cx, dir, (sn_logger_class){.open = open_log, .log = write_line});
}
