/* The token files of NumPy, nanoGPT and llm.c. */
#include "tests/support/runs.h"

#define FIXTURES "tests/fixtures/hub/"

/* NumPy */

static const char *write_npy(const char *descr, const char *shape, const void *data, int64_t bytes)
{
    const char *header =
        sn_format(cx, "{'descr': '%s', 'fortran_order': False, 'shape': %s, }", descr, shape);
    const uint16_t header_length = 70;
    sn_buffer *file = sn_buffer_new(cx);
    sn_append_bytes(cx, file, "\x93NUMPY\1\0", 8);
    sn_append_bytes(cx, file, &header_length, sizeof header_length);
    sn_append(cx, file, "%-*s\n", header_length - 1, header);
    sn_append_bytes(cx, file, data, bytes);
    return write_file("ids.npy", file->text, file->length);
}

TEST(a_numpy_matrix_is_read_flat)
{
    const int64_t ids[] = {70000, 3};
    expect_values(sn_ids_open(cx, write_npy("<i8", "(2, 1)", ids, sizeof ids), NULL), 70000, 3);
}

TEST(a_numpy_file_with_fewer_ids_than_its_shape_is_refused)
{
    sn_ids_open(cx, write_npy("<u2", "(9,)", "abcd", 4), NULL);
    expect_error(SN_ERR_FORMAT, "ids.npy: its 4 bytes of data are not 9 ids of u16");
}

TEST(a_numpy_file_of_floats_is_refused)
{
    sn_ids_open(cx, write_npy("<f4", "(1,)", "abcd", 4), NULL);
    expect_error(SN_ERR_UNSUPPORTED, "its dtype is '<f4'");
}

static outcome tokenize_to_npy(void)
{
    write_corpus("text", 1000);
    return sennit("tokenize " FIXTURES "gpt2 @text --out @ids.npy");
}

TEST(the_command_writes_the_ids_of_a_text)
{
    expect_exit(tokenize_to_npy(), 0);
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "gpt2");
    const sn_buffer *text = read_file(scratch("text"));
    expect_same(sn_ids_open(cx, scratch("ids.npy"), tokenizer),
                sn_encode(cx, tokenizer, text->text, text->length, NULL));
}

TEST(the_command_does_not_replace_a_file_of_ids)
{
    expect_exit(tokenize_to_npy(), 0);
    expect_exit(tokenize_to_npy(), 1);
}

TEST(ids_from_another_tokenizer_are_refused)
{
    expect_exit(tokenize_to_npy(), 0);
    expect_text(sennit("eval " FIXTURES "llama @ids.npy").err, "made with another tokenizer");
}

TEST(more_ids_than_are_written_at_once_come_back)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS((1 << 20) + 5), 50000);
    sn_ids_write(cx, scratch("ids.npy"), ids, NULL);
    expect_same(sn_ids_open(cx, scratch("ids.npy"), NULL), ids);
}

/* nanoGPT */

static const char *write_nanogpt(void)
{
    const uint16_t ids[] = {1, 2, 50000, 4};
    return write_file("train.bin", ids, sizeof ids);
}

TEST(a_nanogpt_file_is_bare_u16)
{
    expect_values(sn_ids_open(cx, write_nanogpt(), NULL), 1, 2, 50000, 4);
}

TEST(an_id_that_the_model_lacks_is_named_with_its_offset)
{
    write_nanogpt();
    expect_text(sennit("eval " FIXTURES "gpt2 @train.bin").err,
                "id 50000, at offset 2, is outside the vocabulary of 340");
}

TEST(nanogpts_ids_of_characters_are_refused_for_a_model_with_a_tokenizer)
{
    write_nanogpt();
    write_text("meta.pkl", "");
    expect_text(sennit("eval " FIXTURES "gpt2 @train.bin").err, "ids of characters");
}

/* llm.c */

typedef struct llmc_file {
    int32_t magic;
    int32_t version;
    int32_t count;
    int32_t unused[253];
    union {
        uint16_t narrow[4];
        uint32_t wide[2];
    };
} llmc_file;

static const llmc_file gpt2_file = {
    .magic = 20240520, .version = 1, .count = 4, .narrow = {62464, 1, 9, 0}};
static const llmc_file llama_file = {
    .magic = 20240801, .version = 7, .count = 2, .wide = {128000, 9}};

TEST(an_llmc_file_for_gpt2_has_u16)
{
    const char *path = write_file("narrow.bin", &gpt2_file, sizeof gpt2_file);
    expect_values(sn_ids_open(cx, path, NULL), 62464, 1, 9, 0);
}

TEST(an_llmc_file_for_llama_has_u32)
{
    const char *path = write_file("wide.bin", &llama_file, sizeof llama_file);
    expect_values(sn_ids_open(cx, path, NULL), 128000, 9);
}

TEST(an_llmc_file_that_is_cut_short_is_refused)
{
    sn_ids_open(cx, write_file("cut.bin", &gpt2_file, sizeof gpt2_file - 2), NULL);
    expect_error(SN_ERR_FORMAT, "are not 4 ids");
}
