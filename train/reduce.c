/* Adding up what the copies of a model have found, in data parallelism. */
#include "tensor/ranks.h"
#include "train/trainer.h"

#include <string.h>

#define BUCKET (1 << 18) /* floats; a gradient of a quarter of that or more travels alone */

typedef struct named_sum {
    char name[56];
    double value;
} named_sum;

/* A rank that had no samples does not know the names, so they travel too. */
void sn_tally_reduce(sn_ctx *cx, sn_tally *tally)
{
    int64_t ranks = sn_ranks(cx, SN_GROUP_DATA);
    int32_t most = (int32_t)sn_dict_count(tally->sums);
    if (ranks == 1 || !sn_all_reduce(cx, SN_GROUP_DATA, &most, 1, SN_I32, SN_COMBINE_MAX))
        return;
    named_sum *own = sn_array(cx, most, sizeof *own);
    for (int64_t i = 0; own && i < sn_dict_count(tally->sums); i++) {
        const char *name = sn_dict_name(tally->sums, i);
        own[i].value = sn_dict_real(cx, tally->sums, name);
        if (sn_print(own[i].name, sizeof own->name, "%s", name) >= (int)sizeof own->name)
            sn_fail(cx, SN_ERR_ARGUMENT,
                    "loss: the name \"%s\" is too long to be sent to other ranks", name);
    }
    const named_sum *all = sn_all_gather(cx, SN_GROUP_DATA, own, most * (int64_t)sizeof *own);
    tally->sums = sn_dict_new(cx);
    for (int64_t i = 0; all && i < ranks * most; i++)
        if (all[i].name[0])
            sn_add_sum(cx, tally->sums, all[i].name, all[i].value);
    sn_all_reduce(cx, SN_GROUP_DATA, &tally->weight, 1, SN_F64, SN_COMBINE_SUM);
}

/* Every copy must have the same gradients to send, so one that lacks some gets zeros. */
static void fill_gaps(sn_ctx *cx, const sn_dict *params)
{
    int32_t *present = sn_array(cx, sn_dict_count(params), sizeof *present);
    for (int64_t i = 0; present && i < sn_dict_count(params); i++)
        present[i] = sn_tensor_grad(sn_dict_tensor_at(params, i)) != NULL;
    sn_all_reduce(cx, SN_GROUP_DATA, present, sn_dict_count(params), SN_I32, SN_COMBINE_MAX);
    for (int64_t i = 0; present && i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (present[i] && !sn_tensor_grad(param))
            sn_backward(
                cx, param,
                &(sn_backward_opts){.seed = sn_view_expand(cx, sn_scalar(cx, 0), param->shape)});
    }
}

/* The small gradients among parameters `first` to `end` - 1 go in, are summed, and come out. */
static void reduce_bucket(sn_ctx *cx, const sn_dict *params, int64_t first, int64_t end,
                          float *bucket, const bool *small)
{
    for (int returning = 0; returning < 2 && sn_ok(cx); returning++) {
        int64_t filled = 0;
        for (int64_t i = first; i < end; i++) {
            sn_tensor *grad = small[i] ? sn_tensor_grad(sn_dict_tensor_at(params, i)) : NULL;
            if (grad)
                memcpy(returning ? grad->data : bucket + filled,
                       returning ? bucket + filled : grad->data, (size_t)sn_bytes_of(grad));
            filled += sn_tensor_count(grad);
        }
        if (!returning)
            sn_all_reduce(cx, SN_GROUP_DATA, bucket, filled, SN_F32, SN_COMBINE_SUM);
    }
}

/* Sizes are judged by whole shapes, so that all tensor ranks make the same number of calls. */
void sn_reduce_grads(sn_ctx *cx, const sn_dict *params)
{
    if (sn_ranks(cx, SN_GROUP_DATA) == 1)
        return;
    sn_scope scope = sn_scope_open(cx);
    fill_gaps(cx, params);
    int64_t count = sn_dict_count(params), first = 0, planned = 0;
    bool *small = sn_array(cx, count, sizeof *small);
    float *bucket = sn_array(cx, BUCKET, sizeof *bucket);
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i), *grad = sn_tensor_grad(param);
        int64_t size = grad ? sn_whole_count(param) : 0;
        small[i] = size < BUCKET / 4;
        if (!small[i])
            sn_all_reduce(cx, SN_GROUP_DATA, sn_floats(grad), sn_tensor_count(grad), SN_F32,
                          SN_COMBINE_SUM);
        planned += small[i] ? size : 0;
        if (planned > BUCKET - BUCKET / 4 || i == count - 1) {
            reduce_bucket(cx, params, first, i + 1, bucket, small);
            first = i + 1;
            planned = 0;
        }
    }
    sn_scope_close(cx, scope);
}
