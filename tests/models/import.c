/* Opening Hugging Face folders. Beside each fixture lies what transformers computed from it. */
#include "tests/support/hub.h"

#include "base/temp_file.h"

#define INDEX "model.safetensors.index.json"

static sn_module *fixture_model(const char *family)
{
    return sn_lm_open(cx, hub_fixture(family, ""), NULL);
}

static const sn_dict *reference_of(const char *family)
{
    return sn_safetensors_read(cx, hub_fixture(family, "expected.safetensors"));
}

/* Of all tokens but the last. ids: [B, T] */
static sn_tensor *logits_of(sn_module *model, sn_tensor *ids)
{
    return sn_forward(cx, model, sn_slice(cx, ids, 1, 0, -1, 1), NULL);
}

static sn_tensor *loss_of(sn_module *model, sn_tensor *ids)
{
    sn_tensor *targets = sn_slice(cx, ids, 1, 1, SN_END, 1);
    return sn_cross_entropy(cx, logits_of(model, ids), targets, NULL);
}

static void write_text_in(const char *folder, const char *name, const char *text)
{
    sn_write_whole(cx, sn_path(cx, folder, name), text, (int64_t)strlen(text));
    expect_ok();
}

TEST(logits_match_transformers)
{
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        const char *family = hub_families[i];
        set_case_name("%s", family);
        const sn_dict *reference = reference_of(family);
        sn_tensor *logits = logits_of(fixture_model(family), sn_dict_tensor(cx, reference, "ids"));
        sn_tensor *first_row = sn_slice(cx, logits, 0, 0, 1, 1);
        expect_close(first_row, sn_dict_tensor(cx, reference, "logits"), 0, 1e-4);
    }
}

TEST(the_loss_and_every_gradient_match_transformers)
{
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        const char *family = hub_families[i];
        set_case_name("%s", family);
        const sn_dict *reference = reference_of(family);
        sn_module *model = fixture_model(family);
        sn_tensor *loss = loss_of(model, sn_dict_tensor(cx, reference, "ids"));
        expect_close(loss, sn_dict_tensor(cx, reference, "loss"), 1e-6, 0);

        sn_backward(cx, loss, NULL);
        const sn_dict *grads = take_gradients(model);

        /* Importing their gradients as if they were weights gives them our names and layout. */
        const sn_dict *theirs = sn_dict_under(cx, reference, "grad.");
        const sn_dict *expected = params_of_saved(hub_folder_with(family, "{}", theirs));
        expect(sn_dict_count(grads) == sn_dict_count(expected));
        for (int64_t j = 0; j < sn_dict_count(grads); j++) {
            set_case_name("%s, %s", family, sn_dict_name(grads, j));
            expect_close(sn_dict_tensor_at(grads, j), sn_dict_tensor_at(expected, j), 1e-4, 1e-7);
        }
    }
}

TEST(greedy_ids_match_transformers)
{
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        const char *family = hub_families[i];
        set_case_name("%s", family);
        const sn_dict *reference = reference_of(family);
        sn_tensor *first_row = sn_select(cx, sn_dict_tensor(cx, reference, "ids"), 0, 0);
        sn_tensor *prompt = sn_slice(cx, first_row, 0, 0, 5, 1);
        sn_tensor *no_ids = sn_arange(cx, SN_I32, 0);
        sn_generate_opts opts = {.tokens = 24, .end_ids = no_ids, .greedy = true};
        sn_tensor *greedy = NULL;
        sn_generate(cx, fixture_model(family), SN_TENSORS(prompt), &greedy, &opts);
        expect_same(greedy, sn_dict_tensor(cx, reference, "greedy"));
    }
}

/* Writes GPT-2 as older releases of transformers did: in two shards, without the prefix
 * "transformer.", with the buffers of the causal mask, and with `head` beside the embedding. */
static const char *old_gpt2_folder(sn_tensor *head)
{
    const sn_dict *bare = sn_dict_under(cx, hub_weights("gpt2"), "transformer.");
    sn_dict *blocks = sn_dict_new(cx);
    sn_dict *rest = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(bare); i++) {
        const char *name = sn_dict_name(bare, i);
        sn_dict *shard = sn_starts_with(name, "h.") ? blocks : rest;
        sn_dict_set_tensor(cx, shard, name, sn_dict_tensor_at(bare, i));
    }
    sn_tensor *causal_mask = sn_tensor_new(cx, SN_BOOL, SN_DIMS(1, 1, 32, 32), NULL);
    sn_dict_set_tensor(cx, blocks, "h.1.attn.bias", causal_mask);
    sn_dict_set_tensor(cx, blocks, "h.1.attn.masked_bias", sn_scalar(cx, -1e4));
    sn_dict_set_tensor(cx, rest, "lm_head.weight", head);

    const char *folder = hub_folder_with("gpt2", "{}", NULL);
    sn_safetensors_write(cx, sn_path(cx, folder, "a"), blocks);
    sn_safetensors_write(cx, sn_path(cx, folder, "b"), rest);
    write_text_in(folder, INDEX,
                  "{\"metadata\":{},\"weight_map\":"
                  "{\"h.0.ln_1.bias\":\"a\",\"wte.weight\":\"b\",\"wpe.weight\":\"b\"}}");
    return folder;
}

TEST(shards_bare_names_old_buffers_and_a_repeated_head_load_as_the_plain_file_does)
{
    sn_tensor *embedding = sn_dict_tensor(cx, hub_weights("gpt2"), "transformer.wte.weight");
    expect_same_dicts(params_of_saved(old_gpt2_folder(embedding)),
                      params_of_saved(hub_fixture("gpt2", "")));
}

