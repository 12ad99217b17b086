/* Between a model's settings and the keys of a GGUF file. Reading takes only what llama.cpp takes
 * for the architecture, so that what reads back is the model that llama.cpp would run. */
#include "models/gguf/gguf.h"

#include "models/families/family.h"

#include <string.h>

#define ARCHITECTURE "general.architecture"
#define RMS_EPS "attention.layer_norm_rms_epsilon"
#define LAYER_NORM_EPS "attention.layer_norm_epsilon"
#define DEFAULT_ROPE_BASE 10000

static sn_arch arch_of(sn_ctx *cx, const char *architecture)
{
    const char **known = sn_array(cx, sn_family_count() + 1, sizeof *known);
    int count = 0;
    for (sn_arch arch = 0; known && sn_family_of(arch); arch++) {
        const sn_gguf_family *family = sn_family_of(arch)->gguf;
        if (!family || sn_name_index(known, family->architecture) >= 0)
            continue;
        if (strcmp(family->architecture, architecture) == 0)
            return arch;
        known[count++] = family->architecture;
    }
    if (known)
        sn_fail(cx, SN_ERR_UNSUPPORTED, ARCHITECTURE " is \"%s\", but must be %s", architecture,
                sn_join_names(cx, known));
    return SN_ARCH_LLAMA;
}

static void refuse_other_files(sn_fields keys)
{
    const char *type = sn_field_text(keys, "general.type", "model");
    if (strcmp(type, "model") != 0)
        sn_fail(keys.cx, SN_ERR_UNSUPPORTED, "it is no whole model, but of the type \"%s\"", type);
    if (sn_field_int(keys, "split.count", 0, INT64_MAX, 0) > 1)
        sn_fail(keys.cx, SN_ERR_UNSUPPORTED,
                "it is one part of a model; join them with `llama-gguf-split --merge`");
    sn_need_fields(keys, SN_NAMES(ARCHITECTURE));
}

static void read_sizes(sn_fields keys, const sn_gguf_family *family, sn_settings *settings)
{
    sn_need_fields(keys, SN_NAMES("block_count", "context_length", "embedding_length",
                                  "feed_forward_length", "attention.head_count"));
    settings->layers = sn_hub_size(keys, "block_count", 1);
    settings->seq = sn_hub_size(keys, "context_length", 1);
    settings->width = sn_hub_size(keys, "embedding_length", 1);
    settings->hidden = sn_hub_size(keys, "feed_forward_length", 1);
    settings->heads = sn_hub_size(keys, "attention.head_count", 1);
    settings->key_heads = sn_hub_size(keys, "attention.head_count_kv", settings->heads);
    int64_t usual_size = settings->width / sn_imax(settings->heads, 1);
    int64_t head_size = sn_hub_size(keys, "attention.key_length", usual_size);
    if (sn_hub_size(keys, "attention.value_length", usual_size) != head_size)
        sn_field_error(keys, "attention.value_length", "it must equal that of the keys");
    if (family->has_head_size && head_size * settings->heads != settings->width)
        settings->head_size = head_size;

    const char *eps = sn_field(keys, LAYER_NORM_EPS) ? LAYER_NORM_EPS : RMS_EPS;
    sn_need_fields(keys, SN_NAMES(eps));
    settings->eps = sn_field_real(keys, eps, 0);
}

static void read_rope(sn_fields keys, const sn_gguf_family *family, const sn_dict *tensors,
                      sn_settings *settings)
{
    int64_t head_size = sn_head_channels(settings);
    int64_t channels = sn_hub_size(keys, "rope.dimension_count", head_size);
    settings->rotary = family->has_partial_rope ? channels : head_size;
    if (channels != settings->rotary)
        sn_field_error(keys, "rope.dimension_count", "it must be the size of a head, %" PRId64,
                       head_size);
    settings->rotary_base = sn_field_real(keys, "rope.freq_base", DEFAULT_ROPE_BASE);

    bool is_linear = sn_field_choice(keys, "rope.scaling.type", SN_NAMES("none", "linear"), 1) == 1;
    double factor =
        sn_field_real(keys, "rope.scaling.factor", sn_field_real(keys, "rope.scale_linear", 1));
    if (is_linear && factor != 1)
        settings->rotary_scaling.factor = factor;
    if (!family->has_rope_divisors || !sn_dict_kind(tensors, SN_ROPE_DIVISORS))
        return;
    if (settings->rotary_scaling.factor != 0)
        sn_field_error(keys, "rope.scaling.factor", "it is not supported beside " SN_ROPE_DIVISORS);
    settings->rotary_scaling =
        sn_rope_scaling_of(keys.cx, settings, sn_dict_tensor(keys.cx, tensors, SN_ROPE_DIVISORS));
}

