/* Hugging Face folders, in and out. */
#include "tests/support/runs.h"

#include "base/json.h"

static const char *const families[] = {"gpt2", "gptj", "llama", NULL};

static const char *fixture(const char *family, const char *file)
{
    return sn_format(cx, "tests/fixtures/hub/%s/%s", family, file);
}

static sn_dict *weights_of(const char *family)
{
    return sn_safetensors_read(cx, fixture(family, "model.safetensors"));
}

/* A scratch folder with the family's config, in which `changes` replace keys, and these weights. */
static const char *folder_with(const char *family, const char *changes, const sn_dict *weights)
{
    static int count;
    const char *folder = scratch(sn_format(cx, "model%d", count++));
    json_t *config = sn_json_read(cx, fixture(family, "config.json"));
    expect(json_object_update(config, sn_json_parse(cx, changes, (int64_t)strlen(changes))) == 0);
    sn_make_folder(cx, folder);
    sn_json_write(cx, sn_path(cx, folder, "config.json"), config);
    if (weights)
        sn_safetensors_write(cx, sn_path(cx, folder, "model.safetensors"), weights);
    return folder;
}

static sn_dict *params_in(const char *folder)
{
    return sn_module_params(cx, sn_lm_open(cx, folder, NULL));
}

TEST(logits_loss_gradients_and_greedy_ids_match_transformers)
{
    for (const char *const *family = families; *family; family++) {
        const sn_dict *expected = sn_safetensors_read(cx, fixture(*family, "expected.safetensors"));
        sn_module *model = sn_lm_open(cx, fixture(*family, ""), NULL);
        sn_tensor *ids = sn_dict_tensor(cx, expected, "ids"),
                  *logits = sn_forward(cx, model, sn_slice(cx, ids, 1, 0, -1, 1), NULL), *greedy;
        sn_tensor *loss = sn_cross_entropy(cx, logits, sn_slice(cx, ids, 1, 1, SN_END, 1), NULL);
        expect_close(sn_slice(cx, logits, 0, 0, 1, 1), sn_dict_tensor(cx, expected, "logits"), 0,
                     1e-4);
        expect_close(loss, sn_dict_tensor(cx, expected, "loss"), 1e-6, 0);

        sn_backward(cx, loss, NULL);
        const sn_dict *grads = take_gradients(model),
                      *theirs = params_in(
                          folder_with(*family, "{}", sn_dict_under(cx, expected, "grad.")));
        expect(sn_dict_count(grads) == sn_dict_count(theirs));
        for (int64_t i = 0; i < sn_dict_count(grads); i++)
            expect_close(sn_dict_tensor_at(grads, i), sn_dict_tensor_at(theirs, i), 1e-4, 1e-7);

        sn_generate(
            cx, model, SN_TENSORS(sn_slice(cx, sn_select(cx, ids, 0, 0), 0, 0, 5, 1)), &greedy,
            &(sn_generate_opts){.tokens = 24, .end_ids = sn_arange(cx, SN_I32, 0), .greedy = true});
        expect_same(greedy, sn_dict_tensor(cx, expected, "greedy"));
    }
}

TEST(shards_bare_names_old_buffers_and_a_repeated_head_load_as_the_plain_file_does)
{
    const sn_dict *bare = sn_dict_under(cx, weights_of("gpt2"), "transformer.");
    sn_dict *rest = sn_dict_new(cx), *blocks = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(bare); i++)
        sn_dict_set_tensor(cx, sn_dict_name(bare, i)[0] == 'h' ? blocks : rest,
                           sn_dict_name(bare, i), sn_dict_tensor_at(bare, i));
    sn_dict_set_tensor(cx, blocks, "h.1.attn.bias",
                       sn_tensor_new(cx, SN_BOOL, SN_DIMS(1, 1, 32, 32), NULL));
    sn_dict_set_tensor(cx, blocks, "h.1.attn.masked_bias", sn_scalar(cx, -1e4));
    sn_dict_set_tensor(cx, rest, "lm_head.weight", sn_dict_tensor(cx, bare, "wte.weight"));
    const char *folder = folder_with("gpt2", "{}", NULL),
               *index = sn_format(cx, "%s/model.safetensors.index.json", sn_base_name(folder));
    sn_safetensors_write(cx, sn_path(cx, folder, "a"), blocks);
    sn_safetensors_write(cx, sn_path(cx, folder, "b"), rest);
    write_text(index, "{\"metadata\":{},\"weight_map\":{\"h.0.ln_1.bias\":\"a\",\"wte.weight\":"
                      "\"b\",\"wpe.weight\":\"b\"}}");
    expect_same_dicts(params_in(folder), params_in(fixture("gpt2", "")));

    sn_dict_set_tensor(cx, rest, "lm_head.weight", NORMAL(340, 32));
    sn_safetensors_write(cx, sn_path(cx, folder, "b"), rest);
    expect_same(sn_dict_tensor(cx, params_in(folder), "head.weight"),
                sn_dict_tensor(cx, rest, "lm_head.weight"));
    write_text(index, "{\"weight_map\":{\"wte.weight\":\"../a\"}}");
    params_in(folder);
    expect_error(SN_ERR_FORMAT, "\"../a\" is not a file of this folder");
}

