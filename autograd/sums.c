/* Adding up gradients. The first contribution is shared, not copied, and a sum is changed in place
 * only when nothing else can see it. Either way it gets the same bits. */
#include "autograd/pass.h"

/* The pool counts the gradients of the user's leaves apart from activations. */
static bool is_parameter(sn_edge edge)
{
    return edge.node && sn_is_leaf_node(edge.node) && !edge.node->boundary;
}

static sn_tensor *new_gradient(sn_ctx *cx, sn_dims shape, bool of_parameter)
{
    cx->pool.for_gradient = of_parameter;
    sn_tensor *t = sn_empty(cx, SN_F32, shape);
    cx->pool.for_gradient = false;
    return t;
}

sn_tensor *sn_early_gradient(sn_ctx *cx, const sn_tensor *t)
{
    bool becomes_leaf_grad = is_parameter(sn_edge_of(t)) && !sn_tensor_grad(t);
    return new_gradient(cx, t->shape, becomes_leaf_grad);
}

/* Leaves the sum as it is if `value` could not be made. */
static void set_sum(sn_ctx *cx, sn_edge edge, sn_tensor **sum, sn_tensor *value)
{
    if (!value)
        return;
    SN_HOLD(*sum, value);
    if (is_parameter(edge) && sn_block_of(value->storage)->owner == cx) {
        sn_pool_count_as_gradient(&cx->pool, sn_block_of(value));
        sn_pool_count_as_gradient(&cx->pool, sn_block_of(value->storage));
    }
}

void sn_own_sum(sn_ctx *cx, sn_edge edge, sn_tensor **sum)
{
    if (!*sum || sn_is_exclusive(*sum))
        return;
    sn_scope scope = sn_scope_open(cx);
    set_sum(cx, edge, sum, sn_copy_as(cx, *sum, SN_F32));
    sn_scope_close(cx, scope);
}

void sn_pass_add(sn_ctx *cx, sn_pass *pass, sn_edge edge, sn_tensor *grad)
{
    if (!grad || !sn_pass_wants(pass, edge))
        return;
    sn_tensor **sum = sn_pass_reach(cx, pass, edge);
    if (!sum)
        return;

    sn_scope scope = sn_scope_open(cx);
    sn_map_fn *add = cx->kernels->add;
    sn_tensors terms = SN_TENSORS(*sum, grad);
    if (!*sum)
        set_sum(cx, edge, sum, sn_alias(cx, grad));
    else if (sn_is_exclusive(*sum))
        sn_map_into(cx, add, *sum, terms, SN_CONSTANTS(0));
    else
        set_sum(cx, edge, sum, sn_map(cx, "add", add, terms, SN_CONSTANTS(0)));
    sn_scope_close(cx, scope);
}

/* For backward rules */

sn_tensor *sn_node_grad(const sn_node *node, int64_t output)
{
    if (output < 0 || output >= node->port_count)
        return NULL;
    sn_edge edge = {.node = (sn_node *)node, .port = output};
    return *sn_pass_sum(node->pass, edge);
}

sn_tensor *sn_node_take_grad(sn_node *node, int64_t output)
{
    sn_tensor *grad = sn_retain(sn_node_grad(node, output));
    SN_HOLD(node->ports[output].grad, NULL);
    return grad;
}

bool sn_node_wants(const sn_node *node, int64_t input)
{
    if (input < 0 || input >= node->edge_count)
        return false;
    return sn_pass_wants(node->pass, node->edges[input]);
}

sn_status sn_node_give(sn_ctx *cx, sn_node *node, int64_t input, sn_tensor *grad)
{
    if (!sn_check_range(cx, "give", "input", input, 0, node->edge_count - 1))
        return sn_error(cx);
    if (!sn_node_wants(node, input))
        return sn_error(cx);
    if (!SN_FLOAT(cx, "give", grad))
        return sn_error(cx);
    sn_dims shape = sn_node_shape(node, input);
    if (!sn_broadcasts_to(shape, grad->shape))
        return sn_fail(cx, SN_ERR_SHAPE, "give: input %" PRId64 " is %s, but its gradient is %s",
                       input, SN_SHOW(shape), SN_SHOW(grad->shape));

    sn_scope scope = sn_scope_open(cx);
    sn_pass_add(cx, node->pass, node->edges[input], sn_sum_to(cx, grad, shape));
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_tensor *sn_node_buffer(sn_ctx *cx, sn_node *node, int64_t input, bool *add)
{
    *add = false;
    if (!sn_node_wants(node, input))
        return NULL;
    sn_edge edge = node->edges[input];
    sn_tensor **sum = sn_pass_reach(cx, node->pass, edge);
    if (!sum)
        return NULL;

    *add = *sum != NULL;
    sn_scope scope = sn_scope_open(cx);
    if (*add)
        sn_own_sum(cx, edge, sum);
    else
        set_sum(cx, edge, sum, new_gradient(cx, sn_node_shape(node, input), is_parameter(edge)));
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? *sum : NULL;
}

sn_tensor *sn_node_sum(sn_ctx *cx, sn_node *node, int64_t input)
{
    bool add;
    sn_tensor *sum = sn_node_buffer(cx, node, input, &add);
    if (sum && !add)
        sn_fill(cx, sum, 0);
    return sum;
}
