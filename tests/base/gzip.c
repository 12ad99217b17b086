/* What may follow the end of a gzip file's member. */
#include "tests/support/rows.h"

#include "base/gzip.h"

#include <fcntl.h>

static void append_member(sn_file *file, const char *text)
{
    sn_gzip_write(cx, sn_gzip_new(cx), file, text, (int64_t)strlen(text), true);
}

static sn_file *padded_member(int64_t zeros)
{
    sn_file *file = sn_file_open(cx, scratch("text.gz"), O_WRONLY | O_CREAT);
    append_member(file, "one");
    sn_file_write(cx, file, sn_array(cx, zeros, 1), zeros);
    return file;
}

static const char *decompressed(void)
{
    sn_file *from = sn_file_open(cx, scratch("text.gz"), O_RDONLY);
    sn_file *to = sn_file_open(cx, scratch("text"), O_WRONLY | O_CREAT);
    return sn_gunzip(cx, from, to) ? read_file(scratch("text"))->text : "";
}

static const struct {
    const char *name;
    int64_t zeros;
} paddings[] = {
    {.name = "one", .zeros = 1},
    {.name = "more than a read takes", .zeros = 200000},
};

TEST_ROWS(trailing_zeros_are_passed_over, paddings)
{
    padded_member(row->zeros);
    expect_text_is(decompressed(), "one");
}

TEST(a_member_after_zeros_is_read)
{
    append_member(padded_member(512), " two");
    expect_text_is(decompressed(), "one two");
}

TEST(other_bytes_after_zeros_are_refused)
{
    sn_file_write(cx, padded_member(512), "junk", 4);
    decompressed();
    expect_error(SN_ERR_FORMAT, "text.gz: not a sound gzip file");
}