TEST(an_older_file_whose_tensors_are_not_aligned_loads_too)
{
    sn_buffer *file = read_file(fixture("gpt2", "model.safetensors")), *shifted = sn_buffer_new(cx);
    uint64_t length;
    memcpy(&length, file->text, 8);
    sn_append_bytes(cx, shifted, &(uint64_t){length + 1}, 8);
    sn_append(cx, shifted, " ");
    sn_append_bytes(cx, shifted, file->text + 8, file->length - 8);
    const char *folder = folder_with("gpt2", "{}", NULL);
    write_file(sn_format(cx, "%s/model.safetensors", sn_base_name(folder)), shifted->text,
               shifted->length);
    expect_same_dicts(params_in(folder), params_in(fixture("gpt2", "")));
}

TEST(what_cannot_be_loaded_is_refused_by_name)
{
    const char *configs[][3] = {
        {"gpt2", "{\"model_type\":\"bert\"}",
         "model_type: \"bert\" is not supported; use gpt2, gptj or llama"},
        {"gpt2", "{\"scale_attn_weights\":false}", "scale_attn_weights: false is not supported"},
        {"gpt2", "{\"scale_attn_by_inverse_layer_idx\":true}",
         "scale_attn_by_inverse_layer_idx: true is not supported"},
        {"gpt2", "{\"activation_function\":\"mish\"}", "\"mish\" is not supported"},
        {"gpt2", "{\"n_layer\":3}", "transformer.h.2.ln_1.weight is missing"},
        {"gpt2", "{\"n_layer\":1}", "has no place in a GPT2LMHeadModel"},
        {"gptj", "{\"vocab_size\":350}",
         "transformer.wte.weight is [340,32], but config.json makes it [350,32]"},
        {"llama", "{\"rope_scaling\":{\"type\":\"linear\"}}",
         "rope_scaling: {\"type\":\"linear\"} is not supported"},
        {"llama", "{\"rope_parameters\":{\"rope_type\":\"llama3\"}}",
         "the rotary scaling \"llama3\" is not supported"},
    };
    for (int i = 0; i < SN_LENGTH(configs); i++) {
        params_in(folder_with(configs[i][0], configs[i][1], weights_of(configs[i][0])));
        expect_error(SN_ERR_FORMAT, configs[i][2]);
    }
    params_in("maker/model");
    expect_error(SN_ERR_FILE, "Sennit downloads nothing");
    const char *folder = folder_with("llama", "{}", NULL);
    write_text(sn_format(cx, "%s/pytorch_model.bin", sn_base_name(folder)), "");
    params_in(folder);
    expect_error(SN_ERR_UNSUPPORTED, "Python pickle");
    write_text(sn_format(cx, "%s/tokenizer.model", sn_base_name(folder)), "");
    params_in(folder);
    expect_error(SN_ERR_UNSUPPORTED, "SentencePiece");
}

