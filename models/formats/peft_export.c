/* LoRA adapters alone, in the layout that PEFT loads. The alpha of a fused module grows with its
 * rank, to keep the scale. */
#include <sennit/checkpoint.h>

#include "base/file.h"
#include "models/formats/hub.h"
#include "nn/lora.h"

typedef struct peft_adapter {
    sn_lora_opts lora;
    sn_dtype dtype;
    sn_dict *tensors;
    json_t *config;
} peft_adapter;

static json_t *new_config(sn_ctx *cx, sn_lora_opts lora, sn_base_model base)
{
    json_t *config = sn_json_root(cx, json_object());
    sn_json_set(cx, config, "peft_type", json_string("LORA"));
    sn_json_set(cx, config, "task_type", json_string("CAUSAL_LM"));
    if (base.name)
        sn_json_set(cx, config, "base_model_name_or_path", sn_json_string(cx, base.name));
    if (base.revision)
        sn_json_set(cx, config, "revision", sn_json_string(cx, base.revision));
    sn_json_set(cx, config, "r", json_integer(lora.rank));
    sn_json_set(cx, config, "lora_alpha", json_real(lora.alpha));
    sn_json_set(cx, config, "target_modules", json_array());
    sn_json_set(cx, config, "rank_pattern", json_object());
    sn_json_set(cx, config, "alpha_pattern", json_object());
    return config;
}

static void list_module(sn_ctx *cx, peft_adapter *adapter, const char *module,
                        const sn_placement *matrix)
{
    json_t *config = adapter->config;
    json_t *ranks = json_object_get(config, "rank_pattern");
    json_t *alphas = json_object_get(config, "alpha_pattern");
    sn_json_append(cx, json_object_get(config, "target_modules"), sn_json_string(cx, module));
    sn_json_set(cx, config, "fan_in_fan_out", json_boolean(matrix->transposed));
    if (matrix->parts > 1) {
        sn_json_set(cx, ranks, module, json_integer(matrix->parts * adapter->lora.rank));
        sn_json_set(cx, alphas, module, json_real((double)matrix->parts * adapter->lora.alpha));
    }
}

static void write_files(sn_ctx *cx, const peft_adapter *adapter, const char *folder)
{
    sn_dict *content = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(adapter->tensors); i++) {
        sn_tensor *factor = sn_cast(cx, sn_dict_tensor_at(adapter->tensors, i), adapter->dtype);
        sn_dict_set_tensor(cx, content, sn_dict_name(adapter->tensors, i), factor);
    }
    sn_dict_set_text(cx, content, "format", "pt");
    sn_safetensors_write(cx, sn_path(cx, folder, SN_PEFT_WEIGHTS), content);
    sn_json_write(cx, sn_path(cx, folder, SN_PEFT_CONFIG), adapter->config);
}

void sn_peft_write(sn_ctx *cx, const sn_hub_layout *layout, sn_module *model, sn_base_model base,
                   sn_dtype dtype, const char *folder)
{
    peft_adapter adapter = {
        .lora = sn_lora_of_config(cx, model->config), .dtype = dtype, .tensors = sn_dict_new(cx)};
    adapter.config = new_config(cx, adapter.lora, base);
    for (const sn_fused_adapter *fused = sn_fuse_adapters(cx, layout, model, dtype); fused->a;
         fused++) {
        const char *module = sn_their_module(cx, &fused->matrix);
        const char *prefix = sn_format(cx, SN_PEFT_PREFIX "%s.lora_", module);
        sn_dict_set_tensor(cx, adapter.tensors, sn_format(cx, "%sA.weight", prefix), fused->a);
        sn_dict_set_tensor(cx, adapter.tensors, sn_format(cx, "%sB.weight", prefix), fused->b);
        list_module(cx, &adapter, module, &fused->matrix);
    }
    sn_peft_put_token_rows(cx, layout, model, dtype, adapter.tensors, adapter.config);
    if (folder)
        write_files(cx, &adapter, folder);
}
