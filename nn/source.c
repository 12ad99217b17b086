/* The three sources of weights: fresh, outline and stored. */
#include "nn/source.h"

#include "base/hash.h"
#include "nn/module.h"
#include "tensor/mapped.h"

static sn_tensor *allocate(sn_ctx *cx, const sn_param_request *request)
{
    if (request->opts.split)
        return sn_empty_shard(cx, request->dtype, request->shape, request->opts.split_axis);
    return sn_empty(cx, request->dtype, request->shape);
}

static sn_tensor *provide_fresh(sn_ctx *cx, void *state, const sn_param_request *request)
{
    (void)state;
    const sn_param_opts *init = &request->opts;
    sn_tensor *param = allocate(cx, request);
    if (!param)
        return NULL;
    uint64_t key = sn_hash_text(sn_hash(request->module->key, '.'), request->name);
    if (init->normal > SN_ZERO)
        sn_fill_normal(cx, param, key, init->normal);
    else if (init->uniform > SN_ZERO)
        sn_fill_uniform(cx, param, key, -init->uniform, init->uniform);
    else
        sn_fill(cx, param, init->constant);
    return param;
}

sn_source sn_fresh_source(void)
{
    return (sn_source){.provide = provide_fresh};
}

static sn_tensor *provide_outline(sn_ctx *cx, void *state, const sn_param_request *request)
{
    (void)state;
    sn_dims shape = request->shape;
    sn_shard shard = {0};
    if (request->opts.split && sn_ranks(cx, SN_GROUP_TENSOR) > 1) {
        int64_t rank = sn_rank(cx, SN_GROUP_TENSOR);
        shard.axis = request->opts.split_axis;
        shard.whole = shape.at[shard.axis];
        shard.first = sn_shard_start(cx, SN_GROUP_TENSOR, shard.whole, rank);
        int64_t end = sn_shard_start(cx, SN_GROUP_TENSOR, shard.whole, rank + 1);
        shape.at[shard.axis] = end - shard.first;
    }
    sn_tensor *outline = sn_view_expand(cx, sn_scalar(cx, 0), shape);
    if (outline) {
        outline->shard = shard;
        outline->dtype = request->dtype;
    }
    return outline;
}

sn_source sn_outline_source(void)
{
    return (sn_source){.provide = provide_outline};
}

/* stored: [groups, rows, ...] for a parameter [groups * rows, ...]. A rank holds whole groups. */
static void copy_groups(sn_ctx *cx, sn_tensor *param, sn_tensor *stored)
{
    int64_t rows = stored->shape.at[1];
    int64_t first_group = param->shard.first / rows;
    int64_t groups = param->shape.at[0] / rows;
    sn_tensor *own = sn_view_slice(cx, stored, 0, first_group, groups, 1);
    sn_copy_mapped(cx, sn_view_reshape(cx, param, sn_tensor_shape(own)), own);
}

/* This rank's part of a stored tensor, if the parameter can be that as it lies; or NULL. */
static sn_tensor *in_place(sn_ctx *cx, const sn_param_request *request, sn_tensor *stored)
{
    if (!request->is_held || stored->dtype != request->dtype ||
        stored->shape.rank != request->shape.rank || !sn_is_aligned(stored))
        return NULL;
    const sn_tensor *outline = provide_outline(cx, NULL, request);
    sn_tensor *own = sn_matching_shard(cx, stored, outline);
    if (!own || !sn_is_contiguous(own))
        return NULL;
    own->shard = outline->shard;
    return own;
}

static void check_fits_f16(sn_ctx *cx, const char *path, const sn_tensor *param)
{
    const uint16_t exponent = 0x7c00;
    const uint16_t *values = param->data;
    int64_t count = sn_tensor_count(param);
    bool overflows = false;
    for (int64_t i = 0; i < count; i++)
        overflows |= (values[i] & exponent) == exponent;
    if (overflows)
        sn_fail(cx, SN_ERR_NUMERIC, "%s is not finite in f16; use --weights bf16", path);
}

static sn_tensor *provide_stored(sn_ctx *cx, void *state, const sn_param_request *request)
{
    const char *path = sn_param_path(cx, request->module, request->name);
    sn_tensor *stored = sn_dict_tensor(cx, state, path);
    if (!sn_check_mapped(cx, stored))
        return NULL;
    sn_tensor *param = in_place(cx, request, stored);
    if (param)
        return param;
    param = allocate(cx, request);
    if (!param)
        return NULL;
    if (param->shard.axis == 1 && sn_is_quantised(stored->dtype) && param->dtype != stored->dtype)
        stored = sn_float_copy(cx, stored); /* the shard may begin within a block */
    if (sn_tensor_shape(stored).rank > param->shape.rank)
        copy_groups(cx, param, stored);
    else
        sn_copy_mapped(cx, param, sn_matching_shard(cx, stored, param));
    if (sn_ok(cx) && param->dtype == SN_F16)
        check_fits_f16(cx, path, param);
    return param;
}

sn_source sn_stored_source(sn_dict *tensors)
{
    return (sn_source){.provide = provide_stored, .state = tensors};
}

sn_tensor *sn_param_from(sn_ctx *cx, sn_source source, sn_module *module, const char *name,
                         sn_dims shape, sn_param_opts opts)
{
    if (!sn_check_new_name(cx, module, name))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_param_request request = {.module = module, .name = name, .shape = shape, .opts = opts};
    const char *path = source.held ? sn_param_path(cx, module, name) : "";
    request.is_held = sn_dict_kind(source.held, path) != SN_KIND_ABSENT;
    if (request.is_held)
        request.dtype = (sn_dtype)sn_dict_int(cx, source.held, path);
    if (source.fills_gaps && source.state &&
        !sn_dict_kind(source.state, sn_param_path(cx, module, name)))
        source = sn_fresh_source();
    sn_tensor *param = source.provide(cx, source.state, &request);
    if (param && request.is_held)
        param->storage->read_only = true;
    else
        sn_require_grad(cx, param, true);
    sn_set_param(cx, module, name, param);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? param : NULL;
}
