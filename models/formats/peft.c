/* Adapters alone, in the layout that PEFT loads. */
#include <sennit/checkpoint.h>

#include "base/file.h"
#include "models/formats/hub.h"
#include "nn/tuning.h"

#include <string.h>

#define OUR_A "." SN_LORA_PREFIX "a"

/* Their tensor for one factor of a module, which starts as zeros. */
static sn_tensor *their_factor(sn_ctx *cx, sn_dict *tensors, const char *module, char letter,
                               sn_dims shape)
{
    const char *name = sn_format(cx, "base_model.model.%s.lora_%c.weight", module, letter);
    if (!sn_dict_kind(tensors, name))
        sn_dict_set_tensor(cx, tensors, name, sn_zeros(cx, shape));
    return sn_dict_tensor(cx, tensors, name);
}

static sn_tensor *part(sn_ctx *cx, sn_tensor *t, int64_t axis, int64_t index, int64_t size)
{
    return sn_view_slice(cx, t, axis, index * size, size, 1);
}

/* Where they have one matrix for three of ours, the three adapters become one of thrice the rank,
 * with a block-diagonal B. */
static void add_adapter(sn_ctx *cx, sn_dict *tensors, sn_hub_name name, sn_tensor *a, sn_tensor *b)
{
    int64_t parts = name.third ? 3 : 1, index = name.third ? name.third - 1 : 0,
            rank = sn_tensor_dim(a, 0), in = sn_tensor_dim(a, 1), out = sn_tensor_dim(b, 0);
    sn_tensor *all_a = their_factor(cx, tensors, name.theirs, 'A', SN_DIMS(parts * rank, in)),
              *all_b =
                  their_factor(cx, tensors, name.theirs, 'B', SN_DIMS(parts * out, parts * rank));
    sn_copy(cx, part(cx, all_a, 0, index, rank), a);
    sn_copy(cx, part(cx, part(cx, all_b, 0, index, out), 1, index, rank), b);
}

static json_t *config_of(sn_ctx *cx, sn_lora_opts o, const sn_dict *modules, bool transposed)
{
    json_t *config = sn_json_parse(cx, "{}", 2), *targets = json_array(), *ranks = json_object(),
           *alphas = json_object();
    for (int64_t i = 0; i < sn_dict_count(modules); i++) {
        const char *module = sn_dict_name(modules, i);
        if (json_array_append_new(targets, json_string(module)) != 0)
            sn_fail(cx, SN_ERR_MEMORY, "out of memory");
        if (sn_dict_int(cx, modules, module)) {
            sn_json_set(cx, ranks, module, json_integer(3 * o.rank));
            sn_json_set(cx, alphas, module, json_real(3 * o.alpha));
        }
    }
    sn_json_set(cx, config, "peft_type", json_string("LORA"));
    sn_json_set(cx, config, "task_type", json_string("CAUSAL_LM"));
    sn_json_set(cx, config, "r", json_integer(o.rank));
    sn_json_set(cx, config, "lora_alpha", json_real(o.alpha));
    sn_json_set(cx, config, "fan_in_fan_out", json_boolean(transposed));
    sn_json_set(cx, config, "target_modules", targets);
    sn_json_set(cx, config, "rank_pattern", ranks);
    sn_json_set(cx, config, "alpha_pattern", alphas);
    return config;
}

void sn_hub_write_adapter(sn_ctx *cx, const sn_hub_family *family, sn_module *model, sn_dtype dtype,
                          const char *folder)
{
    const sn_dict *params = sn_module_params(cx, model);
    sn_dict *tensors = sn_dict_new(cx), *modules = sn_dict_new(cx); /* whether each joins three */
    bool transposed = false;
    for (int64_t i = 0; i < sn_dict_count(params) && sn_ok(cx); i++) {
        const char *path = sn_dict_name(params, i);
        if (!sn_ends_with(path, OUR_A))
            continue;
        sn_hub_name name = sn_hub_name_of(cx, family, path);
        name.theirs =
            sn_format(cx, "%.*s", (int)(strlen(name.theirs) - strlen(OUR_A)), name.theirs);
        sn_tensor *a = sn_unshard(cx, sn_dict_tensor_at(params, i)),
                  *b = sn_unshard(cx, sn_dict_tensor_at(params, i + 1));
        add_adapter(cx, tensors, name, a, b);
        sn_dict_set_int(cx, modules, name.theirs, name.third != 0);
        transposed = name.transposed;
    }
    if (!folder)
        return;
    for (int64_t i = 0; i < sn_dict_count(tensors); i++)
        sn_dict_set_tensor(cx, tensors, sn_dict_name(tensors, i),
                           sn_cast(cx, sn_dict_tensor_at(tensors, i), dtype));
    sn_dict_set_text(cx, tensors, "format", "pt");
    sn_safetensors_write(cx, sn_path(cx, folder, "adapter_model.safetensors"), tensors);
    sn_json_write(cx, sn_path(cx, folder, "adapter_config.json"),
                  config_of(cx, sn_lora_of_config(cx, model->config), modules, transposed));
}
