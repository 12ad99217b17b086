/* Checkpoint files: values come back exactly, damage is detected, and a save is whole or nothing.
 */
#include "base/hash.h"
#include "tests/support/faults.h"
#include "tests/support/test.h"

#include <errno.h>

#define LENGTH_BYTES 8 /* before the header */

/* Its version is the first element of its tensor "w". */
static sn_dict *sample(float version)
{
    sn_dict *content = sn_dict_new(cx);
    sn_tensor *matrix = SHAPED(VECTOR(version, 2, 3, 4, 5, 6), 2, 3);
    sn_dict_set_tensor(cx, content, "w", sn_transpose(cx, matrix, 0, 1));
    sn_dict_set_tensor(cx, content, "bytes", sn_arange(cx, SN_U8, 3));
    sn_dict_set_tensor(cx, content, "é \"quoted\"", sn_cast(cx, sn_scalar(cx, 1.5), SN_BF16));
    sn_dict_set_tensor(cx, content, "empty", sn_zeros(cx, SN_DIMS(0, 4)));
    sn_dict_set_text(cx, content, "note", "100% 'sure'\n");
    return content;
}

static double version_in(const char *path)
{
    return values_of(sn_dict_tensor(cx, sn_checkpoint_read(cx, path), "w"))[0];
}

static sn_buffer *bytes_of_sample(void)
{
    sn_checkpoint_write(cx, scratch("a.ckpt"), sample(1));
    return read_file(scratch("a.ckpt"));
}

/* Round trips */

