/* An op of one's own, softplus, and the check of its gradient. */
#include <sennit/sennit.h>

#include <math.h>

/* dx = dy sigmoid(x) */
static void softplus_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *slope = sn_sigmoid(cx, sn_node_saved(node, 0));
    sn_node_give(cx, node, 0, sn_mul(cx, sn_node_grad(node, 0), slope));
}

/* y = log(1 + e^x), in plain C. */
static sn_tensor *softplus(sn_ctx *cx, sn_tensor *x)
{
    static const sn_op op = {.name = "softplus", .backward = softplus_backward};
    int64_t count = sn_tensor_count(x);
    float *values = sn_alloc(cx, (size_t)count * sizeof *values, NULL);
    if (sn_tensor_read(cx, x, SN_F32, values, count) != SN_OK)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        values[i] = fmaxf(values[i], 0) + log1pf(expf(-fabsf(values[i])));
    sn_tensor *y = sn_tensor_new(cx, SN_F32, sn_tensor_shape(x), values);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(x), NULL);
}

static sn_tensor *checked(sn_ctx *cx, void *state, sn_tensor *const *inputs)
{
    (void)state;
    return softplus(cx, inputs[0]);
}

int main(void)
{
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_tensor *x = sn_require_grad(cx, sn_normal(cx, SN_DIMS(4, 5), 2), true);
    if (sn_gradcheck(cx, checked, NULL, SN_TENSORS(x), NULL) == SN_OK)
        puts("the gradient agrees with finite differences");

    sn_status status = sn_error(cx);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
