/* Tracing and replaying a function; graph.h tells how that works. */
#include "autograd/graph.h"

static void destroy_trace(void *object)
{
    sn_trace *trace = object;
    for (int64_t i = 0; i < trace->count; i++)
        sn_release(trace->tensors[i]);
    sn_release(trace->tensors);
}

sn_trace *sn_trace_begin(sn_ctx *cx)
{
    if (!sn_ok(cx) || !cx->recording || cx->trace)
        return NULL;
    return cx->trace = sn_alloc(cx, sizeof(sn_trace), destroy_trace);
}

void sn_trace_note(sn_ctx *cx, sn_trace *trace, sn_tensor *t)
{
    if (sn_reserve(cx, &trace->tensors, &trace->capacity, trace->count + 1, sizeof(sn_tensor *)))
        trace->tensors[trace->count++] = sn_retain(t);
}

sn_tensors sn_trace_end(sn_ctx *cx)
{
    sn_trace *trace = cx->trace;
    cx->trace = NULL;
    return (sn_tensors){trace->count, trace->tensors};
}

static sn_tensor *call(sn_ctx *cx, sn_function *function, void *state, sn_tensor *const *inputs)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *result = sn_ok(cx) ? function(cx, state, inputs) : NULL;
    return sn_scope_keep(cx, scope, SN_GIVEN(cx, "recompute", result) ? result : NULL);
}

sn_tensor *sn_replay(sn_ctx *cx, sn_mode mode, sn_function *function, void *state,
                     sn_tensor *const *inputs)
{
    sn_mode now = cx->mode;
    bool recording = sn_set_recording(cx, true);
    cx->mode = mode;
    sn_tensor *result = call(cx, function, state, inputs);
    cx->mode = now;
    sn_set_recording(cx, recording);
    return result;
}

typedef struct recipe {
    sn_function *function;
    void *state;
    sn_mode mode;
    int64_t inputs; /* they are the first of the saved tensors */
} recipe;

static void recompute_backward(sn_ctx *cx, sn_node *node)
{
    const recipe *r = sn_node_attrs(node);
    sn_tensor **inputs = sn_array(cx, r->inputs, sizeof(sn_tensor *));
    for (int64_t i = 0; inputs && i < r->inputs; i++)
        inputs[i] = sn_node_saved(node, i);

    uint64_t mark = cx->clock;
    sn_tensor *result = sn_replay(cx, r->mode, r->function, r->state, inputs);
    if (!SN_SHAPED(cx, "replay", result, SN_F32, node->ports[0].shape))
        return;
    sn_tensor *grad = sn_retain(sn_node_grad(node, 0));
    SN_HOLD(node->ports[0].grad, NULL); /* so that the replayed nodes can add to it in place */
    sn_backward_nested(cx, node, mark, result, grad);
}

static const sn_op recompute_op = {"recompute", recompute_backward, sizeof(recipe)};

static sn_tensor *recompute(sn_ctx *cx, sn_function *function, void *state, sn_tensors inputs,
                            void *holding)
{
    if (!SN_GIVEN(cx, "recompute", function))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    recipe r = {function, state, cx->mode, inputs.count};
    sn_trace *trace = sn_trace_begin(cx);
    if (!trace)
        return call(cx, function, state, inputs.at);

    for (int64_t i = 0; i < inputs.count; i++)
        sn_trace_note(cx, trace, inputs.at[i]);
    sn_tensor *result = call(cx, function, state, inputs.at);
    if (sn_is_tracked(result)) /* it was handed through, and no op has seen it */
        sn_trace_note(cx, trace, result);
    sn_tensors used = sn_trace_end(cx);
    result = sn_record(cx, &recompute_op, result, used, used, &r);
    if (sn_is_tracked(result))
        result->node->holding = sn_retain(holding);
    return sn_scope_keep(cx, scope, result);
}

sn_tensor *sn_recompute(sn_ctx *cx, sn_function *function, void *state, sn_tensors inputs)
{
    return recompute(cx, function, state, inputs, NULL);
}

sn_tensor *sn_recompute_object(sn_ctx *cx, sn_function *function, void *object, sn_tensors inputs)
{
    return recompute(cx, function, object, inputs, object);
}
