/* The fused activation of a gated MLP, against the ops that it stands for. */
#include "autograd/ops/ops.h"

#include "tests/support/op_check.h"

static sn_tensor *plainly_activated(sn_activation activation, sn_tensor *z)
{
    switch (activation) {
    case SN_ACTIVATION_RELU: return sn_relu(cx, z);
    case SN_ACTIVATION_GELU: return sn_gelu(cx, z);
    case SN_ACTIVATION_GELU_TANH: return sn_gelu_tanh(cx, z);
    default: return sn_silu(cx, z);
    }
}

TEST_WITH_ALL_KERNELS(its_result_and_gradients_are_those_of_an_activation_and_a_product)
{
    sn_dims shape = SN_DIMS(7, 1301); /* several tasks and pieces, and a tail */
    for (sn_activation f = SN_ACTIVATION_RELU; f <= SN_ACTIVATION_SILU; f++) {
        set_case_name("activation %d", (int)f);
        sn_tensor *z = sn_require_grad(cx, sn_normal(cx, shape, 2), true);
        sn_tensor *up = sn_require_grad(cx, sn_normal(cx, shape, 1), true);
        sn_tensor *seed = sn_normal(cx, shape, 1);
        sn_grad_opts opts = {.seeds = &seed};
        sn_tensor *fused = sn_gated(cx, f, z, up);
        sn_tensor *plain = sn_mul(cx, plainly_activated(f, z), up);
        expect_same(fused, plain);

        sn_tensor *ours[2];
        sn_tensor *theirs[2];
        sn_grad(cx, SN_TENSORS(fused), SN_TENSORS(z, up), ours, &opts);
        sn_grad(cx, SN_TENSORS(plain), SN_TENSORS(z, up), theirs, &opts);
        expect_same(ours[0], theirs[0]);
        expect_same(ours[1], theirs[1]);
    }
}
