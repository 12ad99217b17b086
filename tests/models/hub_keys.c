/* Every key of a config.json, and every file beside it, is honoured, refused or announced. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include "base/json.h"
#include "base/temp_file.h"

#include <unistd.h>

static const char *folder_with(const char *family, const char *changes)
{
    return hub_folder_with(family, changes, hub_weights(family));
}

static sn_tensor *logits_of(const char *folder)
{
    return sn_forward(cx, sn_lm_open(cx, folder, NULL), SHAPED(IDS(5, 9, 2, 77, 31), 1, 5), NULL);
}

static void write_text_in(const char *folder, const char *name, const char *text)
{
    sn_write_whole(cx, sn_path(cx, folder, name), text, (int64_t)strlen(text));
}

/* Keys */

static const struct {
    const char *name, *family, *changes;
    const char *same_as; /* other changes, which say the same */
} honoured[] = {
    {.name = "an alias wins in gpt2",
     .family = "gpt2",
     .changes = "{\"num_attention_heads\":4}",
     .same_as = "{\"n_head\":4}"},
    {.name = "an alias wins in gptj",
     .family = "gptj",
     .changes = "{\"num_attention_heads\":4}",
     .same_as = "{\"n_head\":4}"},
    {.name = "the other aliases",
     .family = "gpt2",
     .changes = "{\"n_layer\":9,\"n_embd\":8,\"n_positions\":8,\"num_hidden_layers\":2,\"hidden_"
                "size\":32,\"max_position_embeddings\":32}",
     .same_as = "{}"},
    {.name = "a default scaling, which hides rope_parameters",
     .family = "llama",
     .changes = "{\"rope_scaling\":{\"type\":\"default\"},\"rope_theta\":7}",
     .same_as = "{\"rope_parameters\":{\"rope_theta\":7}}"},
    {.name = "a base within rope_scaling",
     .family = "llama",
     .changes = "{\"rope_scaling\":{\"rope_type\":\"default\",\"rope_theta\":7}}",
     .same_as = "{\"rope_parameters\":{\"rope_theta\":7}}"},
    {.name = "settings that are idle",
     .family = "llama",
     .changes = "{\"is_causal\":true,\"pruned_heads\":{},\"sliding_window\":32,\"partial_rotary_"
                "factor\":1.0,\"layer_types\":[\"full_attention\"]}",
     .same_as = "{}"},
    {.name = "Llama 3's scaling in the older spelling",
     .family = "llama3",
     .changes =
         "{\"rope_parameters\":null,\"rope_theta\":500,\"rope_scaling\":{\"rope_type\":\"llama3\","
         "\"factor\":4,\"original_max_position_embeddings\":24,"
         "\"low_freq_factor\":0.5,\"high_freq_factor\":2}}",
     .same_as = "{}"},
    {.name = "Gemma's RoPE and layers in the older spelling",
     .family = "gemma3",
     .changes = "{\"rope_parameters\":null,\"rope_theta\":500,\"rope_local_base_freq\":20,"
                "\"rope_scaling\":{\"rope_type\":\"linear\",\"factor\":2},"
                "\"layer_types\":null,\"sliding_window_pattern\":2}",
     .same_as = "{}"},
    {.name = "Qwen's layers in the older spelling",
     .family = "qwen2",
     .changes = "{\"layer_types\":null}",
     .same_as = "{}"},
    {.name = "a window that Qwen does not use",
     .family = "qwen3",
     .changes = "{\"layer_types\":null,\"sliding_window\":2,\"max_window_layers\":0}",
     .same_as = "{}"},
    {.name = "SmolLM3's layers by their interval",
     .family = "smollm3",
     .changes = "{\"no_rope_layers\":null}",
     .same_as = "{}"},
    {.name = "Pythia's RoPE in the older spelling",
     .family = "gpt_neox",
     .changes = "{\"rope_parameters\":null,\"rotary_pct\":0.5,\"rotary_emb_base\":10000}",
     .same_as = "{}"},
    {.name = "Phi-3's copy of its own class",
     .family = "phi3",
     .changes = "{\"auto_map\":{\"AutoModelForCausalLM\":\"modeling_phi3.Phi3ForCausalLM\"}}",
     .same_as = "{}"},
    {.name = "the class without a head",
     .family = "gpt2",
     .changes = "{\"architectures\":[\"GPT2Model\"]}",
     .same_as = "{}"},
};

TEST_ROWS(a_key_is_honoured, honoured)
{
    expect_same(logits_of(folder_with(row->family, row->changes)),
                logits_of(folder_with(row->family, row->same_as)));
}

