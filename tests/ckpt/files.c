#include "base/hash.h"
#include "tests/support/faults.h"
#include "tests/support/test.h"

#include <errno.h>

static sn_dict *sample(double first)
{
    sn_dict *content = sn_dict_new(cx);
    sn_dict_set_tensor(cx, content, "w",
                       sn_transpose(cx, SHAPED(VECTOR((float)first, 2, 3, 4, 5, 6), 2, 3), 0, 1));
    sn_dict_set_tensor(cx, content, "bytes", sn_arange(cx, SN_U8, 3));
    sn_dict_set_tensor(cx, content, "é \"quoted\"", sn_cast(cx, sn_scalar(cx, 1.5), SN_BF16));
    sn_dict_set_tensor(cx, content, "empty", sn_zeros(cx, SN_DIMS(0, 4)));
    sn_dict_set_text(cx, content, "note", "100% 'sure'\n");
    return content;
}

static double first_in(const char *path)
{
    return values_of(sn_dict_tensor(cx, sn_checkpoint_read(cx, path), "w"))[0];
}

TEST(tensors_of_any_layout_and_dtype_come_back_read_only)
{
    const sn_dict *content = sample(1);
    sn_safetensors_write(cx, scratch("plain"), content);
    const sn_dict *back = sn_safetensors_read(cx, scratch("plain"));
    expect(sn_dict_count(back) == 5);
    for (int i = 0; i < 4; i++) {
        sn_tensor *t = sn_dict_tensor(cx, back, sn_dict_name(content, i));
        expect(same_bits(t, sn_dict_tensor_at(content, i)) &&
               sn_tensor_dtype(t) == sn_tensor_dtype(sn_dict_tensor_at(content, i)));
    }
    assert_string_equal(sn_dict_text(cx, back, "note"), "100% 'sure'\n");
    sn_assign(cx, sn_dict_tensor(cx, back, "w"), sn_scalar(cx, 0));
    expect_error(SN_ERR_STATE, "read-only");
    sn_checkpoint_read(cx, scratch("plain"));
    expect_error(SN_ERR_FORMAT, "not a Sennit checkpoint");
}

TEST(a_checkpoint_keeps_values_exactly_also_through_gzip)
{
    sn_dict *content = sample(1);
    sn_dict_set_int(cx, content, "big", INT64_MIN + 1);
    sn_dict_set_text(cx, content, "raw", "%41\xff");
    const double reals[] = {0.1 + 0.2, 3, 1e300, -INFINITY, NAN};
    for (int i = 0; i < 5; i++)
        sn_dict_set_real(cx, content, sn_format(cx, "%d", i), reals[i]);
    for (const char *const *name = SN_NAMES("a.ckpt", "a.ckpt.gz"); *name; name++) {
        sn_checkpoint_write(cx, scratch(*name), content);
        const sn_dict *back = sn_checkpoint_read(cx, scratch(*name));
        expect(sn_dict_count(back) == sn_dict_count(content) &&
               sn_dict_crc32(cx, back) == sn_dict_crc32(cx, content));
        expect(sn_dict_int(cx, back, "big") == INT64_MIN + 1 &&
               sn_dict_kind(back, "1") == SN_KIND_REAL && isnan(sn_dict_real(cx, back, "4")));
        assert_string_equal(sn_dict_text(cx, back, "raw"), "%41\xff");
        for (int i = 0; i < 4; i++)
            expect(sn_dict_real(cx, back, sn_format(cx, "%d", i)) == reals[i]);
    }
}

static void expect_refused(const sn_buffer *file)
{
    sn_scope scope = sn_scope_open(cx);
    expect(!sn_checkpoint_read(cx, write_file("damaged", file->text, file->length)));
    expect(sn_error(cx) == SN_ERR_FORMAT || sn_error(cx) == SN_ERR_UNSUPPORTED ||
           sn_error(cx) == SN_ERR_SHAPE);
    sn_error_clear(cx);
    sn_scope_close(cx, scope);
}

