/* TensorBoard's event files: protocol buffers in checksummed records. Each fit starts a new file,
 * because a torn record hides whatever follows it. Its START event tells readers to forget the
 * steps that will come again. */
#include "base/os.h"
#include "callbacks/log_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "events.out.tfevents."
#define FILE_VERSION "brain.Event:2"

#define CRC32C_POLYNOMIAL 0x82f63b78u /* Castagnoli's, which is not zlib's */
#define CRC_MASK_DELTA 0xa282ead8u

/* In a protocol buffer, a field starts with a tag: its number and its wire type. */
#define WIRE_TYPE_BITS 3
#define TAG(number, wire_type) ((number) << WIRE_TYPE_BITS | (wire_type))
#define VARINT_MORE 0x80 /* set in each byte of a varint but the last; the rest hold 7 bits */

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

enum {
    EVENT_WALL_TIME = TAG(1, WIRE_FIXED64),
    EVENT_STEP = TAG(2, WIRE_VARINT),
    EVENT_FILE_VERSION = TAG(3, WIRE_BYTES),
    EVENT_SUMMARY = TAG(5, WIRE_BYTES),
    EVENT_SESSION_LOG = TAG(7, WIRE_BYTES),
    SUMMARY_VALUE = TAG(1, WIRE_BYTES),
    VALUE_TAG = TAG(1, WIRE_BYTES),
    VALUE_SIMPLE = TAG(2, WIRE_FIXED32),
    SESSION_STATUS = TAG(1, WIRE_VARINT),
    STATUS_START = 1,
};

/* Four bits at a time, from a table that is cheap enough to fill for each call. */
static uint32_t crc32c(const uint8_t *bytes, int64_t count)
{
    uint32_t table[16];
    for (uint32_t nibble = 0; nibble < 16; nibble++) {
        uint32_t entry = nibble;
        for (int bit = 0; bit < 4; bit++)
            entry = (entry & 1) ? (entry >> 1) ^ CRC32C_POLYNOMIAL : entry >> 1;
        table[nibble] = entry;
    }
    uint32_t crc = ~0u;
    for (int64_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        crc = (crc >> 4) ^ table[crc & 15];
        crc = (crc >> 4) ^ table[crc & 15];
    }
    return ~crc;
}

/* Appends bytes and then their checksum, under TensorFlow's mask. */
static void put_checked(sn_ctx *cx, sn_buffer *out, const void *bytes, int64_t count)
{
    uint32_t crc = crc32c(bytes, count);
    uint32_t masked = ((crc >> 15) | (crc << 17)) + CRC_MASK_DELTA;
    sn_append_bytes(cx, out, bytes, count);
    sn_append_bytes(cx, out, &masked, sizeof masked);
}

static void put_byte(sn_ctx *cx, sn_buffer *out, uint8_t byte)
{
    sn_append_bytes(cx, out, &byte, 1);
}

static void put_varint(sn_ctx *cx, sn_buffer *out, uint64_t value)
{
    while (value >= VARINT_MORE) {
        put_byte(cx, out, (uint8_t)(value | VARINT_MORE));
        value >>= 7;
    }
    put_byte(cx, out, (uint8_t)value);
}

static void put_fixed(sn_ctx *cx, sn_buffer *out, unsigned tag, const void *value, int64_t size)
{
    put_varint(cx, out, tag);
    sn_append_bytes(cx, out, value, size);
}

/* A string or a nested message. */
static void put_bytes(sn_ctx *cx, sn_buffer *out, unsigned tag, const void *bytes, int64_t count)
{
    put_varint(cx, out, tag);
    put_varint(cx, out, (uint64_t)count);
    sn_append_bytes(cx, out, bytes, count);
}

/* One record: the length of the event, and the event, each with its checksum. */
static void write_event(sn_ctx *cx, sn_file *file, int64_t step, unsigned tag, const void *bytes,
                        int64_t count)
{
    sn_buffer *event = sn_buffer_new(cx);
    sn_buffer *record = sn_buffer_new(cx);
    double wall_time = sn_wall_seconds();
    put_fixed(cx, event, EVENT_WALL_TIME, &wall_time, sizeof wall_time);
    put_varint(cx, event, EVENT_STEP);
    put_varint(cx, event, (uint64_t)step);
    put_bytes(cx, event, tag, bytes, count);
    if (!sn_ok(cx))
        return;
    put_checked(cx, record, &event->length, sizeof event->length);
    put_checked(cx, record, event->text, event->length);
    sn_file_write(cx, file, record->text, record->length);
}

/* Files are read in the order of their names, so a new one's time must be the latest. */
static int64_t next_timestamp(sn_ctx *cx, const char *folder)
{
    int64_t timestamp = (int64_t)sn_wall_seconds();
    const char *const *names = sn_list_folder(cx, folder);
    for (int64_t i = 0; names[i]; i++) {
        if (!sn_starts_with(names[i], PREFIX))
            continue;
        int64_t used = strtoll(names[i] + strlen(PREFIX), NULL, 10);
        timestamp = sn_imax(timestamp, sn_imin(used, INT64_MAX - 1) + 1);
    }
    return timestamp;
}

static void start_file(sn_ctx *cx, sn_log_file *log)
{
    sn_trainer_claim(cx, log->trainer, log->folder);
    int64_t timestamp = next_timestamp(cx, log->folder);
    const char *name = sn_format(cx, PREFIX "%010" PRId64 ".sennit.%d.0", timestamp, (int)getpid());
    const char *path = sn_path(cx, log->folder, name);
    SN_HOLD(log->file, sn_file_open(cx, path, O_WRONLY | O_CREAT | O_EXCL));

    const uint8_t start[] = {SESSION_STATUS, STATUS_START};
    write_event(cx, log->file, 0, EVENT_FILE_VERSION, FILE_VERSION, (int64_t)strlen(FILE_VERSION));
    write_event(cx, log->file, log->first_step, EVENT_SESSION_LOG, start, sizeof start);
}

static void open_log(sn_ctx *cx, void *state, sn_trainer *trainer, int64_t step)
{
    sn_log_file *log = state;
    log->trainer = trainer;
    sn_trainer_claim(cx, trainer, log->folder);
    SN_HOLD(log->file, NULL);
    log->first_step = step > 0 ? step + 1 : 0; /* a fresh start replaces any step 0 too */
}

static void write_scalars(sn_ctx *cx, void *state, int64_t step, const sn_dict *metrics)
{
    sn_log_file *log = state;
    if (!log->file)
        start_file(cx, log);
    sn_buffer *summary = sn_buffer_new(cx);
    sn_buffer *value = sn_buffer_new(cx);
    for (int64_t i = 0; i < sn_dict_count(metrics) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(metrics, i);
        float scalar = (float)sn_dict_real(cx, metrics, name);
        value->length = 0;
        put_bytes(cx, value, VALUE_TAG, name, (int64_t)strlen(name));
        put_fixed(cx, value, VALUE_SIMPLE, &scalar, sizeof scalar);
        put_bytes(cx, summary, SUMMARY_VALUE, value->text, value->length);
    }
    if (sn_ok(cx))
        write_event(cx, log->file, step, EVENT_SUMMARY, summary->text, summary->length);
}

sn_callback *sn_tensorboard_logger_new(sn_ctx *cx, const char *dir)
{
    return sn_file_logger_new(cx, dir, (sn_logger_class){.open = open_log, .log = write_scalars});
}
