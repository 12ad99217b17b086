/* Past each limit the refusal needs little memory, and files are read as people save them. */
#include "base/temp_file.h"
#include "tests/support/runs.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

static void expect_refusal(sn_status status, const char *text)
{
    expect_error(status, text);
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) < 32 << 20);
}

static const char *repeated(char c, int64_t count)
{
    return memset(sn_alloc(cx, (size_t)count + 1, NULL), c, (size_t)count);
}

/* It starts so, and the rest is a hole. */
static const char *sparse_file(const char *name, const char *start, int64_t size)
{
    const char *path = write_text(name, start);
    expect(truncate(path, size) == 0);
    return path;
}

static void load_config(const char *json)
{
    write_text("config.json", json);
    sn_lm_open(cx, scratch("."), NULL);
}

TEST(a_small_config_cannot_ask_for_a_huge_model)
{
    sn_safetensors_write(cx, scratch("model.safetensors"), sn_dict_new(cx));
    load_config("{\"model_type\":\"gpt2\",\"n_layer\":1000000000}");
    expect_refusal(SN_ERR_FORMAT, "n_layer: 1000000000 is not between");
    load_config("{\"model_type\":\"gpt2\",\"n_layer\":4097}");
    expect_refusal(SN_ERR_ARGUMENT, "layers is 4097, but must be at most 4096");
    load_config("{\"model_type\":\"gpt2\",\"n_layer\":4096,\"n_embd\":12000000}");
    expect_refusal(SN_ERR_MEMORY, "the model's weights take");
    sn_lora_add(cx, tiny_lm(), &(sn_lora_opts){.rank = 1 << 24});
    expect_refusal(SN_ERR_ARGUMENT, "must be at most 4096");
    sn_tokenizer_open(
        cx, write_text("t.json", "{\"model\":{\"vocab\":{\"a\":2000000000},\"merges\":[]}}"));
    expect_refusal(SN_ERR_FORMAT, "2000000000 is not between");
}

TEST(headers_nesting_and_lines_have_limits)
{
    sn_safetensors_read(cx, write_file("a", &(int64_t[]){1LL << 40, 0}, 16));
    expect_refusal(SN_ERR_FORMAT, "not a safetensors file");
    sn_transformer_parse(cx, NULL, NULL, repeated('[', 100000));
    expect_refusal(SN_ERR_FORMAT, "maximum parsing depth");
    sn_transformer_open(cx, NULL, NULL, sparse_file("a.json", "[ ", 1LL << 32));
    expect_refusal(SN_ERR_FORMAT, "the limit is 100000000");
    sn_tokenizer_open(cx, scratch("a.json"));
    expect_refusal(SN_ERR_FORMAT, "the limit is 100000000");
    sn_records_open(cx, tiny_lm(), sparse_file("a.jsonl", "{\"text\":\"ab\"}\n{\"", 1LL << 32),
                    NULL);
    expect_refusal(SN_ERR_FORMAT, "line 2: it is longer than the limit, 16 MiB");
    sn_zeros(cx, (sn_dims){.rank = SN_MAX_RANK + 1});
    expect_refusal(SN_ERR_ARGUMENT, "must be at most 8");
}

TEST(a_gzip_bomb_is_refused_but_our_own_zeros_are_not)
{
    const char *zeros = repeated(0, 1 << 20);
    gzFile bomb = gzopen(scratch("bomb.gz"), "wb9");
    sn_temp_file *ours = sn_temp_file_new(cx, scratch("ours.gz"));
    for (int i = 0; i < 40; i++)
        expect(gzwrite(bomb, zeros, 1 << 20) > 0 && sn_temp_file_write(cx, ours, zeros, 1 << 20));
    expect(gzclose(bomb) == Z_OK && sn_temp_file_commit(cx, ours));
    sn_ids_open(cx, scratch("bomb.gz"), NULL);
    expect_refusal(SN_ERR_FORMAT, "expands more than 500 times");
    expect(sn_tensor_count(sn_ids_open(cx, scratch("ours.gz"), NULL)) == 40 << 20);
}

