/* Cross-entropy, alone and fused with the head. For one row, with p = softmax(logits):
 *
 *     wanted = (1 - smoothing) one_hot(target) + smoothing / classes
 *     loss = -sum(wanted log p),  dlogits = p - wanted
 *
 * Both ops find their gradients in the forward pass, while the logits are in cache, and the
 * backward rule only scales them. */
#include "autograd/ops/ops.h"
#include "tensor/ranks.h"

#include <math.h>

#define EVERY_AXIS (~(sn_axes)0)

/* One call of a loss, whose rows may be scored a block at a time. */
typedef struct loss_state {
    sn_loss_opts opts;
    int64_t classes;
    sn_shard shard;     /* of the classes, if the head is sharded over ranks */
    sn_tensor *targets; /* i32 [...], contiguous */
    int32_t ignore;     /* the target of a row that does not count */
    int64_t scored;     /* the rows that do */
    float grad_scale;   /* of the saved gradients: that of a mean, the commonest by far */
    sn_tensor *losses;  /* [...] */
    sn_tensor *hits;    /* [...] or NULL: 1 where the target has the largest logit */
} loss_state;

/* What turns the sum of the losses into their mean. */
static double mean_scale(const loss_state *state)
{
    return 1 / (double)sn_imax(state->scored, 1);
}

static int64_t count_scored(const sn_tensor *targets, int32_t ignore)
{
    const int32_t *ids = targets->data;
    int64_t count = sn_tensor_count(targets);
    int64_t scored = 0;
    for (int64_t i = 0; i < count; i++)
        if (ids[i] != ignore)
            scored++;
    return scored;
}

static int64_t count_hits(const sn_tensor *hits)
{
    const float *values = hits->data;
    int64_t count = sn_tensor_count(hits);
    int64_t correct = 0;
    for (int64_t i = 0; i < count; i++)
        if (values[i] > 0)
            correct++;
    return correct;
}

/* Checks the targets and state->opts for logits of this shape, and fills in the rest of `state`. */
static bool begin_loss(sn_ctx *cx, const char *op, loss_state *state, sn_dims logits,
                       sn_tensor *targets)
{
    const sn_loss_opts *opts = &state->opts;
    int64_t last = -1;
    if (!sn_check_axis(cx, op, logits, &last) ||
        !SN_SHAPED(cx, op, targets, SN_I32, sn_without_axis(logits, last)) ||
        !SN_CHECK(cx, opts->smoothing >= 0 && opts->smoothing <= 1, SN_ERR_ARGUMENT,
                  "%s: smoothing is %g, but must be from 0 to 1", op, opts->smoothing) ||
        !sn_check_range(cx, op, "reduction", opts->reduction, 0, SN_REDUCE_NONE))
        return false;

    state->classes = logits.at[last];
    state->ignore = opts->ignore_index ? *opts->ignore_index : SN_IGNORE;
    state->targets =
        sn_checked_index(cx, op, "the vocabulary", targets, state->classes, &state->ignore);
    state->losses = sn_empty(cx, SN_F32, targets->shape);
    state->hits = opts->correct ? sn_empty(cx, SN_F32, targets->shape) : NULL;
    if (!sn_ok(cx))
        return false;
    state->scored = count_scored(state->targets, state->ignore);
    state->grad_scale = opts->reduction == SN_REDUCE_NONE ? 1 : (float)mean_scale(state);
    return true;
}

/* Scoring a shard of the classes. The ranks exchange a summary of each row, and never the logits.
 */

/* Sets one row's loss and hit, and returns the log of its sum of e^logit over all classes. Rank r's
 * summary of the row is summaries[r * stride]. */
static double join_summaries(sn_ctx *cx, const loss_state *state, int64_t row,
                             const sn_logit_summary *summaries, int64_t stride)
{
    int64_t ranks = sn_ranks(cx, SN_GROUP_TENSOR);
    const sn_logit_summary *best = &summaries[0];
    for (int64_t rank = 1; rank < ranks; rank++)
        if (summaries[rank * stride].top > best->top)
            best = &summaries[rank * stride];

    double smoothing = state->opts.smoothing;
    double total = 0;        /* of e^(logit - best->top) */
    double wanted_logit = 0; /* sum(wanted logits) */
    for (int64_t rank = 0; rank < ranks; rank++) {
        const sn_logit_summary *shard = &summaries[rank * stride];
        total += shard->total * exp((double)shard->top - best->top);
        wanted_logit +=
            (1 - smoothing) * shard->target + smoothing * shard->sum / (double)state->classes;
    }
    double log_sum = best->top + log(total);
    sn_floats(state->losses)[row] = (float)(log_sum - wanted_logit);
    if (state->hits)
        sn_floats(state->hits)[row] = best->hit;
    return log_sum;
}

