/* LoRA: a linear layer with the matrix W computes with W + scale * B A, of which A and B train. */
#include "nn/lora.h"

#include "nn/patterns.h"
#include "nn/token_rows.h"
#include "tensor/mapped.h"

#include <math.h>
#include <string.h>

#define WHAT "LoRA"

static void set_all_trainable(sn_ctx *cx, sn_module *model, bool trainable)
{
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (!sn_is_held(sn_dict_tensor_at(params, i)))
            sn_require_grad(cx, sn_dict_tensor_at(params, i), trainable);
}

/* The factor on the side where W is sharded is sharded likewise, and every rank has the other. */
static void attach(sn_ctx *cx, sn_source source, sn_module *layer, const sn_lora_opts *opts)
{
    sn_linear_layer *linear = sn_as_linear(layer);
    if (!linear || linear->lora_a) /* a layer that stands in the tree twice is met twice */
        return;
    sn_dims shape = sn_tensor_whole_shape(linear->weight);
    int64_t out = shape.at[0];
    int64_t in = shape.at[1];
    sn_param_opts a_opts = {.uniform = 1 / sqrt((double)in)};
    sn_param_opts b_opts = {0};
    if (sn_is_shard(linear->weight) && linear->weight->shard.axis == 1) {
        a_opts.split = true;
        a_opts.split_axis = 1;
    } else if (sn_is_shard(linear->weight)) {
        b_opts.split = true;
    }

    sn_module *adapter = sn_module_new(cx, layer, SN_ADAPTER, NULL, NULL);
    sn_tensor *a = sn_param_from(cx, source, adapter, "a", SN_DIMS(opts->rank, in), a_opts);
    sn_tensor *b = sn_param_from(cx, source, adapter, "b", SN_DIMS(out, opts->rank), b_opts);
    if (!sn_ok(cx))
        return;
    linear->lora_a = a;
    linear->lora_b = b;
    linear->lora_scale = opts->alpha / (double)opts->rank;
}

/* A tied head is no table of its own. */
static sn_module *token_table(sn_module *model, const char *name)
{
    sn_module *table = sn_find_child(model, name);
    return table && sn_dict_kind(table->params, "weight") ? table : NULL;
}

static bool check_tokens(sn_ctx *cx, sn_module *model, sn_tensor *ids)
{
    sn_module *embedding = token_table(model, "tokens");
    if (!SN_CHECK(cx, sn_is_embedding(embedding), SN_ERR_ARGUMENT,
                  WHAT ": tokens is for a language model"))
        return false;
    sn_dims shape = sn_tensor_whole_shape(sn_module_param(cx, embedding, "weight"));
    return sn_check_token_ids(cx, ids, shape.at[0]);
}