static const struct {
    const char *name; /* how the message starts */
    const char *family, *changes;
} refused[] = {
    {.name = "is_causal: false", .family = "gpt2", .changes = "{\"is_causal\":false}"},
    {.name = "is_causal: null", .family = "llama", .changes = "{\"is_causal\":null}"},
    {.name = "pruned_heads", .family = "gpt2", .changes = "{\"pruned_heads\":{\"0\":[1]}}"},
    {.name = "sliding_window: 8", .family = "llama", .changes = "{\"sliding_window\":8}"},
    {.name = "attention_chunk_size: 8",
     .family = "llama",
     .changes = "{\"attention_chunk_size\":8}"},
    {.name = "layer_types",
     .family = "llama",
     .changes = "{\"layer_types\":[\"sliding_attention\"]}"},
    {.name = "partial_rotary_factor: 0.5",
     .family = "llama",
     .changes = "{\"partial_rotary_factor\":0.5}"},
    {.name = "rope_parameters.partial_rotary_factor",
     .family = "llama",
     .changes = "{\"rope_parameters\":{\"partial_rotary_factor\":0.5}}"},
    {.name = "rope_parameters.type",
     .family = "llama",
     .changes = "{\"rope_parameters\":{\"type\":\"dynamic\",\"factor\":2}}"},
    {.name = "final_logit_softcapping",
     .family = "gemma3",
     .changes = "{\"final_logit_softcapping\":30.0}"},
    {.name = "use_bidirectional_attention",
     .family = "gemma3",
     .changes = "{\"use_bidirectional_attention\":true}"},
    {.name = "layer_types: [",
     .family = "mistral",
     .changes = "{\"layer_types\":[\"full_attention\"]}"},
    {.name = "attention_bias: false",
     .family = "gpt_neox",
     .changes = "{\"attention_bias\":false}"},
    {.name = "rope_parameters.full_attention",
     .family = "llama",
     .changes = "{\"rope_parameters\":{\"full_attention\":{\"rope_theta\":7}}}"},
    {.name = "rotary_dim: null", .family = "gptj", .changes = "{\"rotary_dim\":null}"},
    {.name = "auto_map",
     .family = "gptj",
     .changes = "{\"auto_map\":{\"AutoModelForCausalLM\":\"own.Model\"}}"},
    {.name = "architectures",
     .family = "gpt2",
     .changes = "{\"architectures\":[\"GPT2ForSequenceClassification\"]}"},
    {.name = "transformers_weights",
     .family = "gpt2",
     .changes = "{\"transformers_weights\":\"other.safetensors\"}"},
    {.name = "per_layer_config",
     .family = "llama",
     .changes = "{\"per_layer_config\":{\"0\":{\"hidden_act\":\"relu\"}}}"},
};

TEST_ROWS(a_key_that_would_change_the_function_is_refused, refused)
{
    sn_lm_open(cx, folder_with(row->family, row->changes), NULL);
    expect_error(SN_ERR_FORMAT, sn_format(cx, "config.json: %s", row->name));
}

/* What the command says on stderr when it opens the folder. */
static const char *notices_for(const char *folder)
{
    expect(symlink(folder, scratch("link")) == 0);
    outcome result = sennit("inspect @link");
    expect_exit(result, 0);
    return result.err;
}

TEST(unknown_keys_are_named_in_one_notice)
{
    const char *changes = "{\"logit_scale\":2,\"n_ctx\":32,\"use_cache\":true}";
    const char *notices = notices_for(folder_with("llama", changes));
    expect_text(notices, "and ignores: logit_scale, n_ctx\n");
    expect(count_of(notices, "\n") == 1);
}

static const struct {
    const char *name, *changes;
} harmless[] = {
    {.name = "gpt2",
     .changes = "{\"n_ctx\":32,\"task_specific_params\":{},\"_name_or_path\":\"x\"}"},
    {.name = "llama3", .changes = "{}"},
    {.name = "mistral", .changes = "{}"},
    {.name = "qwen2", .changes = "{\"use_mrope\":false}"},
    {.name = "qwen3", .changes = "{}"},
    {.name = "smollm3", .changes = "{\"max_window_layers\":28,\"pretraining_tp\":2}"},
    {.name = "gemma3", .changes = "{\"cache_implementation\":\"hybrid\"}"},
    {.name = "phi3", .changes = "{\"attention_bias\":false}"},
    {.name = "gpt_neox", .changes = "{}"},
    {.name = "gptj", .changes = "{\"rotary\":true,\"gradient_checkpointing\":false}"},
    {.name = "llama",
     .changes = "{\"is_llama_config\":true,\"rope_interleaved\":false,\"rope_scaling\":null,"
                "\"transformers.js_config\":{},\"torch_dtype\":\"bfloat16\"}"},
};

