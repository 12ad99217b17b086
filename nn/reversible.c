/* The reversible stack. Branch n belongs to layer n / 2, reads stream 1 - n % 2 and adds to the
 * other. Each stream is kept exactly, in doubles, and its branches see it rounded to floats.
 *
 * When storing or recomputing, the floats are tracked like any sum. When rebuilding, the whole
 * stack is one node that keeps only the final streams, and its rule undoes one branch at a time. */
#include "nn/module.h"

typedef struct stream {
    sn_tensor *exact; /* f64, contiguous */
    sn_tensor *value; /* f32; the stream holds a reference to it */
} stream;

/* Sets s->exact to `old` plus or minus delta, and returns it as floats. */
static sn_tensor *grid_add(sn_ctx *cx, const stream *s, const sn_tensor *old, sn_tensor *delta,
                           float sign)
{
    sn_tensor *value = sn_empty(cx, SN_F32, sn_tensor_shape(s->exact));
    delta = sn_packed(cx, delta);
    if (value && delta && s->exact &&
        !cx->kernels->grid_add(cx, sn_tensor_count(value), old ? old->data : NULL, delta->data,
                               sign, s->exact->data, value->data))
        sn_fail(
            cx, SN_ERR_NUMERIC,
            "a reversible stream reached 2^20 or is not finite, so it could not be undone exactly");
    return value;
}

static sn_module *branch_of(const sn_module *stack, int64_t n)
{
    return stack->children[n / 2].module->children[n % 2].module;
}

/* The rounding passes gradients straight through. */
static void enter_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_add(cx, sn_node_grad(node, 0), sn_node_grad(node, 1)));
}

static void add_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_node_grad(node, 0));
    sn_node_give(cx, node, 1, sn_node_grad(node, 0));
}

static const sn_op enter_op = {"reversible input", enter_backward, 0},
                   add_op = {"reversible sum", add_backward, 0};

static void enter(sn_ctx *cx, stream *streams, sn_tensor *x, bool record)
{
    for (int i = 0; i < 2; i++)
        streams[i].exact = sn_empty(cx, SN_F64, x->shape);
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *values[2];
    for (int i = 0; i < 2; i++)
        values[i] = grid_add(cx, &streams[i], NULL, x, 1);
    sn_record_many(cx, &enter_op, values, 2, SN_TENSORS(record ? x : NULL), SN_NO_TENSORS, NULL);
    for (int i = 0; i < 2; i++)
        SN_HOLD(streams[i].value, values[i]);
    sn_scope_close(cx, scope);
}

/* `randoms`, if given, receives the random state before each branch. */
static void advance(sn_ctx *cx, const sn_module *stack, stream *streams,
                    const sn_forward_opts *opts, uint64_t *randoms)
{
    for (int64_t n = 0; n < 2 * stack->child_count && sn_ok(cx); n++) {
        stream *to = &streams[n % 2], *from = &streams[1 - n % 2];
        sn_scope scope = sn_scope_open(cx);
        if (randoms)
            randoms[n] = cx->mode.random;
        sn_tensor *result = sn_run_layer(cx, stack, branch_of(stack, n), from->value, opts);
        if (SN_SHAPED(cx, "reversible", result, SN_F32, to->exact->shape)) {
            sn_tensor *sum = grid_add(cx, to, to->exact, result, 1);
            SN_HOLD(to->value, sn_record(cx, &add_op, sum, SN_TENSORS(to->value, result),
                                         SN_NO_TENSORS, NULL));
        }
        sn_locate_error(cx, branch_of(stack, n));
        sn_scope_close(cx, scope);
    }
}

/* Rebuilding. The node saves these, and then what the trace noted. Its inputs are the same list,
 * with x in the first place. */
enum {
    EXACT_A,
    EXACT_B,
    RANDOMS
};

/* Undoes branch n, and carries the gradient through it. Holds one reference to each of `grads`. */
static void undo(sn_ctx *cx, sn_node *node, int64_t n, stream *streams, sn_tensor **grads)
{
    const sn_bound *stack = node->holding;
    int64_t to = n % 2, from = 1 - to;
    sn_mode mode = *(const sn_mode *)sn_node_attrs(node);
    mode.random = ((const uint64_t *)sn_node_saved(node, RANDOMS)->data)[n];
    SN_HOLD(streams[to].value, NULL);

    /* The branch's input is a leaf that starts with the stream's gradient so far. */
    uint64_t mark = cx->clock;
    sn_tensor *input = sn_require_grad(cx, sn_alias(cx, streams[from].value), true);
    if (!input)
        return;
    input->node->boundary = true;
    input->node->ports[0].grad = grads[from];

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *result = sn_replay(cx, mode, sn_call_bound,
                                  &(sn_bound){branch_of(stack->module, n), stack->opts}, &input);
    if (SN_SHAPED(cx, "replay", result, SN_F32, input->shape))
        streams[to].value = sn_retain(grid_add(cx, &streams[to], streams[to].exact, result, -1));
    sn_backward_nested(cx, node, mark, result, sn_retain(grads[to]));
    sn_scope_close(cx, scope);
    grads[from] = sn_retain(sn_tensor_grad(input));
}