sn_status sn_lora_build(sn_ctx *cx, sn_source source, sn_module *model, sn_lora_opts opts)
{
    if (!SN_GIVEN(cx, WHAT, model) ||
        !sn_check_range(cx, WHAT, "rank", opts.rank, 1, SN_MAX_LORA_RANK) ||
        !sn_check_magnitude(cx, WHAT, "alpha", opts.alpha))
        return sn_error(cx);
    if (sn_lora_of_config(cx, model->config).rank != 0)
        return sn_fail(cx, SN_ERR_STATE, WHAT ": the model has adapters already; merge them first");
    opts.alpha = sn_real_or(opts.alpha, 2 * (double)opts.rank);
    if (!opts.targets)
        opts.targets = "*";

    sn_scope scope = sn_scope_open(cx);
    const sn_dict *layers = sn_linear_layers(cx, model);
    const sn_dict *targets = sn_matching_paths(cx, layers, opts.targets, "linear layer");
    if (opts.token_ids)
        check_tokens(cx, model, opts.token_ids);
    set_all_trainable(cx, model, false);
    for (int64_t i = 0; i < model->child_count; i++)
        if (model->children[i].module->trains_beside_lora)
            set_all_trainable(cx, model->children[i].module, true);
    for (int64_t i = 0; i < sn_dict_count(targets); i++)
        attach(cx, source, sn_module_child(cx, model, sn_dict_name(targets, i)), &opts);
    for (const char *const *name = SN_TOKEN_TABLES; opts.token_ids && *name; name++)
        if (token_table(model, *name))
            sn_token_rows_build(cx, source, token_table(model, *name), opts.token_ids);

    sn_note_lora(cx, sn_module_config(cx, model), opts);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_status sn_lora_add_sized(sn_ctx *cx, sn_module *model, const sn_lora_opts *opts, size_t size)
{
    sn_lora_opts given;
    if (!SN_READ_OPTS(cx, WHAT, given, opts, size))
        return sn_error(cx);
    return sn_lora_build(cx, sn_fresh_source(), model, given);
}

void sn_note_lora(sn_ctx *cx, sn_dict *config, sn_lora_opts opts)
{
    sn_dict_set_int(cx, config, SN_LORA_PREFIX "rank", opts.rank);
    sn_dict_set_real(cx, config, SN_LORA_PREFIX "alpha", opts.alpha);
    sn_dict_set_text(cx, config, SN_LORA_PREFIX "targets", opts.targets);
    if (opts.token_ids)
        sn_dict_set_tensor(cx, config, SN_LORA_PREFIX "tokens", sn_clone(cx, opts.token_ids));
}

sn_lora_opts sn_lora_of_config(sn_ctx *cx, const sn_dict *config)
{
    if (!sn_dict_kind(config, SN_LORA_PREFIX "rank"))
        return (sn_lora_opts){0};
    sn_lora_opts opts = {.rank = sn_dict_int(cx, config, SN_LORA_PREFIX "rank"),
                         .alpha = sn_dict_real(cx, config, SN_LORA_PREFIX "alpha"),
                         .targets = sn_dict_text(cx, config, SN_LORA_PREFIX "targets")};
    if (sn_dict_kind(config, SN_LORA_PREFIX "tokens"))
        opts.token_ids = sn_dict_tensor(cx, config, SN_LORA_PREFIX "tokens");
    return opts;
}

/* Of a factor that every rank has whole, each finds only a part of the gradient. */
static sn_tensor *usable_factor(sn_ctx *cx, const sn_linear_layer *linear, sn_tensor *factor)
{
    bool replicated = sn_is_shard(linear->weight) && !sn_is_shard(factor);
    return replicated ? sn_enter_split(cx, factor) : factor;
}

sn_tensor *sn_lora_apply(sn_ctx *cx, const sn_linear_layer *linear, sn_tensor *x, sn_tensor *addend)
{
    if (!linear->lora_a)
        return addend;
    sn_tensor *a = usable_factor(cx, linear, linear->lora_a);
    sn_tensor *narrow = sn_linear(cx, x, a, NULL, NULL); /* [..., LoRA rank] */
    narrow = sn_scale(cx, narrow, linear->lora_scale);
    sn_tensor *b = usable_factor(cx, linear, linear->lora_b);
    return sn_linear(cx, narrow, b, NULL, &(sn_linear_opts){.addend = addend});
}

/* The base weights */

sn_dict *sn_base_params(sn_ctx *cx, sn_module *model)
{
    const sn_dict *all = sn_module_params(cx, model);
    sn_dict *base = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(all); i++) {
        const char *path = sn_dict_name(all, i);
        if (!strstr(path, "." SN_LORA_PREFIX))
            sn_dict_set_tensor(cx, base, path, sn_dict_tensor_at(all, i));
    }
    return base;
}

static void note_change(sn_ctx *cx, sn_module *model, const char *cause)
{
    if (sn_dict_kind(model->config, SN_ORIGIN_CHANGED))
        return;
    if (sn_dict_kind(model->config, SN_ORIGIN_PATH) || sn_dict_kind(model->config, SN_ORIGIN_INIT))
        sn_dict_set_text(cx, model->config, SN_ORIGIN_CHANGED, cause);
}

