/* The forward and backward passes of a reversible stack.
 *
 * A sum of floats cannot be undone. So each stream is kept in doubles, on a grid where sums are
 * exact, and the branches see it rounded to floats. The rounding passes gradients straight through.
 *
 * Without rebuilding, the floats are tracked like any sum. With it, a run of branches is one node
 * that keeps only the final streams, and its rule undoes one branch at a time. */
#include "autograd/reversible.h"

#include "autograd/ops/ops.h"

enum {
    A,
    B,
    STREAMS
};

typedef struct stream {
    sn_tensor *exact; /* f64, contiguous, shaped like x */
    sn_tensor *value; /* the same as f32; the stream holds a reference to it */
} stream;

/* An object, which also holds a reference to each `exact`. */
struct sn_streams {
    stream at[STREAMS];
    bool are_saved; /* a node has the `exact` tensors, so they must not change */
};

/* The stream that branch n adds to. */
static int64_t target_of(int64_t n)
{
    return n % 2 == 0 ? A : B;
}

/* The stream that branch n reads. */
static int64_t source_of(int64_t n)
{
    return n % 2 == 0 ? B : A;
}

/* exact = old + sign * delta, with delta rounded to the grid. Returns `exact` as floats. `old` is
 * `exact` itself, or NULL for zeros. */
static sn_tensor *grid_add(sn_ctx *cx, sn_tensor *exact, const sn_tensor *old, sn_tensor *delta,
                           float sign)
{
    sn_tensor *value = sn_empty(cx, SN_F32, sn_tensor_shape(exact));
    delta = sn_packed(cx, delta);
    if (!value || !delta || !exact)
        return value;

    const double *before = old ? old->data : NULL;
    bool in_range = cx->kernels->grid_add(cx, sn_tensor_count(value), before, delta->data, sign,
                                          exact->data, value->data);
    if (!in_range)
        sn_fail(
            cx, SN_ERR_NUMERIC,
            "a reversible stream reached 2^20 or is not finite, so it could not be undone exactly");
    return value;
}

/* a = b = x, so dx = da + db */

static void start_streams_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dx = sn_add(cx, sn_node_grad(node, A), sn_node_grad(node, B));
    sn_node_give(cx, node, 0, dx);
}

static void destroy_streams(void *object)
{
    sn_streams *streams = object;
    for (int i = 0; i < STREAMS; i++) {
        sn_release(streams->at[i].exact);
        sn_release(streams->at[i].value);
    }
}

sn_streams *sn_streams_new(sn_ctx *cx, sn_tensor *x)
{
    static const sn_op op = {.name = "reversible input", .backward = start_streams_backward};
    if (!SN_FLOAT(cx, "reversible", x))
        return NULL;
    sn_streams *streams = sn_alloc(cx, sizeof *streams, destroy_streams);
    if (!streams)
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *values[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        streams->at[i].exact = sn_retain(sn_empty(cx, SN_F64, x->shape));
        values[i] = grid_add(cx, streams->at[i].exact, NULL, x, 1);
    }
    sn_record_many(cx, &op, values, STREAMS, SN_TENSORS(x), SN_NO_TENSORS, NULL);
    for (int i = 0; i < STREAMS; i++)
        streams->at[i].value = sn_retain(values[i]);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? streams : NULL;
}

sn_tensor *sn_streams_mean(sn_ctx *cx, const sn_streams *streams)
{
    if (!sn_ok(cx))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *sum = sn_add(cx, streams->at[A].value, streams->at[B].value);
    return sn_scope_keep(cx, scope, sn_scale(cx, sum, 0.5));
}

/* Leaves the `exact` tensors to the node that saved them, if there is one, and takes copies. */
static bool make_writable(sn_ctx *cx, sn_streams *streams)
{
    if (!sn_ok(cx) || !streams->are_saved)
        return sn_ok(cx);
    sn_scope scope = sn_scope_open(cx);
    for (int i = 0; i < STREAMS; i++) {
        sn_tensor *copy = sn_copy_as(cx, streams->at[i].exact, SN_F64);
        SN_HOLD(streams->at[i].exact, copy);
    }
    sn_scope_close(cx, scope);
    streams->are_saved = false;
    return sn_ok(cx);
}