static bool is_same_real(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static void expect_same_entry(const sn_dict *loaded, const sn_dict *saved, const char *name)
{
    sn_kind kind = sn_dict_kind(saved, name);
    expect(sn_dict_kind(loaded, name) == kind);
    if (kind == SN_KIND_TEXT) {
        expect_text_is(sn_dict_text(cx, loaded, name), sn_dict_text(cx, saved, name));
    } else if (kind == SN_KIND_INT) {
        expect(sn_dict_int(cx, loaded, name) == sn_dict_int(cx, saved, name));
    } else if (kind == SN_KIND_REAL) {
        expect(is_same_real(sn_dict_real(cx, loaded, name), sn_dict_real(cx, saved, name)));
    } else {
        sn_tensor *before = sn_dict_tensor(cx, saved, name);
        sn_tensor *after = sn_dict_tensor(cx, loaded, name);
        expect(same_bits(before, after));
        expect(sn_tensor_dtype(after) == sn_tensor_dtype(before));
    }
}

static void expect_round_trip(const sn_dict *saved, const char *file)
{
    set_case_name("%s", file);
    sn_checkpoint_write(cx, scratch(file), saved);
    const sn_dict *loaded = sn_checkpoint_read(cx, scratch(file));
    expect_ok();
    expect(sn_dict_count(loaded) == sn_dict_count(saved));
    expect(sn_dict_crc32(cx, loaded) == sn_dict_crc32(cx, saved));
    for (int64_t i = 0; i < sn_dict_count(saved); i++) {
        set_case_name("%s in %s", sn_dict_name(saved, i), file);
        expect_same_entry(loaded, saved, sn_dict_name(saved, i));
    }
}

TEST(a_checkpoint_keeps_values_exactly_also_through_gzip)
{
    sn_dict *content = sample(1);
    sn_dict_set_int(cx, content, "an integer that no double holds", INT64_MIN + 1);
    sn_dict_set_text(cx, content, "text that is not UTF-8", "%41\xff");
    sn_dict_set_real(cx, content, "a real of 17 digits", 0.1 + 0.2);
    sn_dict_set_real(cx, content, "a whole real", 3);
    sn_dict_set_real(cx, content, "a huge real", 1e300);
    sn_dict_set_real(cx, content, "minus infinity", -INFINITY);
    sn_dict_set_real(cx, content, "not a number", NAN);
    expect_round_trip(content, "a.ckpt");
    expect_round_trip(content, "a.ckpt.gz");
}

/* The next number of a repeatable random sequence. */
static uint64_t draw(uint64_t *state)
{
    *state = sn_hash(*state, 0);
    return *state;
}

/* Up to five pieces that need escapes or look like them. Only the last kind is not UTF-8. */
static const char *random_text(uint64_t *state, bool any_bytes)
{
    static const char *const pieces[] = {"a",  ".",  "%41", "'",   "\"",
                                         "\\", "\n", "é",   "1e5", "\xff"};
    uint64_t kinds = any_bytes ? SN_LENGTH(pieces) : SN_LENGTH(pieces) - 1;
    uint64_t count = draw(state) % 6;
    const char *text = "";
    for (uint64_t i = 0; i < count; i++)
        text = sn_format(cx, "%s%s", text, pieces[draw(state) % kinds]);
    return text;
}

static double random_real(uint64_t *state)
{
    uint64_t bits = draw(state);
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

/* Transposed, of any dtype, and perhaps empty. */
static sn_tensor *random_matrix(uint64_t *state)
{
    int64_t rows = (int64_t)(draw(state) % 4);
    int64_t columns = (int64_t)(draw(state) % 5);
    sn_dtype dtype = (sn_dtype)(draw(state) % (SN_BOOL + 1));
    sn_tensor *values = sn_uniform(cx, SN_DIMS(rows, columns), -200, 200);
    return sn_transpose(cx, sn_cast(cx, values, dtype), 0, 1);
}

static sn_dict *random_dict(uint64_t *state)
{
    sn_dict *dict = sn_dict_new(cx);
    uint64_t count = draw(state) % 12;
    for (uint64_t i = 0; i < count; i++) {
        const char *name = random_text(state, false);
        switch (draw(state) % 5) {
        case 0: sn_dict_set_text(cx, dict, name, random_text(state, true)); break;
        case 1: sn_dict_set_int(cx, dict, name, (int64_t)draw(state)); break;
        case 2: sn_dict_set_real(cx, dict, name, random_real(state)); break;
        default: sn_dict_set_tensor(cx, dict, name, random_matrix(state));
        }
    }
    return dict;
}

TEST(random_dictionaries_come_back_as_they_were_saved)
{
    FAULTS(); /* none, but this skips the syncs */
    uint64_t state = 0;
    sn_scope scope = sn_scope_open(cx);
    for (int round = 0; round < 200; round++) {
        bool gzipped = draw(&state) % 4 == 0;
        const char *file = sn_format(cx, "%d.ckpt%s", round, gzipped ? ".gz" : "");
        expect_round_trip(random_dict(&state), file);
        remove(scratch(file));
        sn_scope_close(cx, scope);
    }
}

/* The format */

TEST(the_header_starts_with_its_checksum)
{
    const char *header = bytes_of_sample()->text + LENGTH_BYTES;
    expect(sn_starts_with(header, "{\"__metadata__\":{\"sennit.header_crc32\":\""));
}

TEST(a_newer_format_is_refused_as_such)
{
    sn_buffer *file = bytes_of_sample();
    const char *before_version = "\"sennit.version\":\"";
    char *found = strstr(file->text + LENGTH_BYTES, before_version);
    found[strlen(before_version)] = '3';
    sn_checkpoint_read(cx, write_file("newer", file->text, file->length));
    expect_error(SN_ERR_UNSUPPORTED, "version 3, which is newer");
}

/* Damage */

static void expect_refused(const char *bytes, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    expect(!sn_checkpoint_read(cx, write_file("damaged", bytes, count)));
    sn_status status = sn_error(cx);
    expect(status == SN_ERR_FORMAT || status == SN_ERR_UNSUPPORTED || status == SN_ERR_SHAPE);
    sn_error_clear(cx);
    sn_scope_close(cx, scope);
}

TEST(every_flipped_bit_is_detected)
{
    sn_buffer *file = bytes_of_sample();
    for (int64_t at = 0; at < file->length; at++) {
        char sound = file->text[at];
        for (int bit = 0; bit < 8; bit++) {
            set_case_name("bit %d of byte %" PRId64, bit, at);
            file->text[at] = (char)(sound ^ (1 << bit));
            expect_refused(file->text, file->length);
        }
        file->text[at] = sound;
    }
    expect(version_in(write_file("whole", file->text, file->length)) == 1);
}

TEST(a_file_that_ends_early_is_detected)
{
    const sn_buffer *file = bytes_of_sample();
    for (int64_t length = 0; length < file->length; length++) {
        set_case_name("%" PRId64 " bytes", length);
        expect_refused(file->text, length);
    }
}

TEST(every_missing_byte_is_detected)
{
    const sn_buffer *file = bytes_of_sample();
    sn_buffer *shorter = sn_buffer_new(cx);
    for (int64_t at = 0; at < file->length; at++) {
        set_case_name("byte %" PRId64, at);
        shorter->length = 0;
        sn_append_bytes(cx, shorter, file->text, at);
        sn_append_bytes(cx, shorter, file->text + at + 1, file->length - at - 1);
        expect_refused(shorter->text, shorter->length);
    }
}

/* Saving */

TEST(a_save_writes_then_syncs_then_renames_then_syncs_the_folder)
{
    const sn_dict *content = sample(1);
    FAULTS(.short_transfers = true, .fail_at = 5, .error = EINTR);
    sn_checkpoint_write(cx, scratch("a.ckpt"), content);
    expect_text_is(changes_made(), "write fsync rename fsync");
    expect(version_in(scratch("a.ckpt")) == 1);
}

/* Saves version 2 over version 1, and the disk is full at this call. Is false if the save made
 * fewer calls than that. */
static bool save_with_full_disk_at(const char *file, int call)
{
    set_case_name("call %d for %s", call, file);
    const char *path = scratch(file);
    sn_checkpoint_write(cx, path, sample(1));
    FAULTS(.fail_at = call, .error = ENOSPC);
    sn_checkpoint_write(cx, path, sample(2));
    NO_FAULTS();

    bool reached = faults.calls >= call;
    if (reached && !sn_ok(cx))
        expect_error(SN_ERR_FILE, "No space left on device");
    expect_ok();

    bool tried_to_rename = strstr(calls_made(), "rename") != NULL;
    bool renamed = tried_to_rename && strcmp(call_name(call), "rename") != 0;
    expect(version_in(path) == (renamed ? 2 : 1));
    expect_text_lacks(listing(scratch("."), ""), "draft");
    return reached;
}

TEST(a_full_disk_at_any_call_is_an_error_and_leaves_a_whole_checkpoint)
{
    for (const char *const *file = SN_NAMES("a.ckpt", "a.ckpt.gz"); *file; file++) {
        int call = 1;
        while (save_with_full_disk_at(*file, call))
            call++;
        expect(call > 4);
    }
}