void sn_note_training(sn_ctx *cx, sn_module *model)
{
    const sn_dict *base = sn_base_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(base); i++) {
        if (sn_is_tracked(sn_dict_tensor_at(base, i))) {
            note_change(cx, model, "training");
            return;
        }
    }
}

/* Merging */

/* Adds what the adapter of a linear layer or of a table has learnt to its matrix, or to a copy. */
static void add_update(sn_ctx *cx, const sn_module *layer, sn_tensor *matrix)
{
    const sn_linear_layer *linear = sn_as_linear(layer);
    if (!linear) {
        sn_merge_token_rows(cx, sn_token_rows_of(layer), matrix);
        return;
    }
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *a = sn_detach(cx, linear->lora_a);
    sn_tensor *b = sn_detach(cx, linear->lora_b);
    sn_accumulate(cx, matrix, sn_matmul(cx, b, a), linear->lora_scale);
    sn_scope_close(cx, scope);
}

static bool is_adapted(const sn_module *layer)
{
    const sn_linear_layer *linear = sn_as_linear(layer);
    return linear ? linear->lora_a != NULL : sn_token_rows_of(layer) != NULL;
}

sn_tensor *sn_merged_param(sn_ctx *cx, sn_module *model, const char *path)
{
    sn_tensor *param = sn_module_param(cx, model, path);
    if (!sn_ends_with(path, ".weight"))
        return param;
    const char *layer_path = sn_format(cx, "%.*s", (int)(strrchr(path, '.') - path), path);
    const sn_module *layer = sn_module_child(cx, model, layer_path);
    if (!is_adapted(layer))
        return param;

    sn_tensor *merged = sn_copy_as(cx, param, SN_F32);
    if (!merged)
        return NULL;
    merged->shard = param->shard;
    add_update(cx, layer, merged);
    return merged;
}

/* Each held parameter becomes float32 and writable. It stays the same tensor, for layers borrow it.
 */
static void thaw_held(sn_ctx *cx, sn_module *model)
{
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (!sn_is_held(param))
            continue;
        sn_scope scope = sn_scope_open(cx);
        const sn_tensor *copy = sn_float_copy(cx, param);
        if (sn_ok(cx)) {
            SN_HOLD(param->storage, copy->storage);
            param->data = copy->data;
            param->dtype = SN_F32;
        }
        sn_scope_close(cx, scope);
    }
}

/* An adapter goes as soon as it is merged, so a failure midway leaves the function as it was. */
static void detach_adapter(sn_ctx *cx, sn_module *model, sn_module *layer, bool merge)
{
    if (!is_adapted(layer))
        return;
    if (merge) {
        note_change(cx, model, "the merge of an earlier adapter");
        add_update(cx, layer, sn_module_param(cx, layer, "weight"));
    }
    if (!sn_ok(cx))
        return;
    sn_linear_layer *linear = sn_as_linear(layer);
    if (linear) {
        linear->lora_a = NULL;
        linear->lora_b = NULL;
    }
    sn_remove_child(layer, SN_ADAPTER);
}

static sn_status detach_adapters(sn_ctx *cx, sn_module *model, bool merge)
{
    if (!SN_GIVEN(cx, "merge", model))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    if (merge)
        thaw_held(cx, model);
    const sn_dict *layers = sn_linear_layers(cx, model);
    for (int64_t i = 0; i < sn_dict_count(layers); i++)
        detach_adapter(cx, model, sn_module_child(cx, model, sn_dict_name(layers, i)), merge);
    for (const char *const *name = SN_TOKEN_TABLES; *name; name++)
        detach_adapter(cx, model, sn_find_child(model, *name), merge);
    set_all_trainable(cx, model, true);
    if (sn_ok(cx))
        sn_dict_remove_under(model->config, SN_LORA_PREFIX);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_status sn_lora_merge(sn_ctx *cx, sn_module *model)
{
    return detach_adapters(cx, model, true);
}

sn_status sn_lora_remove(sn_ctx *cx, sn_module *model)
{
    return detach_adapters(cx, model, false);
}
