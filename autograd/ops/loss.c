/* Cross-entropy, alone and fused with the head. Both find their gradients in the forward pass,
 * while the logits are in cache, and the backward rule only scales them. */
#include "autograd/ops/ops.h"
#include "tensor/ranks.h"

#include <math.h>

typedef struct scoring {
    sn_loss_opts opts;
    sn_tensor *targets, *losses, *hits;
    int32_t ignore;
    int64_t classes, scored;
    sn_shard shard; /* of the classes, if the head is split over ranks */
    float scale;    /* of the saved gradients: that of a mean, the commonest by far */
} scoring;

static bool begin_scoring(sn_ctx *cx, const char *op, scoring *s, sn_dims logits,
                          sn_tensor *targets)
{
    int64_t last = -1;
    if (!sn_check_axis(cx, op, logits, &last) ||
        !SN_SHAPED(cx, op, targets, SN_I32, sn_without_axis(logits, last)) ||
        !sn_check_fraction(cx, op, "smoothing", s->opts.smoothing) ||
        !sn_check_range(cx, op, "reduction", s->opts.reduction, 0, SN_REDUCE_NONE))
        return false;
    s->classes = logits.at[last];
    s->ignore = s->opts.ignore_index ? *s->opts.ignore_index : SN_IGNORE;
    s->targets = sn_checked_index(cx, op, "the vocabulary", targets, s->classes, &s->ignore);
    s->losses = sn_empty(cx, SN_F32, targets->shape);
    s->hits = s->opts.correct ? sn_empty(cx, SN_F32, targets->shape) : NULL;
    if (!sn_ok(cx))
        return false;
    for (int64_t i = 0, count = sn_tensor_count(targets); i < count; i++)
        s->scored += ((const int32_t *)s->targets->data)[i] != s->ignore;
    s->scale = s->opts.reduction == SN_REDUCE_NONE ? 1 : (float)(1 / (double)sn_imax(s->scored, 1));
    return true;
}

/* One row's loss from every rank's summary, which are `stride` apart. Returns the log of its sum.
 */
static double join_summaries(sn_ctx *cx, const scoring *s, int64_t row, const sn_logit_summary *all,
                             int64_t stride)
{
    const sn_logit_summary *best = all, *end = all + stride * sn_ranks(cx, SN_GROUP_TENSOR);
    for (const sn_logit_summary *each = all; each < end; each += stride)
        best = each->top > best->top ? each : best;
    double total = 0, expected = 0, smoothing = s->opts.smoothing;
    for (const sn_logit_summary *each = all; each < end; each += stride) {
        total += each->total * exp((double)each->top - best->top);
        expected += (1 - smoothing) * each->target + smoothing * each->sum / (double)s->classes;
    }
    sn_floats(s->losses)[row] = (float)(best->top + log(total) - expected);
    if (s->hits)
        sn_floats(s->hits)[row] = best->hit;
    return best->top + log(total);
}

/* The ranks exchange five numbers for each row, and never the logits. */
static void score_split(sn_ctx *cx, const scoring *s, int64_t first, sn_loss_args args,
                        sn_tensor *slopes)
{
    args.first = s->shard.first;
    args.summaries = sn_array(cx, args.rows, sizeof *args.summaries);
    sn_tensor *factors = sn_zeros(cx, SN_DIMS(args.rows, 1)),
              *spread = sn_zeros(cx, SN_DIMS(args.rows, 1));
    cx->kernels->cross_entropy(cx, &args);
    const sn_logit_summary *all =
        sn_all_gather(cx, SN_GROUP_TENSOR, args.summaries, args.rows * (int64_t)sizeof *all);
    for (int64_t i = 0; all && i < args.rows; i++)
        if (args.targets[i] != s->ignore) {
            sn_floats(factors)[i] =
                (float)(s->scale * exp(args.summaries[i].top -
                                       join_summaries(cx, s, first + i, all + i, args.rows)));
            sn_floats(spread)[i] = s->scale * args.smoothing / (float)s->classes;
        }
    if (!slopes || !all)
        return;
    sn_map_into(cx, cx->kernels->mul, slopes, SN_TENSORS(slopes, factors), SN_CONSTANTS(0));
    if (args.smoothing > 0)
        sn_map_into(cx, cx->kernels->sub, slopes, SN_TENSORS(slopes, spread), SN_CONSTANTS(0));
    for (int64_t i = 0; i < args.rows; i++) {
        int64_t target = args.targets[i] - args.first;
        if (args.targets[i] != s->ignore && target >= 0 && target < args.width)
            args.slopes[i * args.width + target] -= s->scale * (1 - args.smoothing);
    }
}