TEST_ROWS(the_keys_of_published_models_give_no_notice, harmless)
{
    expect_text_is(notices_for(folder_with(row->name, row->changes)), "");
}

/* Exports a model that carries a config.json with keys that it never obeyed, as the checkpoints of
 * release 1.0 can. Returns the config.json that was written. */
static json_t *export_carrying(const char *family, const char *changes)
{
    sn_module *model = sn_lm_open(cx, hub_fixture(family, ""), NULL);
    const sn_buffer *text = read_file(sn_path(cx, folder_with(family, changes), "config.json"));
    sn_tensor *carried = sn_tensor_new(cx, SN_U8, SN_DIMS(text->length), text->text);
    sn_dict_set_tensor(cx, sn_module_config(cx, model), "extra.file.config.json", carried);
    sn_lm_export(cx, model, scratch("out"), NULL);
    expect_same(logits_of(scratch("out")), logits_of(hub_fixture(family, "")));
    return sn_json_read(cx, scratch("out/config.json"));
}

TEST(an_export_corrects_a_carried_alias)
{
    const json_t *config = export_carrying("gpt2", "{\"num_attention_heads\":4}");
    expect(json_integer_value(json_object_get(config, "num_attention_heads")) == 2);
}

TEST(an_export_drops_carried_keys_that_the_model_does_not_obey)
{
    const json_t *config =
        export_carrying("llama", "{\"is_causal\":false,\"sliding_window\":4,\"rope_parameters\":"
                                 "{\"type\":\"linear\",\"factor\":2,\"rope_theta\":500}}");
    expect(json_object_get(config, "is_causal") == NULL);
    expect(json_object_get(config, "rope_parameters") == NULL);
    expect(json_is_null(json_object_get(config, "rope_scaling")));
}

/* Tensors */

static const char *folder_with_only_a_head(const char *changes)
{
    sn_dict *weights = hub_weights("gpt2");
    sn_tensor *embedding = sn_dict_tensor(cx, weights, "transformer.wte.weight");
    sn_dict_set_tensor(cx, weights, "lm_head.weight", embedding);
    sn_dict_remove_under(weights, "transformer.wte.");
    return hub_folder_with("gpt2", changes, weights);
}

TEST(a_tied_model_may_store_only_its_head)
{
    expect_same_dicts(params_of_saved(folder_with_only_a_head("{}")),
                      params_of_saved(hub_fixture("gpt2", "")));
}

TEST(an_untied_model_needs_its_embedding)
{
    sn_lm_open(cx, folder_with_only_a_head("{\"tie_word_embeddings\":false}"), NULL);
    expect_error(SN_ERR_FORMAT, "transformer.wte.weight is missing");
}

/* Files */

static const struct {
    const char *name;
} model_files[] = {
    {.name = "config.json"},
    {.name = "model.safetensors"},
    {.name = "model.safetensors.index.json"},
    {.name = "shard"},
    {.name = "tokenizer.json"},
    {.name = "vocab.json"},
    {.name = "merges.txt"},
    {.name = "tokenizer_config.json"},
    {.name = "generation_config.json"},
    {.name = "chat_template.jinja"},
    {.name = "last.ckpt"},
};

/* Opens a model in one shard, of which the file `name` has this content. */
static void open_with_file(const char *name, const char *content)
{
    const char *folder = hub_folder_with("gpt2", "{}", NULL);
    sn_safetensors_write(cx, sn_path(cx, folder, "shard"), hub_weights("gpt2"));
    write_text_in(folder, "model.safetensors.index.json", "{\"weight_map\":{\"w\":\"shard\"}}");
    if (strcmp(name, "merges.txt") == 0)
        write_text_in(folder, "vocab.json", "{}");
    write_text_in(folder, name, content);
    sn_lm_open(cx, folder, NULL);
}

TEST_ROWS(a_git_lfs_pointer_is_called_that, model_files)
{
    open_with_file(row->name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
    expect_error(SN_ERR_FORMAT, sn_format(cx, "%s: it is a Git LFS pointer", row->name));
}

TEST_ROWS(an_empty_file_is_called_that, model_files)
{
    open_with_file(row->name, "");
    expect_error(SN_ERR_FORMAT, sn_format(cx, "%s: it is empty", row->name));
}
