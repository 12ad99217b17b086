/* Past each limit, the input is refused, and the refusal needs little memory. */
#include "base/temp_file.h"
#include "tests/support/runs.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)

static void expect_cheap_refusal(sn_status status, const char *text)
{
    expect_error(status, text);
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) < 32 * MIB);
}

static char *repeated(char c, int64_t count)
{
    return memset(sn_alloc(cx, (size_t)count + 1, NULL), c, (size_t)count);
}

/* It starts so, and the rest is a hole. */
static const char *huge_file(const char *name, const char *start)
{
    const char *path = write_text(name, start);
    expect(truncate(path, 4 * GIB) == 0);
    return path;
}

static void open_with_config(const char *json)
{
    write_text("config.json", json);
    sn_lm_open(cx, scratch("."), NULL);
}

/* Sizes that a few bytes can ask for */

TEST(a_small_config_cannot_ask_for_a_huge_model)
{
    const struct {
        const char *sizes;
        sn_status status;
        const char *error;
    } cases[] = {
        {.sizes = "\"n_layer\":1000000000",
         .status = SN_ERR_FORMAT,
         .error = "n_layer: 1000000000 is not between"},
        {.sizes = "\"n_layer\":4097",
         .status = SN_ERR_ARGUMENT,
         .error = "layers is 4097, but must be at most 4096"},
        {.sizes = "\"n_layer\":4096,\"n_embd\":12000000",
         .status = SN_ERR_MEMORY,
         .error = "the model's weights take"},
    };
    sn_safetensors_write(cx, scratch("model.safetensors"), sn_dict_new(cx));
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].sizes);
        open_with_config(sn_format(cx, "{\"model_type\":\"gpt2\",%s}", cases[i].sizes));
        expect_cheap_refusal(cases[i].status, cases[i].error);
    }
}

TEST(a_lora_rank_has_a_limit)
{
    sn_lora_add(cx, tiny_lm(), &(sn_lora_opts){.rank = 1 << 24});
    expect_cheap_refusal(SN_ERR_ARGUMENT, "must be at most 4096");
}

TEST(a_tokens_id_has_a_limit)
{
    const char *json = "{\"model\":{\"vocab\":{\"a\":2000000000},\"merges\":[]}}";
    sn_tokenizer_open(cx, write_text("t.json", json));
    expect_cheap_refusal(SN_ERR_FORMAT, "2000000000 is not between");
}

TEST(the_number_of_axes_has_a_limit)
{
    sn_zeros(cx, (sn_dims){.rank = SN_MAX_RANK + 1});
    expect_cheap_refusal(SN_ERR_ARGUMENT, "must be at most 8");
}

TEST(a_safetensors_header_has_a_limit)
{
    const int64_t length_and_zeros[] = {1024 * GIB, 0};
    sn_safetensors_read(cx, write_file("a", length_and_zeros, sizeof length_and_zeros));
    expect_cheap_refusal(SN_ERR_FORMAT, "not a safetensors file");
}

/* Large inputs */

TEST(the_nesting_of_json_has_a_limit)
{
    sn_transformer_parse(cx, NULL, NULL, repeated('[', 100000));
    expect_cheap_refusal(SN_ERR_FORMAT, "maximum parsing depth");
}

TEST(a_config_has_a_limit)
{
    sn_transformer_open(cx, NULL, NULL, huge_file("a.json", "[ "));
    expect_cheap_refusal(SN_ERR_FORMAT, "the limit is 100000000");
}

TEST(a_tokenizers_file_has_a_limit)
{
    sn_tokenizer_open(cx, huge_file("a.json", "[ "));
    expect_cheap_refusal(SN_ERR_FORMAT, "the limit is 100000000");
}