TEST(every_flipped_bit_and_every_missing_byte_is_detected)
{
    sn_checkpoint_write(cx, scratch("a.ckpt"), sample(1));
    sn_buffer *file = read_file(scratch("a.ckpt")), *shorter = sn_buffer_new(cx);
    for (int64_t i = 0; i < file->length; i++) {
        for (int bit = 0; bit < 8; bit++) {
            file->text[i] ^= (char)(1 << bit);
            expect_refused(file);
            file->text[i] ^= (char)(1 << bit);
        }
        shorter->length = 0;
        sn_append_bytes(cx, shorter, file->text, i);
        expect_refused(shorter);
        sn_append_bytes(cx, shorter, file->text + i + 1, file->length - i - 1);
        expect_refused(shorter);
    }
    expect(first_in(write_file("whole", file->text, file->length)) == 1);
}

TEST(a_newer_format_is_refused_as_such)
{
    sn_checkpoint_write(cx, scratch("a.ckpt"), sample(1));
    sn_buffer *file = read_file(scratch("a.ckpt"));
    strstr(file->text + 8, "version\":\"1")[10] = '2';
    sn_checkpoint_read(cx, write_file("newer", file->text, file->length));
    expect_error(SN_ERR_UNSUPPORTED, "version 2, which is newer");
}

static sn_dict *read_made_up(const char *header, int64_t data)
{
    sn_buffer *file = sn_buffer_new(cx);
    sn_append_bytes(cx, file, &(uint64_t){strlen(header)}, 8);
    sn_append(cx, file, "%s%*s", header, (int)data, "");
    return sn_safetensors_read(cx, write_file("made up", file->text, file->length));
}

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

TEST(headers_are_held_to_the_safetensors_rules)
{
    expect(sn_dict_count(read_made_up(" {} ", 0)) == 0);
    expect(
        sn_dict_count(read_made_up("{\"__metadata__\":null," ENTRY("a", "U8", "", "0,1") "," ENTRY(
                                       "", "F32", "1", "1,5") "}",
                                   5)) == 2);
    const struct {
        const char *header;
        int64_t data;
        const char *error;
    } bad[] = {
        {"{" ENTRY("a", "F32", "1", "0,4") "}", 5, "is too long"},
        {"{" ENTRY("a", "F32", "274877906944", "0,1099511627776") "}", 4, "is cut short"},
        {"{" ENTRY("a", "F32", "2", "0,4") "}", 4, "a: F32 [2] takes 8 bytes"},
        {"{" ENTRY("a", "F32", "1.0", "0,4") "}", 4, "its shape is not a list"},
        {"{" ENTRY("a", "F32", "1", "4,8") "}", 8, "follows a gap"},
        {"{" ENTRY("a", "F32", "1", "0,4") "," ENTRY("b", "F32", "1", "0,4") "}", 4, "overlaps"},
        {"{" ENTRY("a", "U8", "1", "0,1") "," ENTRY("a", "U8", "1", "1,2") "}", 2, "duplicate"},
        {"{\"__metadata__\":{\"n\":1}}", 0, "\"n\" is not a string"},
        {"[]", 0, "not an object"},
    };
    for (int i = 0; i < SN_LENGTH(bad); i++) {
        read_made_up(bad[i].header, bad[i].data);
        expect_error(SN_ERR_FORMAT, bad[i].error);
    }
}

TEST(a_save_writes_then_syncs_then_renames_then_syncs_the_folder)
{
    const sn_dict *content = sample(1);
    FAULTS(.short_transfers = true, .fail_at = 5, .error = EINTR);
    sn_checkpoint_write(cx, scratch("a.ckpt"), content);
    assert_string_equal(faults.log, "wsrs");
    expect(first_in(scratch("a.ckpt")) == 1);
}