/* target += result, so both get the gradient of the sum */

static void add_to_stream_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_node_grad(node, 0));
    sn_node_give(cx, node, 1, sn_node_grad(node, 0));
}

static void add_to_stream(sn_ctx *cx, stream *target, sn_tensor *result)
{
    static const sn_op op = {.name = "reversible sum", .backward = add_to_stream_backward};
    if (!SN_SHAPED(cx, "reversible", result, SN_F32, target->exact->shape))
        return;
    sn_tensor *sum = grid_add(cx, target->exact, target->exact, result, 1);
    sum = sn_record(cx, &op, sum, SN_TENSORS(target->value, result), SN_NO_TENSORS, NULL);
    SN_HOLD(target->value, sum);
}

void sn_shift_streams(sn_ctx *cx, sn_streams *streams, sn_tensor *delta)
{
    if (!make_writable(cx, streams))
        return;
    sn_scope scope = sn_scope_open(cx);
    for (int i = 0; i < STREAMS; i++)
        add_to_stream(cx, &streams->at[i], delta);
    sn_scope_close(cx, scope);
}

/* random_states: [branch_count] or NULL; receives the random state before each branch. */
static void run_branches(sn_ctx *cx, const sn_reversible *stack, stream *streams,
                         uint64_t *random_states)
{
    for (int64_t n = 0; n < stack->branch_count && sn_ok(cx); n++) {
        sn_scope scope = sn_scope_open(cx);
        if (random_states)
            random_states[n] = cx->mode.random;
        sn_tensor *result = stack->run(cx, stack->object, n, streams[source_of(n)].value);
        add_to_stream(cx, &streams[target_of(n)], result);
        if (!sn_ok(cx))
            stack->locate_error(cx, stack->object, n);
        sn_scope_close(cx, scope);
    }
}

/* Rebuilding */

/* The node saves these, then the watched tensors, and then the tracked ones that the branches used.
 * Its inputs are the same list, with the first streams in place of the final ones. Its outputs are
 * the final streams. */
enum {
    SAVED_EXACT_A = A,
    SAVED_EXACT_B = B,
    SAVED_RANDOM_STATES
};

typedef struct rebuild_attrs {
    sn_branch_fn *replay;
    sn_mode mode; /* at the start of the forward pass */
} rebuild_attrs;

typedef struct branch_call {
    sn_branch_fn *function;
    void *object;
    int64_t n;
} branch_call;

static sn_tensor *call_branch(sn_ctx *cx, void *state, sn_tensor *const *inputs)
{
    const branch_call *call = state;
    return call->function(cx, call->object, call->n, inputs[0]);
}

/* Runs branch n again, with recording on and the random numbers that it had. */
static sn_tensor *replay_branch(sn_ctx *cx, const sn_node *node, int64_t n, sn_tensor *input)
{
    const rebuild_attrs *attrs = sn_node_attrs(node);
    const uint64_t *random_states = sn_node_saved(node, SAVED_RANDOM_STATES)->data;
    sn_mode mode = attrs->mode;
    mode.random = random_states[n];
    branch_call call = {.function = attrs->replay, .object = node->holding, .n = n};
    return sn_replay(cx, mode, call_branch, &call, &input);
}

/* target -= branch(source), and dsource += dtarget through the branch. The caller holds one
 * reference to each of `grads`, before and after. */
static void undo_branch(sn_ctx *cx, sn_node *node, int64_t n, stream *streams, sn_tensor **grads)
{
    stream *target = &streams[target_of(n)];
    const stream *source = &streams[source_of(n)];
    sn_tensor *dtarget = grads[target_of(n)];
    SN_HOLD(target->value, NULL);

    /* The branch's input is a leaf that takes over the source's gradient so far, and adds to it. */
    uint64_t mark = cx->clock;
    sn_tensor *input = sn_require_grad(cx, sn_alias(cx, source->value), true);
    if (!input)
        return;
    input->node->boundary = true;
    input->node->ports[0].grad = grads[source_of(n)];

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *result = replay_branch(cx, node, n, input);
    if (SN_SHAPED(cx, "replay", result, SN_F32, input->shape))
        target->value = sn_retain(grid_add(cx, target->exact, target->exact, result, -1));
    sn_backward_nested(cx, node, mark, result, sn_retain(dtarget));
    sn_scope_close(cx, scope);
    grads[source_of(n)] = sn_retain(sn_tensor_grad(input));
}