TEST(a_line_of_records_has_a_limit)
{
    const char *first_line = "{\"text\":\"ab\"}\n";
    int64_t size = (int64_t)strlen(first_line) + 16 * MIB + 1;
    sn_scope scope = sn_scope_open(cx);
    char *text = repeated('a', size);
    for (size_t i = 0; first_line[i]; i++)
        text[i] = first_line[i];
    write_file("a.jsonl", text, size);
    sn_scope_close(cx, scope);
    sn_ctx_reset_peak(cx);

    sn_records_open(cx, tiny_lm(), scratch("a.jsonl"), NULL);
    expect_cheap_refusal(SN_ERR_FORMAT, "line 2: it is longer than the limit, 16 MiB");
}

TEST(a_huge_file_of_records_is_refused_where_it_stops_being_text)
{
    sn_records_open(cx, tiny_lm(), huge_file("a.jsonl", "{\"text\":\"ab\"}\n{\""), NULL);
    expect_cheap_refusal(SN_ERR_FORMAT, "line 2 is not UTF-8 text");
}

static void open_sheet_of(char c, int64_t size)
{
    sn_scope scope = sn_scope_open(cx);
    write_file("a.csv", repeated(c, size), size);
    sn_scope_close(cx, scope);
    sn_ctx_reset_peak(cx);
    sn_table_open(cx, scratch("a.csv"), NULL);
}

TEST(a_csv_record_has_a_limit_of_bytes)
{
    open_sheet_of('a', 17 * MIB);
    expect_cheap_refusal(SN_ERR_FORMAT, "line 1: a record has 16.0 MiB or more");
}

TEST(a_csv_record_has_a_limit_of_fields)
{
    open_sheet_of(',', 8 * MIB);
    expect_cheap_refusal(SN_ERR_FORMAT, "line 1: a record has more than 65,536 fields");
}

#define ZERO_MIBS 40

TEST(a_gzip_bomb_is_refused)
{
    const char *zeros = repeated(0, MIB);
    gzFile bomb = gzopen(scratch("bomb.gz"), "wb9");
    for (int i = 0; i < ZERO_MIBS; i++)
        expect(gzwrite(bomb, zeros, MIB) > 0);
    expect(gzclose(bomb) == Z_OK);
    sn_ids_open(cx, scratch("bomb.gz"), NULL);
    expect_cheap_refusal(SN_ERR_FORMAT, "expands more than 500 times");
}

TEST(zeros_that_we_compressed_ourselves_are_no_bomb)
{
    const char *zeros = repeated(0, MIB);
    sn_temp_file *ours = sn_temp_file_new(cx, scratch("ours.gz"));
    for (int i = 0; i < ZERO_MIBS; i++)
        expect(sn_temp_file_write(cx, ours, zeros, MIB));
    expect(sn_temp_file_commit(cx, ours));
    expect(sn_tensor_count(sn_ids_open(cx, scratch("ours.gz"), NULL)) == ZERO_MIBS * MIB);
}

TEST(a_matrix_whose_rows_are_too_far_apart_for_blas_is_multiplied_all_the_same)
{
    restart((sn_ctx_opts){.kernels = "portable"});
    const int64_t row_stride = (int64_t)INT32_MAX + 6;
    size_t bytes = (size_t)(row_stride + 2) * sizeof(float);
    float *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    expect(memory != MAP_FAILED);
    memory[0] = 1;
    memory[1] = 2;
    memory[row_stride] = 3;
    memory[row_stride + 1] = 4;

    const int64_t strides[] = {row_stride, 1};
    sn_wrap_opts opts = {.strides = strides};
    sn_tensor *matrix = sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, 2), memory, &opts);
    expect_values(sn_matmul(cx, matrix, matrix), 7, 10, 15, 22);
    munmap(memory, bytes);
}

/* Names */

TEST(a_shard_name_cannot_lead_out_of_its_folder)
{
    const char *const *names = SN_NAMES("../x", scratch("absolute"), "a/../../x", "..", "");
    for (const char *const *name = names; *name; name++) {
        set_case_name("%s", *name);
        const char *index = sn_format(cx, "{\"weight_map\":{\"w\":\"%s\"}}", *name);
        write_text("model.safetensors.index.json", index);
        open_with_config("{\"model_type\":\"gpt2\"}");
        expect_error(SN_ERR_FORMAT, "is not a file of this folder");
    }
}
