#include "tests/support/test.h"

#include "base/temp_file.h"

static sn_tensor *fetched(sn_data *data, int64_t index, const char *name)
{
    return sn_dict_tensor(cx, sn_data_fetch(cx, data, &index, 1), name);
}

TEST(a_file_needs_one_token_more_than_a_window)
{
    for (const int64_t *size = (int64_t[]){0, 1, 8, -1}; *size >= 0; size++) {
        sn_data_open(cx, write_corpus("short.txt", *size), &(sn_data_opts){.seq = 8});
        expect_error(SN_ERR_SHAPE, "short.txt is too short");
    }
    sn_data_open(cx, scratch("short.txt"), &(sn_data_opts){.seq = 8});
    expect_error(SN_ERR_SHAPE,
                 "short.txt is too short: it has 8 tokens, and one window of 8 needs 9");
    expect(sn_data_length(
               sn_data_open(cx, write_corpus("nine.txt", 9), &(sn_data_opts){.seq = 8})) == 1);
}

TEST(a_missing_file_or_a_folder_is_named)
{
    sn_data_open(cx, scratch("none.txt"), &(sn_data_opts){.seq = 8});
    expect_error(SN_ERR_FILE, "none.txt: cannot open: No such file");
    sn_data_open(cx, scratch("."), &(sn_data_opts){.seq = 8});
    expect_error(SN_ERR_FILE, "Is a directory");
}

TEST(windows_score_every_byte_but_the_first_once)
{
    sn_data *data =
        sn_data_open(cx, write_file("bytes", "\0\xff\r\n\5\6", 6), &(sn_data_opts){.seq = 3});
    expect(sn_data_length(data) == 2);
    expect_values(fetched(data, 0, "inputs"), 0, 255, 13);
    expect_values(fetched(data, 0, "targets"), 255, 13, 10);
    expect_values(fetched(data, 1, "inputs"), 10, 5, 0);
    expect_values(fetched(data, 1, "targets"), 5, 6, SN_IGNORE);
    fetched(data, 2, "inputs");
    expect_error(SN_ERR_RANGE, "no sample 2 among 2");
}

TEST(an_id_outside_the_vocabulary_is_reported_with_its_offset)
{
    sn_data *data = sn_data_open(cx, write_text("ids", "\1\2\3\4\5\6\7z\1\2"),
                                 &(sn_data_opts){.seq = 2, .vocab = 16, .from = 0.5});
    fetched(data, 0, "inputs");
    expect_error(SN_ERR_RANGE, "ids: id 122, at offset 7, is outside the vocabulary of 16");
}

TEST(gzip_gives_the_same_data_and_damage_to_it_is_an_error)
{
    sn_buffer *text = read_file(write_corpus("a.txt", 300000));
    sn_write_whole(cx, scratch("a.txt.gz"), text->text, text->length);
    sn_data_opts opts = {.seq = 16};
    uint64_t plain = sn_data_fingerprint(cx, sn_data_open(cx, scratch("a.txt"), &opts));
    expect(plain == sn_data_fingerprint(cx, sn_data_open(cx, scratch("a.txt.gz"), &opts)));
    text->text[200000] ^= 1;
    expect(plain !=
           sn_data_fingerprint(
               cx, sn_data_open(cx, write_file("b.txt", text->text, text->length), &opts)));

    rename(scratch("a.txt.gz"), scratch("packed"));
    sn_buffer *packed = read_file(scratch("packed"));
    sn_data_open(cx, write_file("cut.gz", packed->text, packed->length - 5), &opts);
    expect_error(SN_ERR_FORMAT, "cut.gz: not a sound gzip file: it is cut short");
    sn_buffer *twice = read_file(scratch("packed"));
    sn_append_bytes(cx, twice, packed->text, packed->length);
    expect(sn_tensor_count(
               sn_ids_open(cx, write_file("two.gz", twice->text, twice->length), NULL)) == 600000);
}

TEST(a_real_series_gives_whole_windows_with_targets_ahead)
{
    sn_tensor *series = SHAPED(sn_arange(cx, SN_F32, 20), 10, 2);
    sn_data *data =
        sn_data_windows(cx, series, &(sn_data_opts){.seq = 3, .stride = 2, .horizon = 2});
    expect(sn_data_length(data) == 3);
    expect_shape(fetched(data, 2, "inputs"), 1, 3, 2);
    expect_values(fetched(data, 2, "targets"), 12, 13, 14, 15, 16, 17);
}

TEST(rows_come_under_their_names_and_must_be_equally_many)
{
    sn_dict *tensors = sn_dict_new(cx);
    sn_dict_set_tensor(cx, tensors, "x",
                       sn_transpose(cx, SHAPED(sn_arange(cx, SN_F32, 6), 2, 3), 0, 1));
    sn_dict_set_tensor(cx, tensors, "label", IDS(7, 8, 9));
    const sn_dict *batch = sn_data_fetch(cx, sn_data_rows(cx, tensors), (int64_t[]){2, 0}, 2);
    expect_values(sn_dict_tensor(cx, batch, "x"), 2, 5, 0, 3);
    expect_values(sn_dict_tensor(cx, batch, "label"), 9, 7);
    sn_dict_set_tensor(cx, tensors, "label", IDS(7, 8));
    sn_data_rows(cx, tensors);
    expect_error(SN_ERR_SHAPE, "\"label\" is [2], but the first tensor has 3 rows");
}

TEST(a_fingerprint_follows_the_content_and_not_the_name)
{
    uint64_t prints[3];
    for (int i = 0; i < 3; i++) {
        const char *path = write_text(sn_format(cx, "%d", i), i < 2 ? "abcdefghi" : "abcdXfghi");
        prints[i] = sn_data_fingerprint(cx, sn_data_open(cx, path, &(sn_data_opts){.seq = 4}));
    }
    expect(prints[0] == prints[1] && prints[0] != prints[2]);
}