TEST(a_matrix_whose_rows_are_too_far_apart_for_blas_is_multiplied_all_the_same)
{
    restart((sn_ctx_opts){.kernels = "portable"});
    const int64_t far = (1LL << 31) + 5;
    size_t bytes = (size_t)(far + 2) * sizeof(float);
    float *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    expect(memory != MAP_FAILED);
    memory[0] = 1, memory[1] = 2, memory[far] = 3, memory[far + 1] = 4;
    sn_tensor *a = sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, 2), memory,
                                  &(sn_wrap_opts){.strides = (int64_t[]){far, 1}});
    expect_values(sn_matmul(cx, a, a), 7, 10, 15, 22);
    munmap(memory, bytes);
}

TEST(a_shard_name_cannot_lead_out_of_its_folder)
{
    for (const char *const *name = SN_NAMES("../x", "/etc/passwd", "a/../../x", "..", ""); *name;
         name++) {
        write_text("model.safetensors.index.json",
                   sn_format(cx, "{\"weight_map\":{\"w\":\"%s\"}}", *name));
        load_config("{\"model_type\":\"gpt2\"}");
        expect_error(SN_ERR_FORMAT, "is not a file of this folder");
    }
}

typedef enum saving {
    CLEAN,
    MARKED,
    CRLF,
    UNENDED,
    UTF16,
    UTF16_UNMARKED
} saving;

static const char *saved_as(saving how, const char *name, const char *text)
{
    sn_buffer *out = sn_buffer_new(cx);
    sn_append(cx, out, "%s", how == MARKED ? "\xef\xbb\xbf" : how == UTF16 ? "\xff\xfe" : "");
    for (; *text && (how != UNENDED || text[1]); text++) {
        sn_append_bytes(cx, out, "\r", how == CRLF && *text == '\n');
        sn_append_bytes(cx, out, (char[]){*text, 0}, how >= UTF16 ? 2 : 1);
    }
    return write_file(name, out->text, out->length);
}

static uint64_t read_config(saving how)
{
    const char *path =
        saved_as(how, "a config.json", read_file("examples/configs/text.json")->text);
    return sn_dict_crc32(cx, sn_module_params(cx, sn_lm_open_xformers(cx, path)));
}

static uint64_t read_records(saving how)
{
    const char *path = saved_as(how, "données.jsonl", "{\"text\":\"ab\"}\n{\"text\":\"cde\"}\n");
    return sn_data_fingerprint(
        cx, sn_records_data(cx, sn_records_open(cx, tiny_lm(), path, NULL), 0, 1));
}

TEST(configs_and_records_read_as_clean_ones_do_or_name_their_encoding)
{
    uint64_t (*readers[])(saving) = {read_config, read_records};
    for (int i = 0; i < SN_LENGTH(readers); i++)
        for (saving how = MARKED; how <= UTF16_UNMARKED; how++) {
            uint64_t clean = readers[i](CLEAN), found = readers[i](how);
            if (how >= UTF16)
                expect_error(SN_ERR_FORMAT, "UTF-16; save it as UTF-8");
            else
                expect(found == clean && clean != 0);
        }
}

TEST(text_is_taken_byte_for_byte_and_an_editors_marks_are_named)
{
    const char *notes[] = {[MARKED] = "byte-order mark",
                           [CRLF] = "CRLF",
                           [UTF16] = "UTF-16",
                           [UTF16_UNMARKED] = "UTF-16"};
    sn_module_save(cx, sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 4, .heads = 1, .seq = 8}),
                   scratch("m.ckpt"));
    for (saving how = CLEAN; how <= UTF16_UNMARKED; how++) {
        int64_t bytes = read_file(saved_as(how, "text", "one\ntwo\n"))->length;
        outcome result = sennit("eval @m.ckpt @text --json");
        expect(strtol(field(result, "tokens"), NULL, 10) == bytes - 1);
        expect(notes[how] ? strstr(result.err, notes[how]) != NULL : !*result.err);
    }
}
