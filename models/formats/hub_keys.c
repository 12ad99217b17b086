/* The keys of config.json that no family reads: each is refused, known to be harmless, or named. */
#include "models/formats/hub.h"

#include <string.h>

/* Keys that change the function in any family, unless they are unset. */
static const char *const unsupported_keys[] = {
    "quantization_config", "add_cross_attention",  "is_encoder_decoder",   "pruned_heads",
    "per_layer_config",    "num_kv_shared_layers", "transformers_weights", NULL,
};

/* Limits on how far back attention looks. One that covers the longest input changes nothing. */
static const char *const window_keys[] = {"sliding_window", "attention_chunk_size", NULL};

/* Shell patterns of the keys that change nothing that a causal language model computes. */
/* clang-format off */
static const char *const harmless_keys[] = {
    /* Bookkeeping, and how transformers runs it */
    "_*", "name_or_path", "transformers_version", "transformers.js_config", "unsloth_*", "dtype",
    "torch_dtype", "use_bfloat16", "attn_implementation", "use_cache", "cache_implementation", "gradient_checkpointing",
    "chunk_size_feed_forward", "torchscript", "tf_legacy_loss", "return_dict",
    "return_dict_in_generate", "output_attentions", "output_hidden_states", "output_past",
    "output_scores", "initializer_range", "is_decoder", "tie_encoder_decoder",
    "cross_attention_hidden_size",
    /* Tokens; the end token is read with the tokenizer */
    "*_token_id", "tokenizer_class", "prefix",
    /* Heads; a classifier's are read with its task */
    "id2label", "label2id", "num_labels", "problem_type", "finetuning_task", "summary_*",
    "task_specific_params",
    /* Defaults for generation */
    "max_length", "min_length", "do_sample", "early_stopping", "num_beams", "num_beam_groups",
    "temperature", "top_k", "top_p", "typical_p", "*_penalty", "*no_repeat_ngram_size",
    "bad_words_ids", "num_return_sequences", "remove_invalid_values", "*suppress_tokens",
    NULL,
};
/* clang-format on */

/* Null counts as false here, as it does in Python. */
void sn_hub_need_true(sn_fields config, const char *key)
{
    const json_t *value = json_object_get(config.object, key);
    if (!sn_field_flag(config, key, value == NULL))
        sn_field_error(config, key, "%s is not supported", sn_json_kind(value));
}

/* A class with the head of a language model or of a classifier, or with none. */
static bool is_supported_class(const char *name)
{
    return sn_matches_any(SN_NAMES("*ForCausalLM", "*Model", "*ForSequenceClassification",
                                   "*BertForMaskedLM", "BertForPreTraining"),
                          name);
}

static void check_architectures(sn_fields config)
{
    const json_t *classes = sn_field_list(config, "architectures");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (name && is_supported_class(name))
            return;
    }
    if (json_array_size(classes) > 0)
        sn_field_error(config, "architectures",
                       "%.80s is no causal language model, encoder or classifier of texts",
                       sn_json_canonical(config.cx, classes));
}

/* Phi-3 was published with a copy of the class that transformers has since taken in, and prefers.
 */
static void check_own_code(sn_fields config, const sn_hub_family *family)
{
    const json_t *classes = sn_field_object(config, "auto_map").object;
    const json_t *with_head = json_object_get(classes, "AutoModelForCausalLM");
    const char *name = json_string_value(with_head);
    if (name && sn_ends_with(name, sn_format(config.cx, ".%s", family->architecture)))
        return;
    if (with_head || json_object_get(classes, "AutoModel"))
        sn_field_error(config, "auto_map",
                       "the model is defined by Python code of its own, which Sennit cannot run; "
                       "remove the key only if that code computes what its model_type does");
}

static bool is_unread(sn_fields config, const char *key)
{
    return json_object_get(config.unread, key) != NULL;
}

static void check_attention_is_full(sn_fields config, int64_t seq)
{
    for (const char *const *key = window_keys; *key; key++) {
        if (!is_unread(config, *key))
            continue;
        int64_t window = sn_field_int(config, *key, INT64_MIN, INT64_MAX, seq);
        if (window < seq)
            sn_field_error(config, *key,
                           "%" PRId64 " is not supported: attention sees all %" PRId64 " positions",
                           window, seq);
    }
    if (!is_unread(config, "layer_types"))
        return;
    const json_t *types = sn_field_list(config, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = sn_json_canonical(config.cx, json_array_get(types, i));
        if (strcmp(type, "\"full_attention\"") != 0)
            sn_field_error(config, "layer_types", "%.80s is not supported", type);
    }
}

void sn_hub_check_common_keys(sn_fields config, const sn_hub_family *family,
                              const sn_settings *settings)
{
    sn_refuse_fields(config, unsupported_keys);
    sn_hub_need_true(config, "is_causal");
    check_architectures(config);
    check_own_code(config, family);
    check_attention_is_full(config, settings->seq);
}

static void remove_keys(json_t *config, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_del(config, *keys);
}

void sn_hub_remove_common_keys(sn_fields config)
{
    for (const char *const *key = unsupported_keys; *key; key++)
        if (sn_field_is_set(config, *key))
            json_object_del(config.object, *key);
    remove_keys(config.object, window_keys);
    remove_keys(config.object, SN_NAMES("is_causal", "auto_map", "layer_types"));
}

const char *sn_hub_unknown_keys(sn_fields config, const sn_hub_family *family)
{
    sn_buffer *names = sn_buffer_new(config.cx);
    json_t *unread = config.unread;
    for (void *at = json_object_iter(unread); at; at = json_object_iter_next(unread, at)) {
        const char *key = json_object_iter_key(at);
        bool harmless = sn_matches_any(harmless_keys, key) || sn_matches_any(family->harmless, key);
        if (names && !harmless)
            sn_append(config.cx, names, "%s%s", names->length > 0 ? ", " : "", key);
    }
    return names && names->length > 0 ? names->text : NULL;
}