TEST(a_head_that_differs_from_the_embedding_is_kept_untied)
{
    sn_tensor *head = NORMAL(340, 32);
    const sn_dict *params = params_of_saved(old_gpt2_folder(head));
    expect_same(sn_dict_tensor(cx, params, "head.weight"), head);
}

TEST(a_shard_outside_the_folder_is_refused)
{
    const char *folder = hub_folder_with("gpt2", "{}", NULL);
    write_text_in(folder, INDEX, "{\"weight_map\":{\"wte.weight\":\"../a\"}}");
    sn_lm_open(cx, folder, NULL);
    expect_error(SN_ERR_FORMAT, "\"../a\" is not a file of this folder");
}

TEST(an_older_file_whose_tensors_are_not_aligned_loads_too)
{
    /* A space before the header moves every tensor by one byte. */
    const sn_buffer *file = read_file(hub_fixture("gpt2", "model.safetensors"));
    uint64_t header_length;
    const int64_t prefix = sizeof header_length;
    memcpy(&header_length, file->text, sizeof header_length);
    header_length++;
    sn_buffer *shifted = sn_buffer_new(cx);
    sn_append_bytes(cx, shifted, &header_length, prefix);
    sn_append(cx, shifted, " ");
    sn_append_bytes(cx, shifted, file->text + prefix, file->length - prefix);

    const char *folder = hub_folder_with("gpt2", "{}", NULL);
    sn_write_whole(cx, sn_path(cx, folder, "model.safetensors"), shifted->text, shifted->length);
    expect_same_dicts(params_of_saved(folder), params_of_saved(hub_fixture("gpt2", "")));
}

TEST(a_config_that_is_unsupported_or_does_not_fit_its_weights_is_refused_by_name)
{
    static const struct {
        const char *family;
        const char *changes;
        const char *message;
    } cases[] = {
        {.family = "gpt2",
         .changes = "{\"model_type\":\"mamba\"}",
         .message =
             "model_type: \"mamba\" is not supported; use gpt2, gptj, llama, mistral, qwen2, "
             "qwen3, smollm3, gemma3_text, phi3, gpt_neox, bert or distilbert"},
        {.family = "gpt2",
         .changes = "{\"scale_attn_weights\":false}",
         .message = "scale_attn_weights: false is not supported"},
        {.family = "gpt2",
         .changes = "{\"scale_attn_by_inverse_layer_idx\":true}",
         .message = "scale_attn_by_inverse_layer_idx: true is not supported"},
        {.family = "gpt2",
         .changes = "{\"activation_function\":\"mish\"}",
         .message = "\"mish\" is not supported"},
        {.family = "gpt2",
         .changes = "{\"n_layer\":3}",
         .message = "transformer.h.2.ln_1.weight is missing"},
        {.family = "gpt2",
         .changes = "{\"n_layer\":1}",
         .message = "has no place in a GPT2LMHeadModel"},
        {.family = "gptj",
         .changes = "{\"vocab_size\":350}",
         .message = "transformer.wte.weight is [340,32], but config.json makes it [350,32]"},
        {.family = "llama",
         .changes = "{\"rope_scaling\":{\"type\":\"yarn\",\"factor\":4}}",
         .message = "rope_scaling.type: \"yarn\" is not supported; use default, linear or llama3"},
        {.family = "phi3",
         .changes = "{\"rope_scaling\":{\"type\":\"longrope\",\"short_factor\":[1]}}",
         .message = "rope_scaling.type: \"longrope\" is not supported"},
        {.family = "llama",
         .changes = "{\"rope_parameters\":{\"rope_type\":\"llama3\",\"factor\":8}}",
         .message = "rope_parameters.original_max_position_embeddings: it is missing"},
        {.family = "qwen2",
         .changes = "{\"use_sliding_window\":false}",
         .message = "sliding_window: some layers slide, but no window is in use"},
        {.family = "gemma3",
         .changes = "{\"layer_types\":[\"full_attention\"]}",
         .message = "layer_types: it has 1, but the model has 3 layers"},
        {.family = "smollm3",
         .changes = "{\"no_rope_layers\":[1,0]}",
         .message = "no_rope_layers: it needs a 0 or a 1 for layer 2"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        const char *family = cases[i].family;
        set_case_name("%s with %s", family, cases[i].changes);
        sn_lm_open(cx, hub_folder_with(family, cases[i].changes, hub_weights(family)), NULL);
        expect_error(SN_ERR_FORMAT, cases[i].message);
    }
}

TEST(the_name_of_a_model_on_the_hub_is_not_downloaded)
{
    sn_lm_open(cx, "maker/model", NULL);
    expect_error(SN_ERR_FILE, "Sennit downloads nothing");
}

TEST(pickled_weights_are_refused_by_name)
{
    const char *folder = hub_folder_with("llama", "{}", NULL);
    write_text_in(folder, "pytorch_model.bin", "");
    sn_lm_open(cx, folder, NULL);
    expect_error(SN_ERR_UNSUPPORTED, "Python pickle");
}

TEST(a_sentencepiece_tokenizer_is_refused_by_name_before_the_weights_are_looked_at)
{
    const char *folder = hub_folder_with("llama", "{}", NULL);
    write_text_in(folder, "pytorch_model.bin", "");
    write_text_in(folder, "tokenizer.model", "");
    sn_lm_open(cx, folder, NULL);
    expect_error(SN_ERR_UNSUPPORTED, "SentencePiece's own format");
}