TEST(import_then_export_returns_the_same_bits_in_each_dtype)
{
    const sn_dtype dtypes[] = {SN_F32, SN_F16, SN_BF16};
    for (int i = 0; i < 9; i++) {
        const char *family = families[i / 3];
        sn_dict *weights = sn_dict_new(cx), *original = weights_of(family);
        for (int64_t j = 0; j < sn_dict_count(original); j++)
            if (sn_dict_tensor_at(original, j))
                sn_dict_set_tensor(cx, weights, sn_dict_name(original, j),
                                   sn_cast(cx, sn_dict_tensor_at(original, j), dtypes[i % 3]));
        sn_module *model = sn_lm_open(cx, folder_with(family, "{}", weights), NULL);
        sn_lm_export(cx, model, scratch("out/"),
                     &(sn_export_opts){.dtype = dtypes[i % 3], .force = i > 0});
        const sn_dict *back = sn_safetensors_read(cx, scratch("out/model.safetensors"));
        expect(sn_dict_crc32(cx, back) == sn_dict_crc32(cx, weights) &&
               sn_dict_count(back) == sn_dict_count(weights) + 1);
        expect_same_dicts(params_in(scratch("out")), sn_module_params(cx, model));
    }
    assert_string_equal(listing(scratch("out"), ""), "config.json model.safetensors");
    sn_lm_export(cx, sn_lm_open(cx, scratch("out"), NULL), scratch("out"), NULL);
    expect_error(SN_ERR_STATE, "not empty");
}

TEST(a_tuned_model_stays_tied_and_carries_its_tokenizer_to_the_export)
{
    write_corpus("text", 4000);
    expect(sennit("train @text --init tests/fixtures/hub/gpt2 --out @run --steps 2 --stop-after 1")
               .status == 0);
    expect(sennit("train @text --init tests/fixtures/hub/gpt2 --out @run --resume").status == 0 &&
           sennit("export @run @tuned").status == 0);
    const sn_dict *tuned = sn_safetensors_read(cx, scratch("tuned/model.safetensors"));
    expect(!sn_dict_kind(tuned, "lm_head.weight") &&
           sn_dict_crc32(cx, tuned) != sn_dict_crc32(cx, weights_of("gpt2")));
    expect_shape(sn_dict_tensor(cx, tuned, "transformer.wte.weight"), 340, 32);
    expect_text(read_file(scratch("tuned/config.json"))->text, "\"vocab_size\": 340");
    assert_string_equal(read_file(scratch("tuned/tokenizer.json"))->text,
                        read_file(fixture("gpt2", "tokenizer.json"))->text);
    assert_string_equal(field(sennit("eval @tuned @text --json"), "loss"),
                        field(sennit("eval @run @text --json"), "loss"));
    expect(sennit("export @run @tuned").status == 1);
}

TEST(sampling_never_yields_an_id_that_the_tokenizer_lacks)
{
    sn_tensor *ids;
    sn_generate(
        cx, sn_lm_open(cx, fixture("gptj", ""), NULL), SN_TENSORS(IDS(5)), &ids,
        &(sn_generate_opts){
            .tokens = 600, .temperature = 100, .end_ids = sn_arange(cx, SN_I32, 0), .slide = true});
    expect(sn_tensor_count(ids) == 600 && largest(ids) < 300 && largest(ids) > 290);
}

TEST(a_model_without_an_equivalent_is_refused_but_its_weights_can_be_saved)
{
    write_corpus("text", 4000);
    sennit("train @text --out @run --steps 1 --layers 1 --width 16");
    expect_text(sennit("export @run @out").err,
                "no Hugging Face equivalent: its blocks are reversible");
    expect(!sn_exists(scratch("out")) && sennit("export @run @small.ckpt").status == 0);
    expect(2 * read_file(scratch("small.ckpt"))->length <
           read_file(scratch("run/last.ckpt"))->length);
    expect_same_dicts(params_in(scratch("small.ckpt")), params_in(scratch("run")));
}

TEST(each_family_trains_from_scratch_and_exports_with_a_tokenizer_of_bytes)
{
    write_corpus("text", 20000);
    for (const char *const *family = families; *family; family++) {
        outcome run = sennit("train @text --out @%s --arch %s --steps 200 --layers 1 --width 32 "
                             "--seq 16 --lr 0.01 --json",
                             *family, *family);
        expect(strtod(field(run, "val_loss"), NULL) < 1.5 &&
               sennit("export @%s @out --force", *family).status == 0);
        expect_values(sn_encode(cx, sn_tokenizer_open(cx, scratch("out")), "a \n\xff", 4, NULL), 97,
                      32, 10, 255);
    }
}
