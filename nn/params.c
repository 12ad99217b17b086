/* Parameters: their first values, the walk over them, and their way to and from files. */
#include <sennit/checkpoint.h>

#include "base/hash.h"
#include "ckpt/restore.h"
#include "ckpt/safetensors.h"
#include "nn/module.h"

sn_tensor *sn_param_new_sized(sn_ctx *cx, sn_module *module, const char *name, sn_dims shape,
                              const sn_param_opts *opts, size_t size)
{
    sn_param_opts o;
    if (!SN_READ_OPTS(cx, "parameter", o, opts, size) ||
        !sn_check_magnitude(cx, "parameter", "normal", o.normal) ||
        !sn_check_magnitude(cx, "parameter", "uniform", o.uniform) ||
        !SN_CHECK(cx, (o.normal != 0) + (o.uniform != 0) + (o.constant != 0) <= 1, SN_ERR_ARGUMENT,
                  "parameter: set only one of normal, uniform and constant") ||
        !SN_CHECK(cx, o.split || !o.split_axis, SN_ERR_ARGUMENT,
                  "parameter: split_axis needs split"))
        return NULL;
    sn_tensor *param = sn_require_grad(
        cx, o.split ? sn_empty_shard(cx, shape, o.split_axis) : sn_empty(cx, SN_F32, shape), true);
    if (sn_module_add_param(cx, module, name, param) != SN_OK)
        return NULL;
    if (module->blank)
        return param;

    uint64_t key = sn_hash_text(sn_hash(module->key, '.'), name);
    if (o.normal > SN_ZERO)
        sn_fill_normal(cx, param, key, o.normal);
    else if (o.uniform > SN_ZERO)
        sn_fill_uniform(cx, param, key, -o.uniform, o.uniform);
    else
        sn_fill(cx, param, o.constant);
    return sn_ok(cx) ? param : NULL;
}

/* `seen` is a set of addresses. */
static void collect(sn_ctx *cx, const sn_module *module, const char *prefix, sn_dict *params,
                    sn_dict *seen)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < sn_dict_count(module->params); i++) {
        const char *name = sn_dict_name(module->params, i);
        sn_tensor *param = sn_dict_tensor(cx, module->params, name);
        const char *address = sn_format(cx, "%p", (void *)param);
        if (!sn_dict_kind(seen, address))
            sn_dict_set_tensor(cx, params, sn_format(cx, "%s%s", prefix, name), param);
        sn_dict_set_int(cx, seen, address, 1);
    }
    for (int64_t i = 0; i < module->child_count; i++)
        collect(cx, module->children[i].module,
                sn_format(cx, "%s%s.", prefix, module->children[i].name), params, seen);
    sn_scope_close(cx, scope);
}

sn_dict *sn_module_params(sn_ctx *cx, sn_module *module)
{
    if (!SN_GIVEN(cx, "parameters", module))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_dict *params = sn_dict_new(cx);
    collect(cx, module, "", params, sn_dict_new(cx));
    return sn_scope_keep(cx, scope, params);
}

int64_t sn_module_size(sn_ctx *cx, sn_module *module)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *params = sn_module_params(cx, module);
    int64_t size = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        size += sn_whole_count(sn_dict_tensor_at(params, i));
    sn_scope_close(cx, scope);
    return size;
}

void sn_module_clear_grads(sn_module *module)
{
    for (int64_t i = 0; module && i < sn_dict_count(module->params); i++)
        sn_clear_grad(sn_dict_tensor_at(module->params, i));
    for (int64_t i = 0; module && i < module->child_count; i++)
        sn_module_clear_grads(module->children[i].module);
}

sn_status sn_module_assign(sn_ctx *cx, sn_module *module, const sn_dict *values)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *params = sn_module_params(cx, module);
    if (SN_GIVEN(cx, "assign", values) && sn_check_saved(cx, params, values, NULL))
        sn_restore_tensors(cx, params, values);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_dict *sn_module_state(sn_ctx *cx, sn_module *module)
{
    sn_dict *state = sn_dict_new(cx);
    sn_dict_merge(cx, state, SN_CONFIG_PREFIX, sn_module_config(cx, module));
    sn_dict_merge(cx, state, SN_WEIGHTS_PREFIX, sn_module_params(cx, module));
    return state;
}

void sn_save_once(sn_ctx *cx, const char *path, const sn_dict *state)
{
    bool lends_slices = sn_rank(cx, SN_GROUP_DATA) == 0 && !sn_own_path(cx, path, state);
    if (sn_rank(cx, SN_GROUP_WORLD) == 0 || lends_slices)
        sn_checkpoint_write(cx, path, state);
    sn_agree(cx);
}

sn_status sn_module_save(sn_ctx *cx, sn_module *module, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    sn_save_once(cx, path, sn_module_state(cx, module));
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_status sn_module_load(sn_ctx *cx, sn_module *module, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *weights = sn_dict_under(cx, sn_checkpoint_read(cx, path), SN_WEIGHTS_PREFIX);
    if (weights && sn_module_assign(cx, module, weights) != SN_OK)
        sn_error_within(cx, path);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
