/* LoRA adapters alone, in the layout that PEFT loads.
 *
 * Where they fuse n of our linear layers into one, our n adapters become one of n times the rank:
 * their A stacks ours, and their B is block-diagonal. Its alpha grows alike, to keep the scale. */
#include <sennit/checkpoint.h>

#include "base/file.h"
#include "models/formats/hub.h"
#include "models/rounding.h"
#include "nn/lora.h"

typedef struct peft_adapter {
    sn_module *model;
    sn_lora_opts lora;
    sn_dtype dtype;
    sn_dict *tensors;
    json_t *config;
} peft_adapter;

/* Their tensor for the factor 'A' or 'B' of a module. It starts as zeros. */
static sn_tensor *their_factor(sn_ctx *cx, sn_dict *tensors, const char *module, char factor,
                               sn_dims shape)
{
    const char *name = sn_format(cx, SN_PEFT_PREFIX "%s.lora_%c.weight", module, factor);
    if (!sn_dict_kind(tensors, name))
        sn_dict_set_tensor(cx, tensors, name, sn_zeros(cx, shape));
    return sn_dict_tensor(cx, tensors, name);
}

/* The whole of the factor 'a' or 'b' of our layer at a path, fit to be stored. */
static sn_tensor *our_factor(sn_ctx *cx, const peft_adapter *adapter, const char *layer,
                             char factor)
{
    const char *path = sn_format(cx, "%s." SN_LORA_PREFIX "%c", layer, factor);
    sn_tensor *whole = sn_unshard(cx, sn_module_param(cx, adapter->model, path));
    sn_check_storable(cx, path, whole, adapter->dtype);
    return whole;
}

/* `matrix` is the place of the layer's own matrix, [their out, in]. */
static void add_factors(sn_ctx *cx, peft_adapter *adapter, const char *module,
                        const sn_placement *matrix, const char *layer)
{
    int64_t rank = adapter->lora.rank;
    int64_t fused_rank = matrix->parts * rank;
    int64_t first = matrix->part * rank;
    int64_t out = matrix->shape.at[0];
    int64_t in = matrix->shape.at[1];

    sn_tensor *a = their_factor(cx, adapter->tensors, module, 'A', SN_DIMS(fused_rank, in));
    sn_copy(cx, sn_view_slice(cx, a, 0, first, rank, 1), our_factor(cx, adapter, layer, 'a'));

    sn_tensor *b = their_factor(cx, adapter->tensors, module, 'B', SN_DIMS(out, fused_rank));
    sn_tensor *our_columns = sn_view_slice(cx, b, 1, first, rank, 1);
    sn_placement our_rows = sn_rows_of_factor(matrix, rank);
    sn_placement_fill(cx, &our_rows, our_columns, our_factor(cx, adapter, layer, 'b'));
}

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
    if (json_object_get(ranks, module))
        return; /* another of its parts has listed it */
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
    peft_adapter adapter = {.model = model,
                            .lora = sn_lora_of_config(cx, model->config),
                            .dtype = dtype,
                            .tensors = sn_dict_new(cx)};
    adapter.config = new_config(cx, adapter.lora, base);
    const sn_dict *layers = sn_linear_layers(cx, model);
    for (int64_t i = 0; i < sn_dict_count(layers); i++) {
        const char *path = sn_dict_name(layers, i);
        const sn_linear_layer *linear = sn_as_linear(sn_module_child(cx, model, path));
        if (!linear || !linear->lora_a)
            continue;
        sn_placement matrix = sn_hub_place(cx, layout, sn_format(cx, "%s.weight", path));
        if (!sn_ok(cx))
            return;
        const char *module = sn_their_module(cx, &matrix);
        add_factors(cx, &adapter, module, &matrix, path);
        list_module(cx, &adapter, module, &matrix);
    }
    sn_peft_put_token_rows(cx, layout, model, dtype, adapter.tensors, adapter.config);
    if (folder)
        write_files(cx, &adapter, folder);
}
