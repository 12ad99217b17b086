/* The data sources of windows and of rows. */
#include "tests/support/test.h"

#include "base/temp_file.h"

static sn_tensor *fetched(sn_data *data, int64_t index, const char *name)
{
    return sn_dict_tensor(cx, sn_data_fetch(cx, data, &index, 1), name);
}

static sn_data *windows_of(const char *path, int64_t seq)
{
    return sn_data_open(cx, path, &(sn_data_opts){.seq = seq});
}

static uint64_t fingerprint_of(const char *path)
{
    return sn_data_fingerprint(cx, windows_of(path, 4));
}

/* Windows */

TEST(a_file_needs_one_token_more_than_a_window)
{
    static const struct {
        const char *name;
        int64_t count;
    } too_few[] = {
        {.name = "0 tokens", .count = 0},
        {.name = "1 token", .count = 1},
        {.name = "8 tokens", .count = 8},
    };
    for (int i = 0; i < SN_LENGTH(too_few); i++) {
        set_case_name("%s", too_few[i].name);
        const char *message = sn_format(
            cx, "short.txt is too short: it has %s, and one window of 8 needs 9", too_few[i].name);
        windows_of(write_corpus("short.txt", too_few[i].count), 8);
        expect_error(SN_ERR_SHAPE, message);
    }
    set_case_name("9 tokens");
    expect(sn_data_length(windows_of(write_corpus("nine.txt", 9), 8)) == 1);
}

TEST(a_missing_file_is_named)
{
    windows_of(scratch("none.txt"), 8);
    expect_error(SN_ERR_FILE, "none.txt: cannot open: No such file");
}

TEST(a_folder_is_no_data)
{
    windows_of(scratch("."), 8);
    expect_error(SN_ERR_FILE, "Is a directory");
}

TEST(windows_score_every_byte_but_the_first_once)
{
    const uint8_t bytes[] = {0, 255, '\r', '\n', 5, 6};
    sn_data *data = windows_of(write_file("bytes", bytes, sizeof bytes), 3);
    expect(sn_data_length(data) == 2);
    expect_values(fetched(data, 0, "inputs"), 0, 255, '\r');
    expect_values(fetched(data, 0, "targets"), 255, '\r', '\n');
    expect_values(fetched(data, 1, "inputs"), '\n', 5, 0);
    expect_values(fetched(data, 1, "targets"), 5, 6, SN_IGNORE);
}

TEST(a_sample_past_the_last_is_an_error)
{
    fetched(windows_of(write_corpus("text", 6), 3), 2, "inputs");
    expect_error(SN_ERR_RANGE, "no sample 2 among 2");
}

TEST(an_id_outside_the_vocabulary_is_reported_with_its_offset)
{
    sn_data_opts second_half = {.seq = 2, .vocab = 16, .from = 0.5};
    sn_data *data = sn_data_open(cx, write_text("ids", "\1\2\3\4\5\6\7z\1\2"), &second_half);
    fetched(data, 0, "inputs");
    expect_error(SN_ERR_RANGE, "ids: id 122, at offset 7, is outside the vocabulary of 16");
}

TEST(a_real_series_gives_whole_windows_with_targets_ahead)
{
    sn_tensor *series = SHAPED(sn_arange(cx, SN_F32, 20), 10, 2);
    sn_data_opts opts = {.seq = 3, .stride = 2, .horizon = 2};
    sn_data *data = sn_data_windows(cx, series, &opts);
    expect(sn_data_length(data) == 3);
    expect_shape(fetched(data, 2, "inputs"), 1, 3, 2);
    expect_values(fetched(data, 2, "targets"), 12, 13, 14, 15, 16, 17);
}

