/* Parameters: making one, the walk over them, and their way to and from files. */
#include <sennit/checkpoint.h>

#include "ckpt/restore.h"
#include "ckpt/safetensors.h"
#include "nn/module.h"
#include "nn/source.h"

static bool check_param_opts(sn_ctx *cx, const sn_param_opts *init)
{
    sn_check_magnitude(cx, "parameter", "normal", init->normal);
    sn_check_magnitude(cx, "parameter", "uniform", init->uniform);
    bool normal = init->normal != 0;
    bool uniform = init->uniform != 0;
    bool constant = init->constant != 0;
    if ((normal && uniform) || (constant && (normal || uniform)))
        sn_fail(cx, SN_ERR_ARGUMENT, "parameter: set only one of normal, uniform and constant");
    if (init->split_axis != 0 && !init->split)
        sn_fail(cx, SN_ERR_ARGUMENT, "parameter: split_axis needs split");
    return sn_ok(cx);
}

sn_tensor *sn_param_new_sized(sn_ctx *cx, sn_module *module, const char *name, sn_dims shape,
                              const sn_param_opts *opts, size_t size)
{
    sn_param_opts init;
    if (!SN_READ_OPTS(cx, "parameter", init, opts, size) || !check_param_opts(cx, &init))
        return NULL;
    return sn_param_from(cx, sn_fresh_source(), module, name, shape, init);
}

/* Adds a tree's parameters to `params`. `seen` is the set of their addresses, so that a tied one
 * is added once. */
static void collect(sn_ctx *cx, const sn_module *module, const char *prefix, sn_dict *params,
                    sn_dict *seen)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < sn_dict_count(module->params); i++) {
        sn_tensor *param = sn_dict_tensor_at(module->params, i);
        const char *address = sn_format(cx, "%p", (void *)param);
        if (sn_dict_kind(seen, address))
            continue;
        const char *path = sn_format(cx, "%s%s", prefix, sn_dict_name(module->params, i));
        sn_dict_set_tensor(cx, params, path, param);
        sn_dict_set_int(cx, seen, address, 1);
    }
    for (int64_t i = 0; i < module->child_count; i++) {
        const sn_child *child = &module->children[i];
        collect(cx, child->module, sn_format(cx, "%s%s.", prefix, child->name), params, seen);
    }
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

sn_dict *sn_defining_config(sn_ctx *cx, const sn_dict *config)
{
    sn_dict *defining = sn_dict_under(cx, config, "");
    sn_dict_remove_under(defining, SN_ORIGIN_PREFIX);
    return defining;
}

sn_dict *sn_module_state(sn_ctx *cx, sn_module *module)
{
    sn_dict *state = sn_dict_new(cx);
    sn_dict_merge(cx, state, SN_CONFIG_PREFIX, sn_module_config(cx, module));
    sn_dict_merge(cx, state, SN_WEIGHTS_PREFIX, sn_module_params(cx, module));
    if (sn_ok(cx) && sn_module_has_added_layer(module))
        sn_dict_set_text(cx, state, SN_ADDED_LAYER_KEY, sn_added_layer(cx, module));
    return state;
}

void sn_save_once(sn_ctx *cx, const char *path, const sn_dict *state)
{
    bool writes = sn_rank(cx, SN_GROUP_WORLD) == 0;
    bool lends_shards = sn_rank(cx, SN_GROUP_DATA) == 0 && !sn_own_path(cx, path, state);
    if (writes || lends_shards)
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
