/* Losses of each element against its target: mean-square, Huber and binary cross-entropy. One node
 * gives the loss of each pair, and a sum or a mean follows it.
 *
 * The kernels have each one's formula beside those of its gradients. */
#include "autograd/ops/ops.h"

/* The inputs, and in the same places what is saved of them. */
enum {
    X,
    TARGETS
};

typedef struct loss_attrs {
    sn_pair_loss kernels;
    sn_constants constants;
} loss_attrs;

static void give_gradient(sn_ctx *cx, sn_node *node, int64_t input, sn_map_fn *grad)
{
    if (!sn_node_wants(node, input))
        return;
    const loss_attrs *attrs = sn_node_attrs(node);
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensors operands = SN_TENSORS(dy, sn_node_saved(node, X), sn_node_saved(node, TARGETS));
    sn_node_give(cx, node, input, sn_map(cx, node->op.name, grad, operands, attrs->constants));
}

static void pair_loss_backward(sn_ctx *cx, sn_node *node)
{
    const loss_attrs *attrs = sn_node_attrs(node);
    give_gradient(cx, node, X, attrs->kernels.grad);
    give_gradient(cx, node, TARGETS, attrs->kernels.target_grad);
}

static bool check_options(sn_ctx *cx, const char *op, const sn_loss_opts *opts)
{
    bool of_classes = opts->ignore_index || opts->smoothing != 0 || opts->correct;
    return SN_CHECK(cx, !of_classes, SN_ERR_ARGUMENT,
                    "%s: ignore_index, smoothing and correct are for targets that are classes",
                    op) &&
           sn_check_range(cx, op, "reduction", opts->reduction, 0, SN_REDUCE_NONE);
}

static sn_tensor *reduced(sn_ctx *cx, sn_tensor *losses, sn_reduction reduction)
{
    if (reduction == SN_REDUCE_NONE)
        return losses;
    if (reduction == SN_REDUCE_MEAN && sn_tensor_count(losses) > 0)
        return sn_mean(cx, losses, SN_ALL_AXES, false);
    return sn_sum(cx, losses, SN_ALL_AXES, false);
}

static sn_tensor *pair_loss(sn_ctx *cx, const char *name, loss_attrs attrs, sn_tensor *x,
                            sn_tensor *targets, const sn_loss_opts *opts, size_t size)
{
    sn_loss_opts options;
    if (!SN_READ_OPTS(cx, name, options, opts, size) || !check_options(cx, name, &options) ||
        !SN_FLOAT(cx, name, x) || !SN_SHAPED(cx, name, targets, SN_F32, x->shape))
        return NULL;
    if (options.scored)
        *options.scored = sn_tensor_count(targets);

    sn_scope scope = sn_scope_open(cx);
    sn_tensors inputs = SN_TENSORS(x, targets);
    sn_tensor *losses = sn_map(cx, name, attrs.kernels.value, inputs, attrs.constants);
    sn_op op = {.name = name, .backward = pair_loss_backward, .attrs_size = sizeof attrs};
    losses = sn_record(cx, &op, losses, inputs, inputs, &attrs);
    return sn_scope_keep(cx, scope, reduced(cx, losses, options.reduction));
}

sn_tensor *sn_mse_loss_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *targets, const sn_loss_opts *opts,
                             size_t size)
{
    loss_attrs attrs = {.kernels = sn_kernels_of(cx)->mse};
    return pair_loss(cx, "mse_loss", attrs, x, targets, opts, size);
}

sn_tensor *sn_huber_loss_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *targets, double delta,
                               const sn_loss_opts *opts, size_t size)
{
    if (!SN_CHECK(cx, (float)delta > 0, SN_ERR_ARGUMENT,
                  "huber_loss: delta is %g, but must be above 0", delta))
        return NULL;
    loss_attrs attrs = {.kernels = cx->kernels->huber, .constants = SN_CONSTANTS((float)delta)};
    return pair_loss(cx, "huber_loss", attrs, x, targets, opts, size);
}

/* Labels of -1 and 1, or SN_IGNORE, would give a loss that falls without end. */
static bool check_probabilities(sn_ctx *cx, const char *op, sn_tensor *targets)
{
    if (!SN_FLOAT(cx, op, targets))
        return false;
    sn_scope scope = sn_scope_open(cx);
    const float *values = sn_floats(sn_packed(cx, targets));
    int64_t count = values ? sn_tensor_count(targets) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (values[i] >= 0 && values[i] <= 1)
            continue;
        sn_fail(cx, SN_ERR_RANGE,
                "%s: the target %.9g, at position %" PRId64 " of %s, is not from 0 to 1", op,
                values[i], i, SN_SHOW(targets->shape));
        break;
    }
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

sn_tensor *sn_binary_cross_entropy_sized(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets,
                                         const sn_loss_opts *opts, size_t size)
{
    const char *name = "binary_cross_entropy";
    if (!SN_FLOAT(cx, name, logits) || !check_probabilities(cx, name, targets))
        return NULL;
    loss_attrs attrs = {.kernels = cx->kernels->binary_cross_entropy};
    return pair_loss(cx, name, attrs, logits, targets, opts, size);
}