/* Scores the contiguous logits of the rows from `first` on. `slopes` may be NULL or the logits. */
static void score(sn_ctx *cx, const scoring *s, int64_t first, sn_tensor *logits, sn_tensor *slopes)
{
    if (!sn_ok(cx))
        return;
    sn_loss_args args = {
        .rows = sn_product(logits->shape, 0, logits->shape.rank - 1),
        .width = sn_tensor_dim(logits, -1),
        .logits = logits->data,
        .targets = (const int32_t *)s->targets->data + first,
        .ignore = s->ignore,
        .smoothing = (float)s->opts.smoothing,
        .losses = sn_floats(s->losses) + first,
        .hits = s->hits ? sn_floats(s->hits) + first : NULL,
        .slopes = sn_floats(slopes),
        .scale = s->scale,
    };
    if (s->shard.whole)
        score_split(cx, s, first, args, slopes);
    else
        cx->kernels->cross_entropy(cx, &args);
}

/* The saved tensors are the gradients of the inputs for an incoming gradient of `assumed`. */
static void loss_backward(sn_ctx *cx, sn_node *node)
{
    float assumed = *(const float *)sn_node_attrs(node);
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_dims column = dy->shape;
    column.at[column.rank++] = 1;
    bool as_assumed = dy->shape.rank == 0 && sn_item(cx, dy) == assumed;
    sn_tensor *factor =
        sn_div(cx, dy->shape.rank ? sn_view_reshape(cx, dy, column) : dy, sn_scalar(cx, assumed));
    for (int64_t i = 0; i < node->edge_count; i++)
        if (as_assumed)
            sn_node_give(cx, node, i, sn_node_saved(node, i));
        else
            sn_give_map(cx, node, i, cx->kernels->mul, SN_TENSORS(sn_node_saved(node, i), factor));
}

static sn_tensor *end_scoring(sn_ctx *cx, const char *op, const scoring *s, sn_tensors inputs,
                              sn_tensors gradients)
{
    bool mean = s->opts.reduction == SN_REDUCE_MEAN;
    sn_tensor *loss = s->losses;
    if (s->opts.reduction != SN_REDUCE_NONE)
        loss = sn_view_reshape(
            cx, sn_sum_over(cx, loss, ~0u, mean ? 1 / (double)sn_imax(s->scored, 1) : 1),
            SN_SCALAR);
    if (s->opts.scored)
        *s->opts.scored = s->scored;
    if (s->opts.correct) {
        *s->opts.correct = 0;
        for (int64_t i = 0, count = sn_ok(cx) ? sn_tensor_count(s->hits) : 0; i < count; i++)
            *s->opts.correct += sn_floats(s->hits)[i] > 0;
    }
    float assumed = mean ? 1 : s->scale;
    return sn_record(cx, &(sn_op){op, loss_backward, sizeof assumed}, loss, inputs, gradients,
                     &assumed);
}