static void read_from_tensors(sn_ctx *cx, const sn_gguf_family *family, const sn_dict *tensors,
                              sn_settings *settings)
{
    if (SN_CHECK(cx, sn_dict_kind(tensors, "token_embd.weight"), SN_ERR_FORMAT,
                 "the tensor token_embd.weight is missing"))
        settings->vocab = sn_tensor_dim(sn_dict_tensor(cx, tensors, "token_embd.weight"), 0);
    bool has_head = family->needs_own_head || sn_dict_kind(tensors, "output.weight");
    settings->head = has_head ? SN_HEAD_UNTIED : SN_HEAD_TIED;
    if (family->has_optional_biases) {
        settings->attention_bias = sn_dict_kind(tensors, "blk.0.attn_q.bias") != SN_KIND_ABSENT;
        settings->mlp_bias = sn_dict_kind(tensors, "blk.0.ffn_up.bias") != SN_KIND_ABSENT;
    }
}

/* Of tracked keys. A sliding window that llama.cpp does not apply is among the harmless. */
static void announce_unread(sn_fields keys)
{
    const char *const *harmless = SN_NAMES("vocab_size", "rope.scaling.original_context_length",
                                           "rope.scaling.finetuned", "attention.sliding_window");
    for (void *at = json_object_iter(keys.unread); at;
         at = json_object_iter_next(keys.unread, at)) {
        const char *key = json_object_iter_key(at);
        if (sn_name_index(harmless, key) < 0 && sn_rank(keys.cx, SN_GROUP_WORLD) == 0)
            sn_notice(keys.cx,
                      "note: the file has the key %s.%s, which Sennit does not know, and ignores",
                      keys.path, key);
    }
}

sn_settings sn_gguf_read_settings(sn_ctx *cx, sn_gguf file)
{
    sn_fields all = sn_fields_of(cx, file.keys, "");
    refuse_other_files(all);
    sn_settings settings = {.arch = arch_of(cx, sn_field_text(all, ARCHITECTURE, ""))};
    const sn_gguf_family *family = sn_family_of(settings.arch)->gguf;
    const char *prefix = sn_format(cx, "%s.", family->architecture);
    sn_fields keys = sn_track_fields(sn_gguf_keys_under(cx, file.keys, prefix));
    sn_refuse_fields(keys,
                     SN_NAMES("expert_count", "final_logit_softcapping", "attn_logit_softcapping",
                              "attention.scale", "rope.scaling.attn_factor", "pooling_type"));
    sn_hub_need_true(keys, "attention.causal");
    read_sizes(keys, family, &settings);
    if (!sn_ok(cx))
        return settings;
    if (!family->has_learned_positions)
        read_rope(keys, family, file.tensors, &settings);
    read_from_tensors(cx, family, file.tensors, &settings);
    if (family->read_keys)
        family->read_keys(keys, &settings);
    announce_unread(keys);
    return settings;
}

void sn_gguf_write_settings(sn_ctx *cx, json_t *keys, const sn_settings *settings)
{
    const sn_gguf_family *family = sn_family_of(settings->arch)->gguf;
    sn_fields own = sn_fields_of(cx, sn_json_root(cx, json_object()), family->architecture);
    sn_hub_put_size(own, "block_count", settings->layers);
    sn_hub_put_size(own, "context_length", settings->seq);
    sn_hub_put_size(own, "embedding_length", settings->width);
    sn_hub_put_size(own, "feed_forward_length", settings->hidden);
    sn_hub_put_size(own, "vocab_size", settings->vocab);
    sn_hub_put_size(own, "attention.head_count", settings->heads);
    sn_hub_put_size(own, "attention.head_count_kv", settings->key_heads);
    sn_hub_put_size(own, "attention.key_length", sn_head_channels(settings));
    sn_hub_put_size(own, "attention.value_length", sn_head_channels(settings));

    sn_json_set(cx, own.object, family->has_layer_norms ? LAYER_NORM_EPS : RMS_EPS,
                json_real(settings->eps));
    if (settings->rotary != 0) {
        sn_hub_put_size(own, "rope.dimension_count", settings->rotary);
        sn_json_set(cx, own.object, "rope.freq_base", json_real(settings->rotary_base));
    }
    sn_rope_scaling scaling = settings->rotary_scaling;
    if (scaling.factor != 0 && scaling.original_seq == 0) {
        sn_json_set(cx, own.object, "rope.scaling.type", json_string("linear"));
        sn_json_set(cx, own.object, "rope.scaling.factor", json_real(scaling.factor));
    }
    if (family->write_keys)
        family->write_keys(own, settings);
    sn_json_set(cx, keys, ARCHITECTURE, json_string(family->architecture));
    sn_gguf_put_keys_under(cx, keys, sn_format(cx, "%s.", family->architecture), own.object);
}
