/* GGUF files, out and in. `make parity` gives them to llama.cpp. */
#include "ckpt/gguf.h"

#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

static const char *exported(sn_module *model, const char *name, sn_export_opts opts)
{
    sn_lm_export(cx, model, scratch(name), &opts);
    return scratch(name);
}

static const char *exported_fixture(const char *family)
{
    sn_module *model = sn_lm_open(cx, hub_fixture(family, ""), NULL);
    return exported(model, "model.gguf", (sn_export_opts){0});
}

static const struct {
    const char *name;
    int64_t length; /* within any sliding window that llama.cpp lacks */
} families[] = {
    {.name = "gpt2", .length = 31},   {.name = "llama", .length = 31},
    {.name = "llama3", .length = 31}, {.name = "mistral", .length = 7},
    {.name = "qwen3", .length = 31},  {.name = "gpt_neox", .length = 31},
};

TEST_ROWS(a_file_reads_back_with_the_logits_of_transformers, families)
{
    sn_module *model = sn_lm_open(cx, exported_fixture(row->name), NULL);
    const sn_dict *expected =
        sn_safetensors_read(cx, hub_fixture(row->name, "expected.safetensors"));
    sn_tensor *ids = sn_slice(cx, sn_dict_tensor(cx, expected, "ids"), 0, 0, 1, 1);
    sn_tensor *logits = sn_forward(cx, model, sn_slice(cx, ids, 1, 0, row->length, 1), NULL);
    expect_close(logits, sn_slice(cx, sn_dict_tensor(cx, expected, "logits"), 1, 0, row->length, 1),
                 2e-5, 0);
}

static const struct {
    const char *name;
    sn_arch arch;
} fresh_families[] = {
    {.name = "qwen2", .arch = SN_ARCH_QWEN2},
    {.name = "phi3", .arch = SN_ARCH_PHI3},
    {.name = "smollm3", .arch = SN_ARCH_SMOLLM3},
    {.name = "gemma3", .arch = SN_ARCH_GEMMA3},
};

TEST_ROWS(a_model_of_our_own_reads_back, fresh_families)
{
    sn_lm_opts shape = {.arch = row->arch, .layers = 7, .width = 16, .heads = 2, .seq = 16};
    shape.sliding_window = row->arch == SN_ARCH_GEMMA3 ? 3 : 0;
    sn_module *model = randomised(sn_lm_new(cx, &shape));
    sn_module *read = sn_lm_open(cx, exported(model, "a.gguf", (sn_export_opts){0}), NULL);
    sn_tensor *ids = SHAPED(IDS(1, 200, 3, 4, 50, 6, 7, 8), 1, 8);
    expect_close(sn_forward(cx, read, ids, NULL), sn_forward(cx, model, ids, NULL), 1e-5, 0);
}

TEST(the_tokenizer_and_the_end_token_travel)
{
    const char *text = "a <|end|> 12345 東京の縄\n\n";
    sn_module *ours = sn_lm_open(cx, hub_fixture("llama", ""), NULL);
    sn_module *read = sn_lm_open(cx, exported_fixture("llama"), NULL);
    expect_same(sn_encode(cx, sn_lm_tokenizer(cx, read), text, (int64_t)strlen(text), NULL),
                sn_encode(cx, sn_lm_tokenizer(cx, ours), text, (int64_t)strlen(text), NULL));
    expect(same_bits(sn_dict_tensor(cx, sn_module_config(cx, read), SN_END_IDS), IDS(0)));
}

TEST(the_template_travels_and_the_modelfile_stops_at_the_end_of_a_turn)
{
    const char *template =
        write_text("chat.jinja",
                   "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>"
                   "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant {% endif %}");
    sn_module *ours =
        sn_lm_open(cx, hub_fixture("llama", ""), &(sn_lm_open_opts){.chat_template = template});
    sn_module *read = sn_lm_open(cx, exported(ours, "chat.gguf", (sn_export_opts){0}), NULL);
    const char *const *messages = SN_NAMES("user", "Hi");
    expect_text_is(sn_chat_prompt(cx, read, messages), sn_chat_prompt(cx, ours, messages));

    const char *modelfile = read_file(scratch("chat.Modelfile"))->text;
    expect_text(modelfile, "FROM \"./chat.gguf\"\n");
    expect_text(modelfile, "\"<|im_end|><|im_start|>assistant \"");
    expect_text(modelfile, "PARAMETER stop \"<|im_end|>\"\n");
}

TEST(rows_of_queries_are_interleaved_as_llama_cpp_has_them)
{
    sn_gguf file = sn_gguf_read(cx, exported_fixture("llama"));
    sn_tensor *theirs = sn_dict_tensor(cx, file.tensors, "blk.0.attn_q.weight");
    sn_tensor *hub =
        sn_dict_tensor(cx, hub_weights("llama"), "model.layers.0.self_attn.q_proj.weight");
    expect_same(sn_slice(cx, theirs, 0, 0, 8, 1),
                sn_embedding(cx, hub, IDS(0, 2, 1, 3, 4, 6, 5, 7)));
}

