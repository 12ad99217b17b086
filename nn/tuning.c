#include "nn/tuning.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#define MOST_RANK 4096

/* Which entries of `paths` match, in the current scope. `kind` names them in an error. */
static const bool *choose(sn_ctx *cx, const sn_dict *paths, const char *patterns, const char *kind)
{
    bool *chosen = sn_array(cx, sn_dict_count(paths), sizeof *chosen);
    sn_scope scope = sn_scope_open(cx);
    for (const char *at = patterns; chosen && at; sn_scope_close(cx, scope)) {
        int length = (int)strcspn(at, ",");
        const char *pattern = sn_format(cx, "*.%.*s.*", length, at);
        bool used = false;
        for (int64_t i = 0; i < sn_dict_count(paths); i++)
            if (fnmatch(pattern, sn_format(cx, ".%s.", sn_dict_name(paths, i)), 0) == 0)
                used = chosen[i] = true;
        const char *example = sn_dict_name(paths, sn_dict_count(paths) / 2);
        if (!used)
            sn_fail(cx, SN_ERR_ARGUMENT, "the pattern \"%.*s\" matches no %s; %s%s", length, at,
                    kind, example ? "one of them is " : "there are none", example ? example : "");
        at = at[length] ? at + length + 1 : NULL;
    }
    return sn_ok(cx) ? chosen : NULL;
}

static void track_all(sn_ctx *cx, sn_module *model, bool on)
{
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        sn_require_grad(cx, sn_dict_tensor_at(params, i), on);
}

sn_status sn_module_freeze(sn_ctx *cx, sn_module *module, const char *patterns)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *params = sn_module_params(cx, module);
    const bool *chosen =
        SN_GIVEN(cx, "freeze", patterns) ? choose(cx, params, patterns, "parameter") : NULL;
    for (int64_t i = 0; chosen && i < sn_dict_count(params); i++)
        if (chosen[i])
            sn_require_grad(cx, sn_dict_tensor_at(params, i), false);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

/* The factor on the side where the matrix is cut is cut likewise, and the other is a copy. */
static void attach(sn_ctx *cx, sn_module *layer, const sn_lora_opts *o)
{
    sn_linear_layer *l = sn_as_linear(layer);
    sn_module *adapter = l && !l->a ? sn_module_new(cx, layer, "lora", NULL, NULL) : NULL;
    if (!adapter)
        return;
    adapter->blank = false;
    sn_dims shape = sn_tensor_whole_shape(l->weight);
    bool split = sn_is_shard(l->weight), by_columns = split && l->weight->shard.axis == 1;
    sn_tensor *a = sn_param_new(cx, adapter, "a", SN_DIMS(o->rank, shape.at[1]),
                                &(sn_param_opts){.uniform = 1 / sqrt((double)shape.at[1]),
                                                 .split_axis = by_columns,
                                                 .split = by_columns});
    l->b = sn_param_new(cx, adapter, "b", SN_DIMS(shape.at[0], o->rank),
                        &(sn_param_opts){.split = split && !by_columns});
    l->a = l->b ? a : NULL;
    l->scale = o->alpha / (double)o->rank;
}

sn_status sn_lora_add_sized(sn_ctx *cx, sn_module *model, const sn_lora_opts *opts, size_t size)
{
    const char *what = "LoRA";
    sn_lora_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !SN_GIVEN(cx, what, model) ||
        !sn_check_range(cx, what, "rank", o.rank, 1, MOST_RANK) ||
        !sn_check_magnitude(cx, what, "alpha", o.alpha) ||
        !SN_CHECK(cx, !sn_lora_of_config(cx, model->config).rank, SN_ERR_STATE,
                  "%s: the model has adapters already; merge them first", what))
        return sn_error(cx);
    o.alpha = sn_real_or(o.alpha, 2 * (double)o.rank);
    o.targets = o.targets ? o.targets : "*";

    sn_scope scope = sn_scope_open(cx);
    const sn_dict *layers = sn_linear_layers(cx, model);
    const bool *chosen = choose(cx, layers, o.targets, "linear layer");
    track_all(cx, model, false);
    for (int64_t i = 0; chosen && i < sn_dict_count(layers); i++)
        if (chosen[i])
            attach(cx, sn_module_child(cx, model, sn_dict_name(layers, i)), &o);
    sn_dict *config = sn_module_config(cx, model);
    sn_dict_set_int(cx, config, SN_LORA_PREFIX "rank", o.rank);
    sn_dict_set_real(cx, config, SN_LORA_PREFIX "alpha", o.alpha);
    sn_dict_set_text(cx, config, SN_LORA_PREFIX "targets", o.targets);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_lora_opts sn_lora_of_config(sn_ctx *cx, const sn_dict *config)
{
    if (!sn_dict_kind(config, SN_LORA_PREFIX "rank"))
        return (sn_lora_opts){0};
    return (sn_lora_opts){sn_dict_int(cx, config, SN_LORA_PREFIX "rank"),
                          sn_dict_real(cx, config, SN_LORA_PREFIX "alpha"),
                          sn_dict_text(cx, config, SN_LORA_PREFIX "targets")};
}

/* Each rank finds only a part of a copied factor's gradient. */
static sn_tensor *factor(sn_ctx *cx, const sn_linear_layer *l, sn_tensor *f)
{
    return sn_is_shard(l->weight) && !sn_is_shard(f) ? sn_enter_split(cx, f) : f;
}

sn_tensor *sn_adapt(sn_ctx *cx, const sn_linear_layer *l, sn_tensor *x, sn_tensor *addend)
{
    if (!l->a)
        return addend;
    sn_tensor *narrow = sn_scale(cx, sn_linear(cx, x, factor(cx, l, l->a), NULL, NULL), l->scale);
    return sn_linear(cx, narrow, factor(cx, l, l->b), NULL, &(sn_linear_opts){.addend = addend});
}

static void merge_into(sn_ctx *cx, const sn_linear_layer *l, sn_tensor *matrix)
{
    sn_scope scope = sn_scope_open(cx);
    sn_accumulate(cx, matrix, sn_matmul(cx, sn_detach(cx, l->b), sn_detach(cx, l->a)), l->scale);
    sn_scope_close(cx, scope);
}

sn_tensor *sn_merged_param(sn_ctx *cx, sn_module *model, const char *path)
{
    sn_tensor *param = sn_module_param(cx, model, path);
    const char *dot = strrchr(path, '.');
    const sn_linear_layer *l = dot ? sn_as_linear(sn_module_child(
                                         cx, model, sn_format(cx, "%.*s", (int)(dot - path), path)))
                                   : NULL;
    sn_tensor *copy = l && l->a && param == l->weight ? sn_clone(cx, sn_detach(cx, param)) : NULL;
    if (!copy)
        return param;
    copy->shard = param->shard;
    merge_into(cx, l, copy);
    return copy;
}

sn_status sn_lora_merge(sn_ctx *cx, sn_module *model)
{
    if (!SN_GIVEN(cx, "merge", model))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *layers = sn_linear_layers(cx, model);
    for (int64_t i = 0; i < sn_dict_count(layers); i++) {
        sn_module *layer = sn_module_child(cx, model, sn_dict_name(layers, i));
        sn_linear_layer *l = sn_as_linear(layer);
        if (l && l->a)
            merge_into(cx, l, l->weight);
        if (l && l->a && sn_ok(cx)) {
            l->a = l->b = NULL;
            sn_remove_child(layer, "lora");
        }
    }
    track_all(cx, model, true);
    if (sn_ok(cx))
        sn_dict_remove_under(model->config, SN_LORA_PREFIX);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
