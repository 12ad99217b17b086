/* TensorBoard's event files: protocol buffers in checksummed records. Each fit starts a new file,
 * because a torn record hides whatever follows it. Its START event tells readers to forget the
 * steps that will come again. */
#include "base/os.h"
#include "callbacks/shared.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "events.out.tfevents."

/* A tag is a field's number and its wire type. */
enum {
    EVENT_WALL_TIME = 1 << 3 | 1,
    EVENT_STEP = 2 << 3 | 0,
    EVENT_FILE_VERSION = 3 << 3 | 2,
    EVENT_SUMMARY = 5 << 3 | 2,
    EVENT_SESSION_LOG = 7 << 3 | 2,
    SUMMARY_VALUE = 1 << 3 | 2,
    VALUE_TAG = 1 << 3 | 2,
    VALUE_SIMPLE = 2 << 3 | 5,
    SESSION_STATUS = 1 << 3 | 0,
    STATUS_START = 1,
};

/* CRC-32C, which is not zlib's, four bits at a time; then TensorFlow's mask. */
static uint32_t masked_crc(const void *bytes, int64_t count)
{
    uint32_t table[16], crc = ~0u;
    for (uint32_t i = 0; i < 16; i++) {
        table[i] = i;
        for (int bit = 0; bit < 4; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0x82f63b78 : 0);
    }
    for (int64_t i = 0; i < count; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

static void put_varint(sn_ctx *cx, sn_buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        sn_append_bytes(cx, out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    sn_append_bytes(cx, out, &(uint8_t){(uint8_t)value}, 1);
}

static void put_field(sn_ctx *cx, sn_buffer *out, unsigned tag, const void *bytes, int64_t count)
{
    put_varint(cx, out, tag);
    if ((tag & 7) == 2)
        put_varint(cx, out, (uint64_t)count);
    sn_append_bytes(cx, out, bytes, count);
}

static void write_event(sn_ctx *cx, sn_file *file, int64_t step, unsigned tag, const void *bytes,
                        int64_t count)
{
    sn_buffer *event = sn_buffer_new(cx), *record = sn_buffer_new(cx);
    put_field(cx, event, EVENT_WALL_TIME, &(double){sn_wall_seconds()}, 8);
    put_varint(cx, event, EVENT_STEP);
    put_varint(cx, event, (uint64_t)step);
    put_field(cx, event, tag, bytes, count);
    if (!sn_ok(cx))
        return;
    sn_append_bytes(cx, record, &event->length, 8);
    sn_append_bytes(cx, record, &(uint32_t){masked_crc(&event->length, 8)}, 4);
    sn_append_bytes(cx, record, event->text, event->length);
    sn_append_bytes(cx, record, &(uint32_t){masked_crc(event->text, event->length)}, 4);
    sn_file_write(cx, file, record->text, record->length);
}

/* Files are read in the order of their names, so this one's time must be the latest. */
static void start_file(sn_ctx *cx, sn_log_file *log)
{
    int64_t time = (int64_t)sn_wall_seconds();
    for (const char *const *name = sn_list_folder(cx, log->folder); *name; name++)
        if (sn_starts_with(*name, PREFIX))
            time = sn_imax(time,
                           sn_imin(strtoll(*name + strlen(PREFIX), NULL, 10), INT64_MAX - 1) + 1);
    const char *name = sn_format(cx, PREFIX "%010" PRId64 ".sennit.%d.0", time, (int)getpid());
    SN_HOLD(log->file,
            sn_file_open(cx, sn_path(cx, log->folder, name), O_WRONLY | O_CREAT | O_EXCL));
    const char *version = "brain.Event:2";
    write_event(cx, log->file, 0, EVENT_FILE_VERSION, version, (int64_t)strlen(version));
    write_event(cx, log->file, log->first_step, EVENT_SESSION_LOG,
                (uint8_t[]){SESSION_STATUS, STATUS_START}, 2);
}

static void open_log(sn_ctx *cx, void *state, sn_trainer *trainer, int64_t step)
{
    sn_log_file *log = state;
    sn_trainer_claim(cx, trainer, log->folder);
    SN_HOLD(log->file, NULL);
    log->first_step = step + 1;
}

static void write_scalars(sn_ctx *cx, void *state, int64_t step, const sn_dict *metrics)
{
    sn_log_file *log = state;
    if (!log->file)
        start_file(cx, log);
    sn_buffer *summary = sn_buffer_new(cx), *value = sn_buffer_new(cx);
    for (int64_t i = 0; i < sn_dict_count(metrics) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(metrics, i);
        value->length = 0;
        put_field(cx, value, VALUE_TAG, name, (int64_t)strlen(name));
        put_field(cx, value, VALUE_SIMPLE, &(float){(float)sn_dict_real(cx, metrics, name)}, 4);
        put_field(cx, summary, SUMMARY_VALUE, value->text, value->length);
    }
    if (sn_ok(cx))
        write_event(cx, log->file, step, EVENT_SUMMARY, summary->text, summary->length);
}

sn_callback *sn_tensorboard_logger_new(sn_ctx *cx, const char *dir)
{
    return sn_file_logger_new(cx, dir, (sn_logger_class){.open = open_log, .log = write_scalars});
}
