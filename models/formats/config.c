/* config.json, both ways. Its many keys that do not change the function are passed over. */
#include "models/formats/hub.h"

#include <string.h>

/* The first four are in the order of sn_activation, from its first real one. */
static const char *const activation_names[] = {
    "relu", "gelu", "gelu_new", "silu", "gelu_pytorch_tanh", "gelu_fast", "swish", NULL};
static const sn_activation synonyms[] = {SN_ACTIVATION_GELU_TANH, SN_ACTIVATION_GELU_TANH,
                                         SN_ACTIVATION_SILU};

static void read_setting(sn_fields f, const sn_hub_setting *s, sn_lm_opts *o)
{
    void *field = (char *)o + s->offset;
    if (s->type == SN_HUB_SIZE) {
        *(int64_t *)field = sn_field_int(f, s->key, 1, SN_MAX_WIDTH, (int64_t)s->fallback);
        return;
    }
    double value = sn_field_real(f, s->key, s->fallback);
    *(double *)field = s->type == SN_HUB_REAL ? value
                       : value == o->dropout  ? 0
                                              : sn_real_or(value, SN_ZERO);
}

/* transformers 5 moved Llama's base here. */
static void read_rotary(sn_fields f, sn_lm_opts *o)
{
    sn_fields rope = sn_field_object(f, "rope_parameters");
    const char *type = sn_field_text(rope, "rope_type", "default");
    if (strcmp(type, "default") != 0)
        sn_field_error(rope, "rope_type", "the rotary scaling \"%s\" is not supported", type);
    o->rotary_base = sn_field_real(rope, "rope_theta", o->rotary_base);
    int64_t usual = o->width / sn_imax(o->heads, 1);
    if (sn_field_int(f, "head_dim", 1, SN_MAX_WIDTH, usual) != usual)
        sn_field_error(f, "head_dim", "only the width over the heads, %" PRId64 ", is supported",
                       usual);
}

const sn_hub_family *sn_hub_read_config(sn_fields f, sn_lm_opts *o)
{
    const char *types[8] = {0};
    for (int i = 0; sn_hub_families[i].model_type; i++)
        types[i] = sn_hub_families[i].model_type;
    sn_need_fields(f, SN_NAMES("model_type"));
    const sn_hub_family *family = &sn_hub_families[sn_field_choice(f, "model_type", types, 0)];
    sn_refuse_fields(f, family->refused);
    sn_refuse_fields(f, SN_NAMES("quantization_config"));
    if (family->arch == SN_ARCH_GPT2 && !sn_field_flag(f, "scale_attn_weights", true))
        sn_field_error(f, "scale_attn_weights", "false is not supported");

    *o = (sn_lm_opts){.arch = family->arch};
    for (const sn_hub_setting *s = family->settings; s->key; s++)
        read_setting(f, s, o);
    if (family->arch == SN_ARCH_LLAMA)
        read_rotary(f, o);
    int activation = sn_field_choice(f, family->activation_key, activation_names, -1) + 1;
    o->activation = activation > SN_ACTIVATION_SILU ? synonyms[activation - SN_ACTIVATION_SILU - 1]
                                                    : (sn_activation)activation;
    o->head = sn_field_flag(f, "tie_word_embeddings", family->tied) ? SN_HEAD_TIED : SN_HEAD_UNTIED;
    return family;
}

void sn_hub_write_config(sn_ctx *cx, const sn_hub_family *family, const sn_lm_opts *o,
                         json_t *config)
{
    sn_json_set(cx, config, "model_type", json_string(family->model_type));
    sn_json_set(cx, config, "architectures", json_pack("[s]", family->architecture));
    sn_json_set(cx, config, family->activation_key,
                json_string(activation_names[o->activation - 1]));
    sn_json_set(cx, config, "tie_word_embeddings", json_boolean(o->head == SN_HEAD_TIED));
    for (const sn_hub_setting *s = family->settings; s->key; s++) {
        const void *field = (const char *)o + s->offset;
        sn_json_set(cx, config, s->key,
                    s->type == SN_HUB_SIZE ? json_integer(*(const int64_t *)field)
                    : s->type == SN_HUB_REAL
                        ? json_real(*(const double *)field)
                        : json_real(sn_dropout_or(*(const double *)field, o->dropout)));
    }
    for (const char *const *key = SN_NAMES("bos_token_id", "eos_token_id"); *key; key++)
        if (!json_object_get(config, *key)) /* or they would default to GPT-2's */
            sn_json_set(cx, config, *key, json_null());
}
