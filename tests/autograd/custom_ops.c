/* Ops of one's own, and sn_gradcheck(), which checks their rules. */
#include "tests/support/test.h"

/* Finds the gradient of x^2 by a backward pass of its own, and multiplies it by the node's factor.
 */
static void square_backward(sn_ctx *c, sn_node *node)
{
    expect(sn_node_grad(node, 1) == NULL); /* nothing used the second output */

    sn_set_recording(c, true);
    sn_tensor *x = sn_require_grad(c, sn_detach(c, sn_node_saved(node, 0)), true);
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensor *dx;
    sn_grad(c, SN_TENSORS(sn_mul(c, x, x)), SN_TENSORS(x), &dx, &(sn_grad_opts){.seeds = &dy});

    const double *factor = sn_node_attrs(node);
    sn_node_give(c, node, 0, sn_scale(c, dx, *factor));
}

/* The first output of an op that gives x^2 and x. Its rule is right if *factor is 1. */
static sn_tensor *square(sn_ctx *c, void *factor, sn_tensor *const *inputs)
{
    static const sn_op op = {
        .name = "square", .backward = square_backward, .attrs_size = sizeof(double)};
    sn_tensor *x = inputs[0];
    sn_tensor *untracked = sn_detach(c, x);
    sn_tensor *outputs[] = {sn_mul(c, untracked, untracked), untracked};
    sn_record_many(c, &op, outputs, SN_LENGTH(outputs), SN_TENSORS(x), SN_TENSORS(x), factor);
    return outputs[0];
}

static sn_status gradcheck_square(sn_tensor *x, double factor)
{
    return sn_gradcheck(cx, square, &factor, SN_TENSORS(x), NULL);
}

static void expect_gradcheck_to_catch(double factor)
{
    sn_tensor *x = LEAF(NORMAL(3, 4));
    gradcheck_square(x, factor);
    expect_error(SN_ERR_NUMERIC, "gradcheck: input 0, element");
    expect(sn_tensor_grad(x) == NULL);
}

TEST(gradcheck_passes_a_right_rule_that_runs_a_backward_pass_of_its_own)
{
    expect(gradcheck_square(LEAF(NORMAL(3, 4)), 1) == SN_OK);
}

TEST(gradcheck_leaves_no_gradient_on_its_inputs)
{
    sn_tensor *x = LEAF(NORMAL(3, 4));
    gradcheck_square(x, 1);
    expect(sn_tensor_grad(x) == NULL);
}

TEST(gradcheck_catches_a_wrong_sign)
{
    expect_gradcheck_to_catch(-1);
}

TEST(gradcheck_catches_an_error_of_one_percent)
{
    expect_gradcheck_to_catch(1.01);
}

TEST(gradcheck_catches_nan)
{
    expect_gradcheck_to_catch(NAN);
}

static void misshapen_backward(sn_ctx *c, sn_node *node)
{
    sn_node_give(c, node, 0, sn_zeros(c, SN_DIMS(3)));
}

TEST(a_rule_that_gives_a_wrong_shape_is_named)
{
    sn_op op = {.name = "mine", .backward = misshapen_backward};
    sn_tensor *x = LEAF(VECTOR(1, 2));
    sn_tensor *y = sn_record(cx, &op, sn_scalar(cx, 0), SN_TENSORS(x), SN_NO_TENSORS, NULL);
    sn_backward(cx, y, NULL);
    expect_error(SN_ERR_SHAPE, "backward of mine: give: input 0 is [2], but its gradient is [3]");
}