/* Takes the one-hot term from the gradient of each row whose target is in this shard. */
static void subtract_targets(const sn_loss_args *args)
{
    for (int64_t row = 0; row < args->rows; row++) {
        int64_t column = args->targets[row] - args->first;
        bool in_shard = column >= 0 && column < args->width;
        if (in_shard && args->targets[row] != args->ignore)
            args->dlogits[row * args->width + column] -= args->scale * (1 - args->smoothing);
    }
}

/* The kernel leaves e^(logit - top) in dlogits, where `top` is the largest of this shard's row. */
static void score_shard(sn_ctx *cx, const loss_state *state, int64_t first_row, sn_loss_args args,
                        sn_tensor *dlogits)
{
    args.first = state->shard.first;
    args.summaries = sn_array(cx, args.rows, sizeof *args.summaries);
    sn_tensor *factors = sn_zeros(cx, SN_DIMS(args.rows, 1)); /* from that to grad_scale p */
    sn_tensor *uniform = sn_zeros(cx, SN_DIMS(args.rows, 1)); /* the smoothing term */
    cx->kernels->cross_entropy(cx, &args);

    int64_t bytes = args.rows * (int64_t)sizeof *args.summaries;
    const sn_logit_summary *gathered = /* [ranks, rows] */
        sn_all_gather(cx, SN_GROUP_TENSOR, args.summaries, bytes);
    if (!gathered)
        return;
    for (int64_t row = 0; row < args.rows; row++) {
        if (args.targets[row] == state->ignore)
            continue;
        double log_sum = join_summaries(cx, state, first_row + row, gathered + row, args.rows);
        double top = args.summaries[row].top;
        sn_floats(factors)[row] = (float)(state->grad_scale * exp(top - log_sum));
        sn_floats(uniform)[row] = state->grad_scale * args.smoothing / (float)state->classes;
    }
    if (!dlogits)
        return;

    sn_map_into(cx, cx->kernels->mul, dlogits, SN_TENSORS(dlogits, factors), SN_CONSTANTS(0));
    if (args.smoothing > 0)
        sn_map_into(cx, cx->kernels->sub, dlogits, SN_TENSORS(dlogits, uniform), SN_CONSTANTS(0));
    subtract_targets(&args);
}

/* Scores the contiguous logits of the rows from `first_row` on. dlogits may be NULL or the logits.
 */
static void score(sn_ctx *cx, const loss_state *state, int64_t first_row, sn_tensor *logits,
                  sn_tensor *dlogits)
{
    if (!sn_ok(cx))
        return;
    sn_loss_args args = {
        .rows = sn_product(logits->shape, 0, logits->shape.rank - 1),
        .width = sn_tensor_dim(logits, -1),
        .logits = logits->data,
        .targets = (const int32_t *)state->targets->data + first_row,
        .ignore = state->ignore,
        .smoothing = (float)state->opts.smoothing,
        .losses = sn_floats(state->losses) + first_row,
        .hits = state->hits ? sn_floats(state->hits) + first_row : NULL,
        .dlogits = sn_floats(dlogits),
        .scale = state->grad_scale,
    };
    if (state->shard.whole > 0)
        score_shard(cx, state, first_row, args, dlogits);
    else
        cx->kernels->cross_entropy(cx, &args);
}

/* The saved tensors are the gradients of the inputs if dy is `assumed_dy`, so dinput = saved dy /
 * assumed_dy. dy is a scalar, or has one value for each row. */
static void loss_backward(sn_ctx *cx, sn_node *node)
{
    const float *assumed_dy = sn_node_attrs(node);
    sn_tensor *dy = sn_node_grad(node, 0);
    bool is_scalar = dy->shape.rank == 0;
    if (is_scalar && sn_item(cx, dy) == *assumed_dy) {
        for (int64_t i = 0; i < node->edge_count; i++)
            sn_node_give(cx, node, i, sn_node_saved(node, i));
        return;
    }

    if (!is_scalar)
        dy = sn_view_reshape(cx, dy, sn_append_axis(dy->shape, 1));
    sn_tensor *factor = sn_div(cx, dy, sn_scalar(cx, *assumed_dy));
    for (int64_t i = 0; i < node->edge_count; i++)
        sn_give_map(cx, node, i, cx->kernels->mul, SN_TENSORS(sn_node_saved(node, i), factor));
}

static sn_tensor *reduce_losses(sn_ctx *cx, const loss_state *state)
{
    if (state->opts.reduction == SN_REDUCE_NONE)
        return state->losses;
    double scale = state->opts.reduction == SN_REDUCE_MEAN ? mean_scale(state) : 1;
    sn_tensor *total = sn_sum_over(cx, state->losses, EVERY_AXIS, scale);
    return sn_view_reshape(cx, total, SN_SCALAR);
}

