/* Plain safetensors files: what comes back from one, and which headers are accepted. */
#include "tests/support/test.h"

#define NOTE "100% 'sure'\n"

/* Saves tensors of several layouts and dtypes, and a text. Returns them. */
static const sn_dict *save_sample(const char *path)
{
    sn_dict *content = sn_dict_new(cx);
    sn_tensor *matrix = SHAPED(VECTOR(1, 2, 3, 4, 5, 6), 2, 3);
    sn_dict_set_tensor(cx, content, "transposed", sn_transpose(cx, matrix, 0, 1));
    sn_dict_set_tensor(cx, content, "bytes", sn_arange(cx, SN_U8, 3));
    sn_dict_set_tensor(cx, content, "é \"quoted\"", sn_cast(cx, sn_scalar(cx, 1.5), SN_BF16));
    sn_dict_set_tensor(cx, content, "empty", sn_zeros(cx, SN_DIMS(0, 4)));
    sn_dict_set_text(cx, content, "note", NOTE);
    sn_safetensors_write(cx, path, content);
    return content;
}

TEST(text_and_tensors_of_any_layout_and_dtype_come_back)
{
    const sn_dict *saved = save_sample(scratch("plain"));
    const sn_dict *loaded = sn_safetensors_read(cx, scratch("plain"));
    expect(sn_dict_count(loaded) == 5);
    expect_text_is(sn_dict_text(cx, loaded, "note"), NOTE);

    const char *const *names = SN_NAMES("transposed", "bytes", "é \"quoted\"", "empty");
    for (const char *const *name = names; *name; name++) {
        set_case_name("%s", *name);
        sn_tensor *before = sn_dict_tensor(cx, saved, *name);
        sn_tensor *after = sn_dict_tensor(cx, loaded, *name);
        expect(same_bits(after, before));
        expect(sn_tensor_dtype(after) == sn_tensor_dtype(before));
    }
}

TEST(tensors_come_back_read_only)
{
    save_sample(scratch("plain"));
    const sn_dict *loaded = sn_safetensors_read(cx, scratch("plain"));
    sn_assign(cx, sn_dict_tensor(cx, loaded, "transposed"), sn_scalar(cx, 0));
    expect_error(SN_ERR_STATE, "read-only");
}

TEST(a_plain_file_is_no_checkpoint)
{
    save_sample(scratch("plain"));
    sn_checkpoint_read(cx, scratch("plain"));
    expect_error(SN_ERR_FORMAT, "not a Sennit checkpoint");
}

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

TEST(a_header_is_compact_and_padded_and_puts_wide_dtypes_first)
{
    sn_dict *content = sn_dict_new(cx);
    sn_dict_set_tensor(cx, content, "a", sn_arange(cx, SN_U8, 3));
    sn_dict_set_tensor(cx, content, "b", sn_zeros(cx, SN_DIMS(1, 2)));
    sn_safetensors_write(cx, scratch("plain"), content);

    const sn_buffer *file = read_file(scratch("plain"));
    int64_t length;
    memcpy(&length, file->text, sizeof length);
    expect(length % 8 == 0);
    expect_text(file->text + sizeof length,
                "{\"__metadata__\":{}," ENTRY("b", "F32", "1,2", "0,8") "," ENTRY("a", "U8", "3",
                                                                                  "8,11") "}");
}

static sn_dict *read_made_up(const char *header, int data_bytes)
{
    uint64_t length = strlen(header);
    sn_buffer *file = sn_buffer_new(cx);
    sn_append_bytes(cx, file, &length, sizeof length);
    sn_append(cx, file, "%s%*s", header, data_bytes, "");
    return sn_safetensors_read(cx, write_file("made up", file->text, file->length));
}

TEST(a_header_may_be_empty_and_have_spaces_around_it)
{
    expect(sn_dict_count(read_made_up(" {} ", 0)) == 0);
    expect_ok();
}

TEST(null_metadata_a_scalar_an_empty_name_and_an_unaligned_tensor_are_accepted)
{
    const char *scalar = ENTRY("a", "U8", "", "0,1");
    const char *unaligned = ENTRY("", "F32", "1", "1,5");
    const char *header = sn_format(cx, "{\"__metadata__\":null,%s,%s}", scalar, unaligned);
    expect(sn_dict_count(read_made_up(header, 5)) == 2);
}

TEST(a_header_that_breaks_a_rule_is_refused)
{
    const struct {
        const char *name;
        const char *header;
        int data_bytes;
        const char *error;
    } cases[] = {
        {.name = "a byte too many",
         .header = "{" ENTRY("a", "F32", "1", "0,4") "}",
         .data_bytes = 5,
         .error = "is too long"},
        {.name = "a terabyte that is not there",
         .header = "{" ENTRY("a", "F32", "274877906944", "0,1099511627776") "}",
         .data_bytes = 4,
         .error = "is cut short"},
        {.name = "offsets that do not fit the shape",
         .header = "{" ENTRY("a", "F32", "2", "0,4") "}",
         .data_bytes = 4,
         .error = "a: F32 [2] takes 8 bytes"},
        {.name = "a real number as a size",
         .header = "{" ENTRY("a", "F32", "1.0", "0,4") "}",
         .data_bytes = 4,
         .error = "its shape is not a list"},
        {.name = "a gap",
         .header = "{" ENTRY("a", "F32", "1", "4,8") "}",
         .data_bytes = 8,
         .error = "follows a gap"},
        {.name = "an overlap",
         .header = "{" ENTRY("a", "F32", "1", "0,4") "," ENTRY("b", "F32", "1", "0,4") "}",
         .data_bytes = 4,
         .error = "overlaps"},
        {.name = "one name twice",
         .header = "{" ENTRY("a", "U8", "1", "0,1") "," ENTRY("a", "U8", "1", "1,2") "}",
         .data_bytes = 2,
         .error = "duplicate"},
        {.name = "a number as metadata",
         .header = "{\"__metadata__\":{\"n\":1}}",
         .error = "\"n\" is not a string"},
        {.name = "a list", .header = "[]", .error = "not an object"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        read_made_up(cases[i].header, cases[i].data_bytes);
        expect_error(SN_ERR_FORMAT, cases[i].error);
    }
}