sn_tensor *sn_cross_entropy_sized(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets,
                                  const sn_loss_opts *opts, size_t size)
{
    const char *op = "cross_entropy";
    sn_scope scope = sn_scope_open(cx);
    scoring s = {0};
    if (!SN_READ_OPTS(cx, op, s.opts, opts, size) || !SN_FLOAT(cx, op, logits) ||
        !begin_scoring(cx, op, &s, logits->shape, targets))
        return sn_scope_keep(cx, scope, NULL);
    sn_tensor *slopes = sn_needs_grad(cx, logits) ? sn_empty(cx, SN_F32, logits->shape) : NULL;
    score(cx, &s, 0, sn_packed(cx, logits), slopes);
    return sn_scope_keep(cx, scope,
                         end_scoring(cx, op, &s, SN_TENSORS(logits), SN_TENSORS(slopes)));
}

typedef struct head {
    sn_tensor *x, *weight, *bias; /* untracked; x is [rows, in] */
    sn_tensor *dx, *dweight, *dbias;
} head;

static void head_block(sn_ctx *cx, const scoring *s, const head *h, int64_t first, int64_t rows)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *x = sn_view_slice(cx, h->x, 0, first, rows, 1);
    sn_tensor *logits = sn_linear(cx, x, h->weight, h->bias, NULL);
    sn_tensor *slopes = h->dx || h->dweight || h->dbias ? logits : NULL;
    score(cx, s, first, logits, slopes);
    sn_multiply_into(cx, sn_view_slice(cx, h->dx, 0, first, rows, 1), false, slopes, h->weight);
    sn_multiply_into(cx, h->dweight, first > 0, sn_view_transpose(cx, slopes), x);
    if (h->dbias)
        sn_accumulate(cx, h->dbias, sn_sum_to(cx, slopes, h->dbias->shape), 1);
    sn_scope_close(cx, scope);
}

sn_tensor *sn_head_loss_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                              sn_tensor *targets, const sn_loss_opts *opts, size_t size)
{
    const char *op = "head_loss";
    sn_scope scope = sn_scope_open(cx);
    scoring s = {0};
    if (!SN_READ_OPTS(cx, op, s.opts, opts, size) || !sn_check_linear(cx, op, x, weight, bias) ||
        !begin_scoring(cx, op, &s, sn_with_axis(x->shape, -1, sn_tensor_whole_shape(weight).at[0]),
                       targets))
        return sn_scope_keep(cx, scope, NULL);

    s.shard = weight->shard;
    if (s.shard.axis != 0)
        sn_fail(cx, SN_ERR_SHAPE, "%s: the weight can be split only by rows", op);
    if (s.shard.whole && !(x = sn_enter_split(cx, x)))
        return sn_scope_keep(cx, scope, NULL);
    sn_tensor *dx = sn_needs_grad(cx, x) ? sn_empty(cx, SN_F32, x->shape) : NULL;
    head h = {
        .x = sn_view_rows(cx, x),
        .weight = sn_alias(cx, weight),
        .bias = sn_alias(cx, bias),
        .dx = sn_view_rows(cx, dx),
        .dweight = sn_needs_grad(cx, weight) ? sn_early_gradient(cx, weight) : NULL,
        .dbias = sn_needs_grad(cx, bias) ? sn_zeros(cx, bias->shape) : NULL,
    };
    if (s.opts.reduction == SN_REDUCE_NONE && (h.dx || h.dweight || h.dbias))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "%s: SN_REDUCE_NONE has no gradient; use sn_cross_entropy(), or turn recording off",
                op);

    int64_t rows = sn_tensor_count(targets), first = 0;
    int64_t block = sn_head_rows(s.classes);
    do /* once even without rows, which zeroes the weight's gradient */
        head_block(cx, &s, &h, first, sn_imin(block, rows - first));
    while ((first += block) < rows);
    sn_tensor *loss =
        end_scoring(cx, op, &s, SN_TENSORS(x, weight, bias), SN_TENSORS(dx, h.dweight, h.dbias));
    return sn_scope_keep(cx, scope, loss);
}