/* Reports the counts that were asked for, and records the loss. `grads` go with `inputs`. */
static sn_tensor *end_loss(sn_ctx *cx, const char *name, const loss_state *state, sn_tensors inputs,
                           sn_tensors grads)
{
    sn_tensor *loss = reduce_losses(cx, state);
    if (state->opts.scored)
        *state->opts.scored = state->scored;
    if (state->opts.correct)
        *state->opts.correct = sn_ok(cx) ? count_hits(state->hits) : 0;

    float assumed_dy = state->opts.reduction == SN_REDUCE_MEAN ? 1 : state->grad_scale;
    sn_op op = {.name = name, .backward = loss_backward, .attrs_size = sizeof assumed_dy};
    return sn_record(cx, &op, loss, inputs, grads, &assumed_dy);
}

sn_tensor *sn_cross_entropy_sized(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets,
                                  const sn_loss_opts *opts, size_t size)
{
    const char *op = "cross_entropy";
    loss_state state = {0};
    if (!SN_READ_OPTS(cx, op, state.opts, opts, size) || !SN_FLOAT(cx, op, logits))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    if (!begin_loss(cx, op, &state, logits->shape, targets))
        return sn_scope_keep(cx, scope, NULL);

    sn_tensor *dlogits = sn_needs_grad(cx, logits) ? sn_empty(cx, SN_F32, logits->shape) : NULL;
    score(cx, &state, 0, sn_packed(cx, logits), dlogits);
    sn_tensor *loss = end_loss(cx, op, &state, SN_TENSORS(logits), SN_TENSORS(dlogits));
    return sn_scope_keep(cx, scope, loss);
}

/* The fused head, which holds the logits of only one block of rows at a time.
 *
 *     logits = x w' + bias, and in a few columns + deltas
 *     dx = dlogits w,  dw = dlogits' x,  dbias = the sum of dlogits' rows */

/* All are untracked, and a gradient that is not needed is NULL. */
typedef struct fused_head {
    sn_tensor *x;                   /* [rows, in] */
    sn_tensor *weight;              /* [classes of this shard, in] */
    sn_tensor *bias;                /* [classes of this shard] or NULL */
    sn_tensor *deltas;              /* [rows, N] or NULL */
    const sn_tensor *delta_classes; /* i32 [N] */
    sn_tensor *dx;
    sn_tensor *dweight;
    sn_tensor *dbias;
    sn_tensor *ddeltas;
} fused_head;

static bool has_grads(const fused_head *head)
{
    return head->dx || head->dweight || head->dbias || head->ddeltas;
}

/* Adds a block's deltas to its logits or, backwards, takes their gradients from those of the
 * logits.
 */
static void exchange_deltas(const loss_state *state, const fused_head *head, int64_t first_row,
                            sn_tensor *logits, bool backwards)
{
    const sn_tensor *deltas = backwards ? head->ddeltas : head->deltas;
    if (!deltas || !logits)
        return;
    const int32_t *classes = head->delta_classes->data;
    int64_t count = deltas->shape.at[1];
    int64_t width = logits->shape.at[1];
    for (int64_t row = 0; row < logits->shape.at[0]; row++) {
        float *delta = sn_floats(deltas) + (first_row + row) * count;
        float *logit = sn_floats(logits) + row * width;
        for (int64_t i = 0; i < count; i++) {
            int64_t column = classes[i] - state->shard.first;
            if (column < 0 || column >= width)
                continue;
            if (backwards)
                delta[i] = logit[column];
            else
                logit[column] += delta[i];
        }
    }
}

static void score_block(sn_ctx *cx, const loss_state *state, const fused_head *head,
                        int64_t first_row, int64_t rows)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *x = sn_view_slice(cx, head->x, 0, first_row, rows, 1);
    sn_tensor *logits = sn_linear(cx, x, head->weight, head->bias, NULL);
    sn_tensor *dlogits = has_grads(head) ? logits : NULL;
    exchange_deltas(state, head, first_row, logits, false);
    score(cx, state, first_row, logits, dlogits);

    exchange_deltas(state, head, first_row, dlogits, true);
    if (head->dx) {
        sn_tensor *dx = sn_view_slice(cx, head->dx, 0, first_row, rows, 1);
        sn_multiply_into(cx, dx, false, dlogits, head->weight);
    }
    if (head->dweight) {
        bool add = first_row > 0;
        sn_multiply_into(cx, head->dweight, add, sn_view_transpose(cx, dlogits), x);
    }
    if (head->dbias)
        sn_accumulate(cx, head->dbias, sn_sum_to(cx, dlogits, head->dbias->shape), 1);
    sn_scope_close(cx, scope);
}

