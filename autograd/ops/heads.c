/* Tensors of attention heads, [B, H, T, d], and their padding masks, [B, T]. */
#include "autograd/ops/ops.h"

sn_heads sn_heads_of(sn_ctx *cx, sn_tensor *x)
{
    if (x && x->stride[SN_WIDTH_AXIS] != 1 && x->shape.at[SN_WIDTH_AXIS] > 1)
        x = sn_packed(cx, x);
    if (!x)
        return (sn_heads){0};
    return (sn_heads){
        .data = x->data,
        .batch = x->stride[SN_BATCH_AXIS],
        .head = x->stride[SN_HEAD_AXIS],
        .row = x->stride[SN_TIME_AXIS],
    };
}

sn_tensor *sn_empty_heads(sn_ctx *cx, sn_dims shape)
{
    sn_dims joined_shape = shape; /* [B, T, H, d] */
    joined_shape.at[SN_HEAD_AXIS] = shape.at[SN_TIME_AXIS];
    joined_shape.at[SN_TIME_AXIS] = shape.at[SN_HEAD_AXIS];
    sn_tensor *joined = sn_empty(cx, SN_F32, joined_shape);
    return sn_view_permute(cx, joined,
                           SN_DIMS(SN_BATCH_AXIS, SN_TIME_AXIS, SN_HEAD_AXIS, SN_WIDTH_AXIS));
}

sn_tensor *sn_zero_padding(sn_ctx *cx, sn_tensor *x, sn_tensor *mask)
{
    if (!mask)
        return x;
    int64_t batch = mask->shape.at[0];
    int64_t length = mask->shape.at[1];
    sn_tensor *is_real = sn_view_reshape(cx, mask, SN_DIMS(batch, 1, length, 1));
    return sn_where(cx, is_real, x, sn_scalar(cx, 0));
}

bool sn_check_right_padded(sn_ctx *cx, const char *op, const sn_tensor *mask)
{
    if (!mask)
        return sn_ok(cx);
    for (int64_t b = 0; b < mask->shape.at[0]; b++) {
        const int32_t *row = (const int32_t *)mask->data + b * mask->stride[0];
        for (int64_t t = 1; t < mask->shape.at[1]; t++) {
            bool is_real = row[t * mask->stride[1]] != 0;
            bool follows_padding = row[(t - 1) * mask->stride[1]] == 0;
            if (is_real && follows_padding) {
                sn_fail(cx, SN_ERR_ARGUMENT,
                        "%s: row %" PRId64 " of the mask has padding before position %" PRId64
                        "; pad on the right",
                        op, b, t);
                return false;
            }
        }
    }
    return sn_ok(cx);
}
