/* config.json, both ways. */
#include "models/families/family.h"
#include "models/formats/hub.h"
#include "models/settings.h"

#include <string.h>

/* Of several names for one function, the first is the one that is written. */
static const struct {
    const char *name;
    sn_activation activation;
} activations[] = {
    {"relu", SN_ACTIVATION_RELU},
    {"gelu", SN_ACTIVATION_GELU},
    {"gelu_new", SN_ACTIVATION_GELU_TANH},
    {"silu", SN_ACTIVATION_SILU},
    {"gelu_pytorch_tanh", SN_ACTIVATION_GELU_TANH},
    {"gelu_fast", SN_ACTIVATION_GELU_TANH},
    {"swish", SN_ACTIVATION_SILU},
};

const sn_hub_alias sn_gpt_aliases[] = {
    {.key = "n_layer", .alias = "num_hidden_layers"},
    {.key = "n_embd", .alias = "hidden_size"},
    {.key = "n_head", .alias = "num_attention_heads"},
    {.key = "n_positions", .alias = "max_position_embeddings"},
    {0},
};

/* Reading */

int64_t sn_hub_size(sn_fields config, const char *key, int64_t fallback)
{
    return sn_field_int(config, key, 1, SN_MAX_WIDTH, fallback);
}

int64_t sn_hub_size_or_none(sn_fields config, const char *key, int64_t fallback)
{
    bool is_null = json_is_null(json_object_get(config.object, key));
    return sn_hub_size(config, key, is_null ? 0 : fallback);
}

sn_activation sn_hub_activation(sn_fields config, const char *key)
{
    const char *names[SN_LENGTH(activations) + 1] = {0};
    for (int i = 0; i < SN_LENGTH(activations); i++)
        names[i] = activations[i].name;
    int index = sn_field_choice(config, key, names, -1);
    return index < 0 ? SN_ACTIVATION_NONE : activations[index].activation;
}

sn_head sn_hub_head(sn_fields config, sn_head fallback)
{
    bool tied = sn_field_flag(config, "tie_word_embeddings", fallback == SN_HEAD_TIED);
    return tied ? SN_HEAD_TIED : SN_HEAD_UNTIED;
}

double sn_hub_own_dropout(sn_fields config, const char *key, double fallback,
                          const sn_settings *settings)
{
    double rate = sn_field_real(config, key, fallback);
    if (rate == settings->dropout)
        return 0; /* it overrides nothing */
    return sn_real_or(rate, SN_ZERO);
}

static sn_arch read_model_type(sn_fields config)
{
    const char **types = sn_array(config.cx, sn_family_count() + 1, sizeof *types);
    sn_arch *archs = sn_array(config.cx, sn_family_count(), sizeof *archs);
    if (!archs)
        return 0;
    int count = 0;
    for (sn_arch arch = 0; sn_family_of(arch); arch++) {
        const sn_hub_family *hub = sn_family_of(arch)->hub;
        if (hub) {
            types[count] = hub->model_type;
            archs[count] = arch;
            count++;
        }
    }
    sn_need_fields(config, SN_NAMES("model_type"));
    return archs[sn_field_choice(config, "model_type", types, 0)];
}

/* Gives each key the value of its alias, if that is there. */
static void resolve_aliases(sn_fields config, const sn_hub_alias *aliases)
{
    for (const sn_hub_alias *row = aliases; row && row->key; row++) {
        int64_t size = sn_hub_size(config, row->alias, 0);
        if (size != 0)
            sn_hub_put_size(config, row->key, size);
    }
}

sn_hub_config sn_hub_read_config(sn_ctx *cx, json_t *config)
{
    sn_fields fields = sn_track_fields(sn_fields_of(cx, config, ""));
    sn_hub_config read = {.settings.arch = read_model_type(fields)};
    if (!sn_ok(cx))
        return read;
    const sn_hub_family *family = sn_family_of(read.settings.arch)->hub;
    resolve_aliases(fields, family->aliases);
    family->read_config(fields, &read.settings);
    sn_hub_check_common_keys(fields, family, &read.settings);
    read.unknown_keys = sn_hub_unknown_keys(fields, family);
    return read;
}

/* Writing */

void sn_hub_put_size(sn_fields config, const char *key, int64_t value)
{
    sn_json_set(config.cx, config.object, key, json_integer(value));
}

void sn_hub_put_size_or_none(sn_fields config, const char *key, int64_t value)
{
    sn_json_set(config.cx, config.object, key, value != 0 ? json_integer(value) : json_null());
}

void sn_hub_put_flag(sn_fields config, const char *key, bool value)
{
    sn_json_set(config.cx, config.object, key, json_boolean(value));
}

void sn_hub_put_real(sn_fields config, const char *key, double value)
{
    sn_json_set(config.cx, config.object, key, json_real(value));
}

void sn_hub_put_activation(sn_fields config, const char *key, sn_activation activation)
{
    const char *present = json_string_value(json_object_get(config.object, key));
    for (int i = 0; present && i < SN_LENGTH(activations); i++)
        if (activations[i].activation == activation && strcmp(activations[i].name, present) == 0)
            return;
    for (int i = 0; i < SN_LENGTH(activations); i++) {
        if (activations[i].activation == activation) {
            sn_json_set(config.cx, config.object, key, json_string(activations[i].name));
            return;
        }
    }
}

void sn_hub_put_head(sn_fields config, sn_head head)
{
    sn_hub_put_flag(config, "tie_word_embeddings", head == SN_HEAD_TIED);
}

void sn_hub_put_own_dropout(sn_fields config, const char *key, double rate,
                            const sn_settings *settings)
{
    sn_hub_put_real(config, key, sn_dropout_or(rate, settings->dropout));
}

void sn_hub_write_config(sn_ctx *cx, json_t *config, const sn_settings *settings)
{
    const sn_hub_family *family = sn_family_of(settings->arch)->hub;
    sn_json_set(cx, config, "model_type", json_string(family->model_type));
    sn_json_set(cx, config, "architectures", json_pack("[s]", family->architecture));
    sn_fields fields = sn_fields_of(cx, config, "");
    sn_hub_remove_common_keys(fields);
    family->write_config(fields, settings);
    for (const sn_hub_alias *row = family->aliases; row && row->key; row++)
        if (json_object_get(config, row->alias))
            sn_json_set(cx, config, row->alias, json_incref(json_object_get(config, row->key)));

    /* Without these keys, transformers would give the model its family's usual tokens. */
    for (const char *const *key = SN_NAMES("bos_token_id", "eos_token_id", "pad_token_id"); *key;
         key++)
        if (!json_object_get(config, *key))
            sn_json_set(cx, config, *key, json_null());
}
