/* Adding up what the copies of a model have found, in data parallelism.
 *
 * A rank under an error must still reach the next collective, which tells the others. So the calls
 * of sn_all_reduce() here do not wait on an allocation having succeeded. */
#include "train/trainer.h"

#include <string.h>

/* Small gradients are packed into a bucket and travel together. A large one travels alone. */
#define BUCKET_FLOATS (1 << 18)
#define LARGE_GRAD_FLOATS (BUCKET_FLOATS / 4)

/* A rank that had no samples does not know the names of the sums, so they travel too. */
typedef struct named_sum {
    char name[56]; /* empty in a slot that is not used */
    double value;
} named_sum;

/* result: [slots] */
static const named_sum *pack_sums(sn_ctx *cx, const sn_dict *sums, int64_t slots)
{
    named_sum *packed = sn_array(cx, slots, sizeof *packed);
    if (!packed)
        return NULL;
    for (int64_t i = 0; i < sn_dict_count(sums); i++) {
        const char *name = sn_dict_name(sums, i);
        if (strlen(name) >= sizeof packed->name)
            return SN_REFUSE(cx, SN_ERR_ARGUMENT,
                             "loss: the name \"%s\" is too long to be sent to other ranks", name);
        sn_print(packed[i].name, sizeof packed->name, "%s", name);
        packed[i].value = sn_dict_real(cx, sums, name);
    }
    return packed;
}

void sn_reduce_scores(sn_ctx *cx, sn_scorer *scorer)
{
    int64_t ranks = sn_ranks(cx, SN_GROUP_DATA);
    if (ranks == 1)
        return;
    int32_t slots = (int32_t)sn_dict_count(scorer->sums);
    if (!sn_all_reduce(cx, SN_GROUP_DATA, &slots, 1, SN_I32, SN_COMBINE_MAX))
        return;
    const named_sum *own = pack_sums(cx, scorer->sums, slots);
    int64_t bytes = slots * (int64_t)sizeof *own;
    const named_sum *all = sn_all_gather(cx, SN_GROUP_DATA, own, bytes); /* [ranks, slots] */

    scorer->sums = sn_dict_new(cx);
    for (int64_t i = 0; all && i < ranks * slots; i++)
        if (all[i].name[0] != '\0')
            sn_add_sum(cx, scorer->sums, all[i].name, all[i].value);
    sn_all_reduce(cx, SN_GROUP_DATA, &scorer->weight, 1, SN_F64, SN_COMBINE_SUM);
}

/* Every copy must have the same gradients to send, so one that lacks some gets zeros. */
static void fill_missing_grads(sn_ctx *cx, const sn_dict *params)
{
    int64_t count = sn_dict_count(params);
    int32_t *has_grad = sn_array(cx, count, sizeof *has_grad); /* here, and then on any rank */
    for (int64_t i = 0; has_grad && i < count; i++)
        if (sn_tensor_grad(sn_dict_tensor_at(params, i)))
            has_grad[i] = 1;
    sn_all_reduce(cx, SN_GROUP_DATA, has_grad, count, SN_I32, SN_COMBINE_MAX);

    for (int64_t i = 0; has_grad && i < count; i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (!has_grad[i] || sn_tensor_grad(param))
            continue;
        sn_tensor *zeros = sn_view_expand(cx, sn_scalar(cx, 0), param->shape);
        sn_backward(cx, param, &(sn_backward_opts){.seed = zeros});
    }
}

typedef struct bucket {
    float *floats;     /* [BUCKET_FLOATS] */
    sn_tensor **grads; /* [count], with room for every parameter's */
    int64_t count;
    int64_t filled;       /* floats in use */
    int64_t whole_floats; /* what that would be if no gradient were sharded */
} bucket;

static void pack_grad(bucket *pending, sn_tensor *grad, int64_t whole_floats)
{
    memcpy(pending->floats + pending->filled, grad->data, (size_t)sn_bytes_of(grad));
    pending->grads[pending->count++] = grad;
    pending->filled += sn_tensor_count(grad);
    pending->whole_floats += whole_floats;
}

/* Sums the bucket over the ranks, gives each gradient its sum, and empties the bucket. */
static void flush_bucket(sn_ctx *cx, bucket *pending)
{
    if (!sn_all_reduce(cx, SN_GROUP_DATA, pending->floats, pending->filled, SN_F32, SN_COMBINE_SUM))
        return;
    const float *sums = pending->floats;
    for (int64_t i = 0; i < pending->count; i++) {
        sn_tensor *grad = pending->grads[i];
        memcpy(grad->data, sums, (size_t)sn_bytes_of(grad));
        sums += sn_tensor_count(grad);
    }
    pending->count = 0;
    pending->filled = 0;
    pending->whole_floats = 0;
}

/* Sizes are judged by whole shapes, so that all tensor ranks make the same number of calls. */
static void reduce_or_pack(sn_ctx *cx, const sn_tensor *param, bucket *pending)
{
    sn_tensor *grad = sn_tensor_grad(param);
    if (!grad)
        return;
    int64_t whole_floats = sn_whole_count(param);
    if (whole_floats < LARGE_GRAD_FLOATS)
        pack_grad(pending, grad, whole_floats);
    else
        sn_all_reduce(cx, SN_GROUP_DATA, grad->data, sn_tensor_count(grad), SN_F32, SN_COMBINE_SUM);
}

void sn_reduce_grads(sn_ctx *cx, const sn_dict *params)
{
    if (sn_ranks(cx, SN_GROUP_DATA) == 1)
        return;
    sn_scope scope = sn_scope_open(cx);
    fill_missing_grads(cx, params);
    int64_t count = sn_dict_count(params);
    bucket pending = {0};
    pending.floats = sn_array(cx, BUCKET_FLOATS, sizeof(float));
    pending.grads = sn_array(cx, count, sizeof(sn_tensor *));
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        reduce_or_pack(cx, sn_dict_tensor_at(params, i), &pending);
        bool nearly_full = pending.whole_floats > BUCKET_FLOATS - LARGE_GRAD_FLOATS;
        if (nearly_full || i == count - 1)
            flush_bucket(cx, &pending);
    }
    sn_scope_close(cx, scope);
}