TEST(a_matrix_whose_rows_are_no_whole_blocks_is_written_in_16_bits)
{
    sn_module *model = sn_lm_open(cx, hub_fixture("gpt2", ""), NULL);
    sn_gguf file = sn_gguf_read(cx, exported(model, "a.gguf", (sn_export_opts){.dtype = SN_Q4_0}));
    expect(sn_dict_tensor(cx, file.tensors, "blk.0.ffn_up.weight")->dtype == SN_Q4_0);
    expect(sn_dict_tensor(cx, file.tensors, "blk.0.ffn_down.weight")->dtype == SN_F16);
    expect(sn_dict_tensor(cx, file.tensors, "blk.0.ffn_down.bias")->dtype == SN_F32);
}

TEST(an_adapter_has_its_alpha_and_its_factors_and_is_no_model)
{
    sn_module *model = sn_lm_open(cx, hub_fixture("llama", ""), NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .alpha = 6});
    const char *path = exported(randomised(model), "a.gguf", (sn_export_opts){.adapter = true});
    sn_gguf file = sn_gguf_read(cx, path);
    expect(json_number_value(json_object_get(file.keys, "adapter.lora.alpha")) == 6);
    expect_same(sn_dict_tensor(cx, file.tensors, "blk.1.ffn_up.weight.lora_b"),
                sn_module_param(cx, model, "blocks.1.mlp.up.lora.b"));
    sn_lm_open(cx, path, NULL);
    expect_error(SN_ERR_UNSUPPORTED, "no whole model");
}

static const struct {
    const char *name, *message;
} unfit[] = {
    {.name = "gptj", .message = "no architecture like gptj"},
    {.name = "qwen2", .message = "must fill the width"},
    {.name = "smollm3", .message = "llama.cpp cannot run the model"},
    {.name = "gemma3", .message = "llama.cpp cannot run the model"},
};

TEST_ROWS(a_model_that_llama_cpp_would_compute_otherwise_is_refused, unfit)
{
    const char *path = exported_fixture(row->name);
    expect_error(SN_ERR_UNSUPPORTED, row->message);
    expect(!sn_exists(path));
}

TEST(a_file_is_replaced_only_by_force)
{
    write_text("model.Modelfile", "mine");
    exported_fixture("llama");
    expect_error(SN_ERR_STATE, "--force");
    expect_text_is(read_file(scratch("model.Modelfile"))->text, "mine");
}

TEST(a_file_that_is_cut_anywhere_is_refused)
{
    const sn_buffer *whole = read_file(exported_fixture("llama"));
    for (int64_t length = 1; length < whole->length; length += 1 + length / 4) {
        set_case_name("%" PRId64 " bytes", length);
        sn_lm_open(cx, write_file("cut.gguf", whole->text, length), NULL);
        expect_error(SN_ERR_FORMAT, length < 4 ? "not a GGUF file" : "cut short");
    }
}

static const struct {
    const char *name, *key, *value;
    sn_status status;
    const char *message;
} bad_keys[] = {
    {.name = "another architecture",
     .key = "general.architecture",
     .value = "\"mamba\"",
     .status = SN_ERR_UNSUPPORTED,
     .message = "mamba"},
    {.name = "a part of a model",
     .key = "split.count",
     .value = "2",
     .status = SN_ERR_UNSUPPORTED,
     .message = "llama-gguf-split"},
    {.name = "experts",
     .key = "llama.expert_count",
     .value = "8",
     .status = SN_ERR_FORMAT,
     .message = "expert_count"},
    {.name = "an unknown splitting",
     .key = "tokenizer.ggml.pre",
     .value = "\"new\"",
     .status = SN_ERR_UNSUPPORTED,
     .message = "\"new\""},
    {.name = "more layers than tensors",
     .key = "llama.block_count",
     .value = "3",
     .status = SN_ERR_FORMAT,
     .message = "blk.2."},
};

TEST_ROWS(a_key_that_cannot_be_honoured_is_named, bad_keys)
{
    sn_gguf file = sn_gguf_read(cx, exported_fixture("llama"));
    sn_json_set(cx, file.keys, row->key, json_loads(row->value, JSON_DECODE_ANY, NULL));
    sn_gguf_write(cx, scratch("bad.gguf"), file, NULL, NULL);
    sn_lm_open(cx, scratch("bad.gguf"), NULL);
    expect_error(row->status, row->message);
}

TEST(every_command_takes_a_file)
{
    write_corpus("text", 2000);
    write_blocky_llama("m.gguf", SN_Q8_0);
    const char *const lines[] = {
        "eval @m.gguf @text",
        "generate @m.gguf --prompt a --tokens 4",
        "tokenize @m.gguf @text --out @ids.npy",
        "inspect @m.gguf",
        "causality @m.gguf",
        "export @m.gguf @folder",
        "train @text --init @m.gguf --steps 2 --out @full",
        "train @text --init @m.gguf --steps 2 --lora 2 --weights stored --out @lora",
        "export @lora @adapter.gguf --adapter",
    };
    for (int i = 0; i < SN_LENGTH(lines); i++) {
        set_case_name("%s", lines[i]);
        expect_exit(sennit("%s", lines[i]), 0);
    }
}
