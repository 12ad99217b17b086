/* Choosing the dtypes of frozen weights. nn/source.c maps or converts them. */
#include "models/held.h"

#include "nn/lora.h"
#include "tensor/mapped.h"

#define ORIGIN_ROUNDED SN_ORIGIN_PREFIX "rounded_to" /* the name of a dtype */

const char *const sn_weights_names[] = {"default", "f32",  "bf16",   "f16",
                                        "q8_0",    "q4_0", "stored", NULL};

static sn_dtype dtype_of(sn_weights weights)
{
    sn_dtype dtype = SN_F32;
    sn_dtype_named(sn_weights_names[weights], &dtype);
    return dtype;
}

sn_dtype sn_dtype_for_rows(sn_dtype wanted, int64_t length, sn_dtype stored)
{
    if (length % sn_block_length(wanted) == 0)
        return wanted;
    return stored == SN_BF16 ? SN_BF16 : SN_F16;
}

static bool shards_cut_blocks(const sn_ctx *cx, const sn_tensor *matrix, sn_dtype dtype)
{
    if (!sn_is_shard(matrix) || matrix->shard.axis != 1)
        return false;
    for (int64_t rank = 0; rank < sn_ranks(cx, SN_GROUP_TENSOR); rank++) {
        int64_t first = sn_shard_start(cx, SN_GROUP_TENSOR, matrix->shard.whole, rank);
        if (first % sn_block_length(dtype) != 0)
            return true;
    }
    return false;
}

static sn_dtype matrix_dtype(sn_ctx *cx, const char *path, const sn_tensor *matrix, sn_dtype stored,
                             sn_weights weights)
{
    sn_dtype dtype = sn_is_weight_dtype(stored) ? stored : SN_F32;
    if (weights != SN_WEIGHTS_STORED)
        dtype = sn_dtype_for_rows(dtype_of(weights), sn_tensor_whole_shape(matrix).at[1], stored);
    if (!shards_cut_blocks(cx, matrix, dtype))
        return dtype;
    if (dtype != stored)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "%s: %" PRId64
                " tensor ranks would cut its blocks of %s; use fewer, or --weights bf16",
                path, sn_ranks(cx, SN_GROUP_TENSOR), sn_dtype_name(dtype));
    return SN_F32; /* which has the same values */
}

/* The paths of the weights that only linear layers, the embedding and the head read. */
static sn_dict *matrix_paths(sn_ctx *cx, sn_module *outline)
{
    sn_dict *paths = sn_dict_new(cx);
    const sn_dict *layers = sn_linear_layers(cx, outline);
    for (int64_t i = 0; i < sn_dict_count(layers); i++)
        sn_dict_set_int(cx, paths, sn_format(cx, "%s.weight", sn_dict_name(layers, i)), 1);
    for (const char *const *table = SN_TOKEN_TABLES; *table; table++)
        sn_dict_set_int(cx, paths, sn_format(cx, "%s.weight", *table), 1);
    return paths;
}

static void hold(sn_ctx *cx, sn_blueprint *blueprint, sn_module *outline, sn_weights weights,
                 bool only_frozen)
{
    const sn_dict *params = sn_base_params(cx, outline);
    const sn_dict *matrices = matrix_paths(cx, outline);
    sn_dict *held = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(params) && sn_ok(cx); i++) {
        const char *path = sn_dict_name(params, i);
        const sn_tensor *param = sn_dict_tensor_at(params, i);
        if ((only_frozen && sn_is_tracked(param)) || !sn_dict_kind(blueprint->weights, path))
            continue;
        sn_dtype stored = sn_tensor_dtype(sn_dict_tensor(cx, blueprint->weights, path));
        sn_dtype dtype = SN_F32;
        if (sn_dict_kind(matrices, path))
            dtype = matrix_dtype(cx, path, param, stored, weights);
        sn_dict_set_int(cx, held, path, dtype);
        if (dtype != SN_F32 && dtype != stored)
            sn_dict_set_text(cx, blueprint->config, ORIGIN_ROUNDED, sn_weights_names[weights]);
    }
    SN_HOLD(blueprint->held, held);
}

void sn_hold_frozen(sn_ctx *cx, sn_blueprint *blueprint, sn_module *outline, sn_weights weights)
{
    hold(cx, blueprint, outline, weights, true);
}

void sn_hold_base(sn_ctx *cx, sn_blueprint *blueprint, sn_weights weights)
{
    if (!sn_check_range(cx, "load", "weights", weights, 0, SN_WEIGHTS_STORED) || !blueprint ||
        weights == SN_WEIGHTS_DEFAULT)
        return;
    sn_scope scope = sn_scope_open(cx);
    hold(cx, blueprint, sn_lm_outline(cx, blueprint), weights, false);
    sn_scope_close(cx, scope);
}

bool sn_equals_original(sn_ctx *cx, const sn_dict *config, sn_tensor *param, sn_tensor *original)
{
    if (sn_same_values(cx, param, original, SN_F32))
        return true;
    sn_dtype rounding;
    if (!sn_ok(cx) || sn_dict_kind(config, ORIGIN_ROUNDED) != SN_KIND_TEXT ||
        !sn_dtype_named(sn_dict_text(cx, config, ORIGIN_ROUNDED), &rounding) ||
        !sn_encoder_of(rounding))
        return false;
    rounding = sn_dtype_for_rows(rounding, sn_tensor_dim(original, -1), original->dtype);
    return sn_same_values(cx, param, original, rounding);
}
