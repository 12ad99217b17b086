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
    cx->trace = sn_alloc(cx, sizeof(sn_trace), destroy_trace);
    return cx->trace;
}

void sn_trace_note(sn_ctx *cx, sn_trace *trace, sn_tensor *t)
{
    if (!sn_reserve(cx, &trace->tensors, &trace->capacity, trace->count + 1, sizeof(sn_tensor *)))
        return;
    trace->tensors[trace->count] = sn_retain(t);
    trace->count++;
}

sn_tensors sn_trace_end(sn_ctx *cx)
{
    sn_trace *trace = cx->trace;
    cx->trace = NULL;
    return (sn_tensors){.count = trace->count, .at = trace->tensors};
}

/* Keeps only the result of all that the function makes. */
static sn_tensor *call(sn_ctx *cx, sn_function *function, void *state, sn_tensor *const *inputs)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *result = sn_ok(cx) ? function(cx, state, inputs) : NULL;
    if (!SN_GIVEN(cx, "recompute", result))
        return sn_scope_keep(cx, scope, NULL);
    return sn_scope_keep(cx, scope, result);
}

sn_tensor *sn_replay(sn_ctx *cx, sn_mode mode, sn_function *function, void *state,
                     sn_tensor *const *inputs)
{
    sn_mode outer_mode = cx->mode;
    bool was_recording = sn_set_recording(cx, true);
    cx->mode = mode;
    sn_tensor *result = call(cx, function, state, inputs);
    cx->mode = outer_mode;
    sn_set_recording(cx, was_recording);
    return result;
}

/* Recomputation, also known as gradient checkpointing. The node's inputs and its saved tensors are
 * one list: the function's inputs, and then the tracked tensors that it used. */

typedef struct recompute_attrs {
    sn_function *function;
    void *state;
    sn_mode mode;
    int64_t input_count; /* of the function */
} recompute_attrs;

static void recompute_backward(sn_ctx *cx, sn_node *node)
{
    const recompute_attrs *attrs = sn_node_attrs(node);
    sn_tensor **inputs = sn_array(cx, attrs->input_count, sizeof(sn_tensor *));
    if (!inputs)
        return;
    for (int64_t i = 0; i < attrs->input_count; i++)
        inputs[i] = sn_node_saved(node, i);

    uint64_t mark = cx->clock;
    sn_tensor *result = sn_replay(cx, attrs->mode, attrs->function, attrs->state, inputs);
    if (SN_SHAPED(cx, "replay", result, SN_F32, node->ports[0].shape))
        sn_backward_nested(cx, node, mark, result, sn_node_take_grad(node, 0));
}

/* `holding` is an object for the node to keep alive, or NULL. */
static sn_tensor *recompute(sn_ctx *cx, sn_function *function, void *state, sn_tensors inputs,
                            void *holding)
{
    static const sn_op op = {
        .name = "recompute", .backward = recompute_backward, .attrs_size = sizeof(recompute_attrs)};
    if (!SN_GIVEN(cx, "recompute", function))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_trace *trace = sn_trace_begin(cx);
    if (!trace)
        return call(cx, function, state, inputs.at);

    recompute_attrs attrs = {
        .function = function, .state = state, .mode = cx->mode, .input_count = inputs.count};
    for (int64_t i = 0; i < inputs.count; i++)
        sn_trace_note(cx, trace, inputs.at[i]);
    sn_tensor *result = call(cx, function, state, inputs.at);
    if (sn_is_tracked(result)) /* it was handed through, and no op has seen it */
        sn_trace_note(cx, trace, result);
    sn_tensors used = sn_trace_end(cx);

    result = sn_record(cx, &op, result, used, used, &attrs);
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