static void rebuild_backward(sn_ctx *cx, sn_node *node)
{
    stream streams[2];
    sn_tensor *grads[2];
    for (int i = 0; i < 2; i++) {
        sn_tensor *exact = sn_node_saved(node, EXACT_A + i);
        streams[i] =
            (stream){sn_node_is_retained(node) ? sn_copy_as(cx, exact, SN_F64) : exact, NULL};
        grads[i] = sn_retain(sn_node_grad(node, i));
        SN_HOLD(node->ports[i].grad, NULL);
    }
    sn_scope scope = sn_scope_open(cx);
    streams[0].value = sn_retain(
        grid_add(cx, &streams[0], streams[0].exact, sn_zeros(cx, node->ports[0].shape), 1));
    for (int64_t n = sn_tensor_count(sn_node_saved(node, RANDOMS)) - 1; n >= 0 && sn_ok(cx); n--) {
        sn_scope_close(cx, scope);
        undo(cx, node, n, streams, grads);
    }
    sn_give_map(cx, node, 0, cx->kernels->add, SN_TENSORS(grads[0], grads[1]));
    for (int i = 0; i < 2; i++) {
        sn_release(streams[i].value);
        sn_release(grads[i]);
    }
}

static const sn_op rebuild_op = {"reversible stack", rebuild_backward, sizeof(sn_mode)};

/* Runs the stack under a trace that has begun, and records it as one node. */
static void run_traced(sn_ctx *cx, sn_module *stack, sn_tensor *x, stream *streams,
                       const sn_forward_opts *opts)
{
    sn_mode mode = cx->mode;
    sn_tensor *randoms = sn_empty(cx, SN_U64, SN_DIMS(2 * stack->child_count));
    enter(cx, streams, x, false);
    sn_tensors first = SN_TENSORS([EXACT_A] = streams[0].exact, streams[1].exact, randoms,
                                  opts->mask, opts->memory_mask);
    for (int64_t i = 0; i < first.count; i++)
        sn_trace_note(cx, cx->trace, first.at[i]);
    advance(cx, stack, streams, opts, randoms ? randoms->data : NULL);
    sn_tensors saved = sn_trace_end(cx);

    sn_tensor **inputs = sn_array(cx, saved.count, sizeof(sn_tensor *));
    for (int64_t i = 0; inputs && i < saved.count; i++)
        inputs[i] = i == 0 ? x : saved.at[i];
    sn_tensor *values[2] = {streams[0].value, streams[1].value};
    sn_bound *bound = sn_bind(cx, stack, opts);
    if (sn_record_many(cx, &rebuild_op, values, 2, (sn_tensors){saved.count, inputs}, saved,
                       &mode) != SN_OK)
        return;
    if (values[0]->node)
        values[0]->node->holding = sn_retain(bound);
    for (int i = 0; i < 2; i++)
        SN_HOLD(streams[i].value, values[i]);
}

static sn_tensor *reversible_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                     const sn_forward_opts *opts)
{
    (void)state;
    for (int64_t i = 0; i < self->child_count; i++)
        if (self->children[i].module->child_count != 2)
            sn_fail(cx, SN_ERR_STATE,
                    "reversible: a layer must have two children, but \"%s\" has %" PRId64,
                    self->children[i].name, self->children[i].module->child_count);
    if (!SN_FLOAT(cx, "reversible", x))
        return NULL;

    stream streams[2] = {{0}, {0}};
    bool rebuilds =
        self->activations == SN_MEMORY_DEFAULT || self->activations == SN_MEMORY_REBUILD;
    if (rebuilds && sn_trace_begin(cx)) {
        run_traced(cx, self, x, streams, opts);
    } else {
        enter(cx, streams, x, true);
        advance(cx, self, streams, opts, NULL);
    }
    sn_tensor *y = sn_scale(cx, sn_add(cx, streams[0].value, streams[1].value), 0.5);
    sn_release(streams[0].value);
    sn_release(streams[1].value);
    return y;
}

sn_module *sn_reversible_new(sn_ctx *cx, sn_module *parent, const char *name)
{
    static const sn_module_class type = {.forward = reversible_forward};
    sn_module *stack = sn_module_new(cx, parent, name, &type, NULL);
    if (stack)
        stack->stack = SN_REVERSIBLE_STACK;
    return stack;
}