static void rebuild_backward(sn_ctx *cx, sn_node *node)
{
    stream streams[STREAMS];
    sn_tensor *grads[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        sn_tensor *exact = sn_node_saved(node, SAVED_EXACT_A + i);
        if (sn_node_is_retained(node)) /* the next pass starts from the final streams too */
            exact = sn_copy_as(cx, exact, SN_F64);
        streams[i] = (stream){.exact = exact};
        grads[i] = sn_node_take_grad(node, i);
    }

    /* The last branch reads stream A, whose floats were not kept. Adding zeros gives them. */
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *zeros = sn_zeros(cx, node->ports[A].shape);
    streams[A].value = sn_retain(grid_add(cx, streams[A].exact, streams[A].exact, zeros, 1));

    int64_t branch_count = sn_tensor_count(sn_node_saved(node, SAVED_RANDOM_STATES));
    for (int64_t n = branch_count - 1; n >= 0 && sn_ok(cx); n--) {
        sn_scope_close(cx, scope);
        undo_branch(cx, node, n, streams, grads);
    }

    for (int i = 0; i < STREAMS; i++) {
        sn_node_give(cx, node, i, grads[i]);
        sn_release(streams[i].value);
        sn_release(grads[i]);
    }
}

/* Makes the streams the outputs of one node. before: [STREAMS], their values before the run. */
static void record_stack(sn_ctx *cx, const sn_reversible *stack, sn_tensor *const *before,
                         stream *streams, sn_tensors saved, sn_mode mode)
{
    static const sn_op op = {.name = "reversible stack",
                             .backward = rebuild_backward,
                             .attrs_size = sizeof(rebuild_attrs)};
    sn_tensor **inputs = sn_array(cx, saved.count, sizeof(sn_tensor *));
    if (!inputs)
        return;
    for (int64_t i = 0; i < saved.count; i++)
        inputs[i] = i < STREAMS ? before[i] : saved.at[i];

    sn_tensors input_list = {.count = saved.count, .at = inputs};
    sn_tensor *values[STREAMS] = {streams[A].value, streams[B].value};
    rebuild_attrs attrs = {.replay = stack->replay, .mode = mode};
    if (sn_record_many(cx, &op, values, STREAMS, input_list, saved, &attrs) != SN_OK)
        return;
    if (sn_is_tracked(values[A]))
        values[A]->node->holding = sn_retain(stack->object);
    for (int i = 0; i < STREAMS; i++)
        SN_HOLD(streams[i].value, values[i]);
}

/* Runs the branches under a trace that has begun, ends the trace, and records one node. */
static void run_traced(sn_ctx *cx, const sn_reversible *stack, stream *streams)
{
    sn_mode mode = cx->mode;
    sn_tensor *random_states = sn_empty(cx, SN_U64, SN_DIMS(stack->branch_count));

    /* The branches get untracked aliases, or the trace would save the first streams. */
    sn_tensor *before[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        before[i] = streams[i].value;
        streams[i].value = sn_retain(sn_alias(cx, before[i]));
        sn_trace_note(cx, cx->trace, streams[i].exact);
    }
    sn_trace_note(cx, cx->trace, random_states);
    for (int64_t i = 0; i < stack->watched.count; i++)
        sn_trace_note(cx, cx->trace, stack->watched.at[i]);
    run_branches(cx, stack, streams, random_states ? random_states->data : NULL);
    sn_tensors saved = sn_trace_end(cx);

    record_stack(cx, stack, before, streams, saved, mode);
    for (int i = 0; i < STREAMS; i++)
        sn_release(before[i]);
}

void sn_run_branches(sn_ctx *cx, const sn_reversible *stack, sn_streams *streams)
{
    if (!make_writable(cx, streams))
        return;
    sn_scope scope = sn_scope_open(cx);
    if (stack->rebuild && sn_trace_begin(cx)) {
        run_traced(cx, stack, streams->at);
        streams->are_saved = true;
    } else {
        run_branches(cx, stack, streams->at, NULL);
    }
    sn_scope_close(cx, scope);
}