/* Runs one block even if there are no rows, which zeroes the weight's gradient. */
static void score_blocks(sn_ctx *cx, const loss_state *state, const fused_head *head)
{
    int64_t rows = sn_tensor_count(state->targets);
    int64_t block_rows = sn_head_rows(state->classes);
    int64_t blocks = sn_imax(sn_ceil_div(rows, block_rows), 1);
    for (int64_t block = 0; block < blocks; block++) {
        int64_t first_row = block * block_rows;
        score_block(cx, state, head, first_row, sn_imin(block_rows, rows - first_row));
    }
}

static sn_tensor *head_loss(sn_ctx *cx, const char *op, loss_state *state, sn_tensor *x,
                            sn_head_terms terms)
{
    sn_tensor *weight = terms.weight;
    sn_tensor *bias = terms.bias;
    state->shard = weight->shard;
    if (state->shard.axis != 0)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "%s: the weight can be split only by rows", op);
    if (sn_is_shard(weight))
        x = sn_enter_split(cx, x);
    if (!x)
        return NULL;

    sn_tensor *dx = sn_needs_grad(cx, x) ? sn_empty(cx, SN_F32, x->shape) : NULL;
    sn_tensor *ddeltas = sn_needs_grad(cx, terms.deltas) ? sn_zeros(cx, terms.deltas->shape) : NULL;
    fused_head head = {
        .deltas = sn_view_rows(cx, sn_packed(cx, terms.deltas)),
        .delta_classes = terms.delta_classes,
        .ddeltas = sn_view_rows(cx, ddeltas),
        .x = sn_view_rows(cx, x),
        .weight = sn_alias(cx, weight),
        .bias = sn_alias(cx, bias),
        .dx = sn_view_rows(cx, dx),
        .dweight = sn_needs_grad(cx, weight) ? sn_early_gradient(cx, weight) : NULL,
        .dbias = sn_needs_grad(cx, bias) ? sn_zeros(cx, bias->shape) : NULL,
    };
    if (state->opts.reduction == SN_REDUCE_NONE && has_grads(&head))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "%s: SN_REDUCE_NONE has no gradient; use sn_cross_entropy(), or turn recording off",
                op);

    score_blocks(cx, state, &head);
    sn_tensors grads = SN_TENSORS(dx, head.dweight, head.dbias, ddeltas);
    return end_loss(cx, op, state, SN_TENSORS(x, weight, bias, terms.deltas), grads);
}

static void count_rows(const loss_state *state, sn_row_counts *rows)
{
    const int32_t *targets = state->targets->data;
    const float *hits = state->hits->data;
    int64_t length = sn_tensor_dim(state->targets, 1);
    for (int64_t row = 0; row < sn_tensor_dim(state->targets, 0); row++) {
        for (int64_t i = row * length; i < (row + 1) * length; i++) {
            if (targets[i] != state->ignore)
                rows[row].scored++;
            if (hits[i] > 0)
                rows[row].correct++;
        }
    }
}

/* `rows` may be given only with opts.correct. */
static sn_tensor *checked_head_loss(sn_ctx *cx, sn_tensor *x, sn_head_terms terms,
                                    sn_tensor *targets, sn_loss_opts opts, sn_row_counts *rows)
{
    const char *op = "head_loss";
    if (!sn_check_linear(cx, op, x, terms.weight, terms.bias))
        return NULL;
    loss_state state = {.opts = opts};
    int64_t classes = sn_tensor_whole_shape(terms.weight).at[0];
    sn_scope scope = sn_scope_open(cx);
    if (!begin_loss(cx, op, &state, sn_with_axis(x->shape, -1, classes), targets))
        return sn_scope_keep(cx, scope, NULL);
    sn_tensor *loss = head_loss(cx, op, &state, x, terms);
    if (rows && sn_ok(cx))
        count_rows(&state, rows);
    return sn_scope_keep(cx, scope, loss);
}

sn_tensor *sn_head_loss_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                              sn_tensor *targets, const sn_loss_opts *opts, size_t size)
{
    sn_loss_opts given;
    if (!SN_READ_OPTS(cx, "head_loss", given, opts, size))
        return NULL;
    return checked_head_loss(cx, x, (sn_head_terms){.weight = weight, .bias = bias}, targets, given,
                             NULL);
}

sn_tensor *sn_summed_head_loss(sn_ctx *cx, sn_tensor *x, sn_head_terms terms, sn_tensor *targets,
                               sn_row_counts *rows)
{
    int64_t correct;
    sn_loss_opts opts = {.correct = &correct, .reduction = SN_REDUCE_SUM};
    return checked_head_loss(cx, x, terms, targets, opts, rows);
}