/* The end token is 0, as the padding of inputs is. */
TEST(an_answer_and_its_end_token_score_three_however_it_is_padded)
{
    int64_t scored;
    sn_tensor *targets = IDS(1, 2, 0, SN_IGNORE, SN_IGNORE, SN_IGNORE);
    sn_cross_entropy(cx, NORMAL(6, 4), targets, &(sn_loss_opts){.scored = &scored});
    expect(scored == 3);

    sn_data_opts padded = {.seq = 6, .allow_short = true};
    sn_data *data = sn_data_windows(cx, IDS(3, 1, 2, 0), &padded);
    sn_module *model = sn_lm_open(cx, "tests/fixtures/hub/gpt2", NULL);
    expect(sn_dict_real(cx, sn_evaluate(cx, model, data, NULL), "weight") == 3);
}

/* Fingerprints */

#define LONG_TEXT 300000 /* bytes */

TEST(a_fingerprint_follows_the_content_and_not_the_name)
{
    uint64_t original = fingerprint_of(write_text("original", "abcdefghi"));
    expect(fingerprint_of(write_text("copy", "abcdefghi")) == original);
    expect(fingerprint_of(write_text("edited", "abcdXfghi")) != original);
}

TEST(one_bit_deep_in_a_file_changes_its_fingerprint)
{
    const char *original = write_corpus("a.txt", LONG_TEXT);
    sn_buffer *text = read_file(original);
    text->text[200000] ^= 1;
    const char *edited = write_file("b.txt", text->text, text->length);
    expect(fingerprint_of(edited) != fingerprint_of(original));
}

/* gzip */

/* Writes a.txt, and returns its compressed bytes. */
static sn_buffer *gzipped_corpus(void)
{
    const sn_buffer *text = read_file(write_corpus("a.txt", LONG_TEXT));
    sn_write_whole(cx, scratch("a.txt.gz"), text->text, text->length);
    rename(scratch("a.txt.gz"), scratch("packed")); /* or it would be read decompressed */
    return read_file(scratch("packed"));
}

TEST(gzip_gives_the_same_data)
{
    const sn_buffer *packed = gzipped_corpus();
    const char *path = write_file("b.txt.gz", packed->text, packed->length);
    expect(fingerprint_of(path) == fingerprint_of(scratch("a.txt")));
}

TEST(a_gzip_file_that_is_cut_short_is_an_error)
{
    const sn_buffer *packed = gzipped_corpus();
    windows_of(write_file("cut.gz", packed->text, packed->length - 5), 16);
    expect_error(SN_ERR_FORMAT, "cut.gz: not a sound gzip file: it is cut short");
}

TEST(two_gzip_files_joined_give_both_texts)
{
    const sn_buffer *packed = gzipped_corpus();
    sn_buffer *twice = sn_buffer_new(cx);
    sn_append_bytes(cx, twice, packed->text, packed->length);
    sn_append_bytes(cx, twice, packed->text, packed->length);
    sn_tensor *ids = sn_ids_open(cx, write_file("two.gz", twice->text, twice->length), NULL);
    expect(sn_tensor_count(ids) == 2 * (int64_t)LONG_TEXT);
}

/* Rows */

/* "x" is a transposed [3, 2]. */
static sn_data *rows_with(sn_tensor *labels)
{
    sn_dict *tensors = sn_dict_new(cx);
    sn_tensor *matrix = SHAPED(sn_arange(cx, SN_F32, 6), 2, 3);
    sn_dict_set_tensor(cx, tensors, "x", sn_transpose(cx, matrix, 0, 1));
    sn_dict_set_tensor(cx, tensors, "label", labels);
    return sn_data_rows(cx, tensors);
}

TEST(rows_come_under_their_names)
{
    const int64_t indices[] = {2, 0};
    const sn_dict *batch = sn_data_fetch(cx, rows_with(IDS(7, 8, 9)), indices, SN_LENGTH(indices));
    expect_values(sn_dict_tensor(cx, batch, "x"), 2, 5, 0, 3);
    expect_values(sn_dict_tensor(cx, batch, "label"), 9, 7);
}

TEST(the_tensors_must_have_equally_many_rows)
{
    rows_with(IDS(7, 8));
    expect_error(SN_ERR_SHAPE, "\"label\" is [2], but the first tensor has 3 rows");
}
