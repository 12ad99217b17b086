/* Tensors and gradients: the slope of a least-squares error. */
#include <sennit/sennit.h>

int main(void)
{
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_tensor *x = sn_tensor_new(cx, SN_F32, SN_DIMS(2, 3), (float[]){1, 2, 3, 4, 5, 6});
    sn_tensor *w = sn_require_grad(cx, sn_full(cx, SN_DIMS(3), 0.5), true);

    sn_tensor *error = sn_sub(cx, sn_matmul(cx, x, w), sn_scalar(cx, 1));
    sn_backward(cx, sn_sum(cx, sn_mul(cx, error, error), SN_ALL_AXES, false), NULL);
    sn_tensor_print(cx, sn_tensor_grad(w), stdout);

    sn_status status = sn_error(cx); /* any failure above surfaces here */
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
