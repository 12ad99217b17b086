/* metrics.jsonl: one object for each logged step, which starts with its number. */
#include "base/json.h"
#include "base/mapping.h"
#include "callbacks/shared.h"

#include <stdlib.h>
#include <string.h>

#define LINE_START "{\"step\":"

/* The size of the whole lines up to that step. */
static int64_t size_through(const sn_mapping *file, int64_t step)
{
    const char *line = file->bytes, *end = line + file->size;
    for (const char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
         line = newline + 1)
        if (strncmp(line, LINE_START, strlen(LINE_START)) == 0 &&
            strtoll(line + strlen(LINE_START), NULL, 10) > step)
            break;
    return line - file->bytes;
}

static void open_log(sn_ctx *cx, void *state, sn_trainer *trainer, int64_t step)
{
    sn_log_file *log = state;
    sn_open_log_file(cx, log, trainer, "metrics.jsonl");
    const sn_mapping *old = sn_map_file(cx, log->file);
    int64_t size = old ? size_through(old, step) : 0;
    if (old && size < old->size)
        sn_file_truncate(cx, log->file, size);
}

static void write_line(sn_ctx *cx, void *state, int64_t step, const sn_dict *metrics)
{
    sn_buffer *line = sn_buffer_new(cx);
    sn_append(cx, line, LINE_START "%" PRId64, step);
    for (int64_t i = 0; i < sn_dict_count(metrics); i++) {
        sn_append_json_key(cx, line, sn_dict_name(metrics, i));
        sn_append_json_real(cx, line, sn_dict_real(cx, metrics, sn_dict_name(metrics, i)));
    }
    sn_append(cx, line, "}\n");
    if (line)
        sn_file_write(cx, ((sn_log_file *)state)->file, line->text, line->length);
}

sn_callback *sn_jsonl_logger_new(sn_ctx *cx, const char *dir)
{
    return sn_file_logger_new(cx, dir, (sn_logger_class){.open = open_log, .log = write_line});
}