TEST(a_full_disk_at_any_call_is_an_error_and_leaves_a_whole_checkpoint)
{
    for (const char *const *name = SN_NAMES("a.ckpt", "a.ckpt.gz"); *name; name++) {
        const char *path = scratch(*name);
        for (int call = 1;; call++) {
            sn_checkpoint_write(cx, path, sample(1));
            FAULTS(.fail_at = call, .error = ENOSPC);
            bool failed = sn_checkpoint_write(cx, path, sample(2)) != SN_OK,
                 renamed = strchr(faults.each, 'r') && faults.each[call - 1] != 'r';
            NO_FAULTS();
            if (failed)
                expect_error(SN_ERR_FILE, "No space left on device");
            expect(first_in(path) == (renamed ? 2 : 1) &&
                   !strstr(listing(scratch("."), ""), "draft"));
            if (faults.calls < call) {
                expect(call > 4 && !failed);
                break;
            }
        }
    }
}

static const char *random_text(uint64_t key, bool any_bytes)
{
    static const char *const pieces[] = {"a",  ".",  "%41", "'",   "\"",
                                         "\\", "\n", "é",   "1e5", "\xff"};
    const char *text = "";
    for (uint64_t i = 0; i < sn_hash(key, 99) % 6; i++)
        text = sn_format(cx, "%s%s", text, pieces[sn_hash(key, i) % (any_bytes ? 10 : 9)]);
    return text;
}

static void set_random_entry(sn_dict *dict, uint64_t key)
{
    const char *name = random_text(sn_hash(key, 0), false);
    uint64_t bits = sn_hash(key, 1);
    double real;
    memcpy(&real, &bits, sizeof real);
    sn_tensor *t = sn_uniform(cx, SN_DIMS((int64_t)(bits % 4), (int64_t)(bits / 4 % 5)), -200, 200);
    switch (sn_hash(key, 2) % 5) {
    case 0: sn_dict_set_text(cx, dict, name, random_text(bits, true)); break;
    case 1: sn_dict_set_int(cx, dict, name, (int64_t)bits); break;
    case 2: sn_dict_set_real(cx, dict, name, isnan(real) ? INFINITY : real); break;
    default:
        sn_dict_set_tensor(
            cx, dict, name,
            sn_transpose(cx, sn_cast(cx, t, (sn_dtype)(bits / 20 % (SN_BOOL + 1))), 0, 1));
    }
}

TEST(random_dictionaries_come_back_as_they_were_saved)
{
    FAULTS();
    sn_scope scope = sn_scope_open(cx);
    for (uint64_t round = 0; round < 200; round++, sn_scope_close(cx, scope)) {
        sn_dict *saved = sn_dict_new(cx);
        for (uint64_t i = 0; i < round % 12; i++)
            set_random_entry(saved, sn_hash(round, i));
        const char *path = scratch(round % 4 ? "a.ckpt" : "a.ckpt.gz");
        sn_checkpoint_write(cx, path, saved);
        const sn_dict *loaded = sn_checkpoint_read(cx, path);
        expect(loaded && sn_dict_count(loaded) == sn_dict_count(saved));
        for (int64_t i = 0; i < sn_dict_count(saved); i++) {
            const char *name = sn_dict_name(saved, i);
            sn_tensor *t = sn_dict_tensor_at(saved, i);
            sn_kind kind = sn_dict_kind(saved, name);
            expect(sn_dict_kind(loaded, name) == kind);
            expect(kind == SN_KIND_TEXT
                       ? !strcmp(sn_dict_text(cx, saved, name), sn_dict_text(cx, loaded, name))
                   : kind == SN_KIND_INT
                       ? sn_dict_int(cx, saved, name) == sn_dict_int(cx, loaded, name)
                   : kind == SN_KIND_REAL
                       ? sn_dict_real(cx, saved, name) == sn_dict_real(cx, loaded, name)
                       : same_bits(t, sn_dict_tensor(cx, loaded, name)) &&
                             sn_tensor_dtype(t) ==
                                 sn_tensor_dtype(sn_dict_tensor(cx, loaded, name)));
        }
    }
}
