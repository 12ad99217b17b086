/* The forward and backward sweeps over the segments of a streamed sequence. */
#include "autograd/stream.h"

/* The share of a streamed step that its forward sweep takes, for its progress. */
#define FORWARD_SHARE 0.2

/* Seeding a state
 *
 * A layer may run inside a recomputed function or a rebuilt stack, from which only its result comes
 * out. But the gradient of the state that it hands on is known beforehand. So the result passes
 * through a node that gives the state that gradient when the result gets its own. */

static void seed_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, SN_STATE_PARTS, sn_node_grad(node, 0));
    for (int part = 0; part < SN_STATE_PARTS; part++)
        if (sn_node_saved(node, part))
            sn_node_give(cx, node, part, sn_node_saved(node, part));
}

static sn_tensor *seed_state(sn_ctx *cx, sn_tensor *y, const sn_linformer_state *state,
                             const sn_linformer_state *dstate)
{
    static const sn_op op = {.name = "stream border", .backward = seed_backward};
    sn_tensor *inputs[SN_STATE_PARTS + 1] = {[SN_STATE_PARTS] = y};
    for (int part = 0; part < SN_STATE_PARTS; part++)
        inputs[part] = dstate->parts[part] ? state->parts[part] : NULL;
    sn_tensors input_list = {.count = SN_LENGTH(inputs), .at = inputs};
    sn_tensors saved = {.count = SN_STATE_PARTS, .at = dstate->parts};
    return sn_record(cx, &op, y, input_list, saved, NULL);
}

sn_tensor *sn_segment_attention(sn_ctx *cx, const sn_segment *segment, int64_t layer,
                                const sn_linformer_call *call)
{
    const sn_linformer_state *before = &segment->before[layer];
    if (segment->is_last)
        return sn_linformer(cx, call, before, NULL);
    sn_linformer_state after = {0};
    sn_tensor *y = sn_linformer(cx, call, before, &after);
    if (segment->is_repeat)
        return seed_state(cx, y, &after, &segment->dafter[layer]);
    sn_hold_state(&segment->after[layer], &after);
    return y;
}

/* Borders */

/* The states of all layers at some borders. An object. */
typedef struct borders {
    int64_t count, layers;
    sn_linformer_state states[]; /* [count, layers] */
} borders;

static sn_linformer_state *border_at(borders *all, int64_t index)
{
    return all->states + index * all->layers;
}

static void clear_border(borders *all, int64_t index)
{
    for (int64_t layer = 0; layer < all->layers; layer++)
        sn_hold_state(&border_at(all, index)[layer], NULL);
}

static void destroy_borders(void *object)
{
    borders *all = object;
    for (int64_t index = 0; index < all->count; index++)
        clear_border(all, index);
}

static borders *new_borders(sn_ctx *cx, int64_t count, int64_t layers)
{
    size_t bytes = sizeof(borders) + (size_t)(count * layers) * sizeof(sn_linformer_state);
    borders *all = sn_alloc(cx, bytes, destroy_borders);
    if (all) {
        all->count = count;
        all->layers = layers;
    }
    return all;
}

/* The sweeps */

/* What the node keeps. An object. */
typedef struct sweep {
    sn_stream stream; /* its `inputs` are not kept: they are the node's saved tensors */
    sn_mode mode;     /* at the start, which is that of every segment but for the position */
    int64_t segments;

    /* Of each segment; or if there is to be no backward pass, two that alternate. */
    borders *starts;
} sweep;

static void destroy_sweep(void *object)
{
    sweep *run = object;
    sn_release(run->stream.object);
    sn_release(run->starts);
}

static sn_segment segment_at(const sweep *run, int64_t index)
{
    const sn_stream *stream = &run->stream;
    int64_t first = index * stream->segment_length;
    return (sn_segment){.first = first,
                        .length = sn_imin(stream->segment_length, stream->length - first),
                        .is_last = index == run->segments - 1};
}

/* Every segment draws the same random keys, and dropout tells them apart by position. */
static sn_mode mode_for(const sweep *run, const sn_segment *segment)
{
    sn_mode mode = run->mode;
    mode.first_position = segment->first;
    return mode;
}

static double sweep_forward(sn_ctx *cx, const sweep *run, double share_of_work)
{
    bool was_recording = sn_set_recording(cx, false);
    double loss = 0;
    for (int64_t index = 0; index < run->segments && sn_ok(cx); index++) {
        sn_scope scope = sn_scope_open(cx);
        sn_segment segment = segment_at(run, index);
        segment.before = border_at(run->starts, index % run->starts->count);
        segment.after = border_at(run->starts, (index + 1) % run->starts->count);
        cx->mode = mode_for(run, &segment);
        loss += sn_item(cx, run->stream.loss(cx, run->stream.object, &segment));
        sn_scope_close(cx, scope);
        sn_pulse(cx, share_of_work * (double)(index + 1) / (double)run->segments);
    }
    cx->mode.first_position = run->mode.first_position;
    sn_set_recording(cx, was_recording);
    return loss;
}

typedef struct repeat {
    const sn_stream *stream;
    sn_segment segment;
} repeat;

static sn_tensor *run_again(sn_ctx *cx, void *state, sn_tensor *const *inputs)
{
    (void)inputs;
    const repeat *call = state;
    return call->stream->loss(cx, call->stream->object, &call->segment);
}

/* The tensors whose gradients one segment gives, and where each goes: to an input of the node, or
 * into a state. */
typedef struct wanted_grads {
    sn_tensor **tensors;
    sn_tensor ***state_grads; /* NULL for a parameter */
    int64_t *inputs;
    int64_t count;
} wanted_grads;

static wanted_grads want_params(sn_ctx *cx, const sn_node *node, int64_t layers)
{
    int64_t room = node->edge_count + layers * SN_STATE_PARTS;
    wanted_grads wanted = {.tensors = sn_array(cx, room, sizeof(sn_tensor *)),
                           .state_grads = sn_array(cx, room, sizeof(sn_tensor **)),
                           .inputs = sn_array(cx, room, sizeof(int64_t))};
    for (int64_t input = 0; input < node->edge_count && sn_ok(cx); input++) {
        if (sn_node_wants(node, input)) {
            wanted.tensors[wanted.count] = sn_node_saved(node, input);
            wanted.inputs[wanted.count] = input;
            wanted.count++;
        }
    }
    return wanted;
}

/* Returns a stored state as new leaves, whose gradients are to go into `dstate`. */
static sn_linformer_state want_state(sn_ctx *cx, wanted_grads *wanted,
                                     const sn_linformer_state *stored, sn_linformer_state *dstate)
{
    sn_linformer_state leaves = {.length = stored->length};
    for (int part = 0; part < SN_STATE_PARTS && sn_ok(cx); part++) {
        if (!stored->parts[part])
            continue;
        leaves.parts[part] = sn_require_grad(cx, sn_detach(cx, stored->parts[part]), true);
        wanted->tensors[wanted->count] = leaves.parts[part];
        wanted->state_grads[wanted->count] = &dstate->parts[part];
        wanted->count++;
    }
    return leaves;
}

/* Adds one segment's part to the gradients of the node's inputs. `dstates` has the gradient of the
 * state after the segment, and receives that of the state before it. */
static void segment_backward(sn_ctx *cx, sn_node *node, int64_t index, sn_linformer_state *dstates)
{
    const sweep *run = node->holding;
    int64_t layers = run->stream.layers;
    wanted_grads wanted = want_params(cx, node, layers);
    sn_linformer_state *before = sn_array(cx, layers, sizeof *before);
    for (int64_t layer = 0; layer < layers && sn_ok(cx); layer++)
        before[layer] =
            want_state(cx, &wanted, &border_at(run->starts, index)[layer], &dstates[layer]);

    repeat call = {.stream = &run->stream, .segment = segment_at(run, index)};
    call.segment.is_repeat = true;
    call.segment.before = before;
    call.segment.dafter = dstates;
    sn_tensor *loss = sn_replay(cx, mode_for(run, &call.segment), run_again, &call, NULL);

    sn_tensor *seed = sn_node_grad(node, 0);
    sn_tensor **grads = sn_array(cx, wanted.count, sizeof(sn_tensor *));
    sn_tensors inputs = {.count = wanted.count, .at = wanted.tensors};
    sn_grad_opts opts = {.seeds = &seed, .allow_unused = true};
    if (sn_grad(cx, SN_TENSORS(loss), inputs, grads, &opts) != SN_OK)
        return;
    for (int64_t i = 0; i < wanted.count; i++) {
        if (wanted.state_grads[i])
            SN_HOLD(*wanted.state_grads[i], grads[i]);
        else if (grads[i])
            sn_node_give(cx, node, wanted.inputs[i], grads[i]);
    }
}

static void sweep_backward(sn_ctx *cx, sn_node *node)
{
    const sweep *run = node->holding;
    borders *dstates = new_borders(cx, 1, run->stream.layers);
    for (int64_t index = run->segments - 1; index >= 0 && sn_ok(cx); index--) {
        sn_scope scope = sn_scope_open(cx);
        segment_backward(cx, node, index, border_at(dstates, 0));
        sn_scope_close(cx, scope);
        if (!sn_node_is_retained(node))
            clear_border(run->starts, index);
        sn_pulse(cx, 1 - (1 - FORWARD_SHARE) * (double)index / (double)run->segments);
    }
}

static bool needs_any_grad(const sn_ctx *cx, sn_tensors tensors)
{
    for (int64_t i = 0; i < tensors.count; i++)
        if (sn_needs_grad(cx, tensors.at[i]))
            return true;
    return false;
}

sn_tensor *sn_streamed_loss(sn_ctx *cx, const sn_stream *stream)
{
    static const sn_op op = {.name = "stream", .backward = sweep_backward};
    sn_scope scope = sn_scope_open(cx);
    sweep *run = sn_alloc(cx, sizeof *run, destroy_sweep);
    if (!run)
        return NULL;
    bool goes_back = needs_any_grad(cx, stream->inputs);
    run->stream = *stream;
    sn_retain(stream->object);
    run->mode = cx->mode;
    run->segments = sn_ceil_div(stream->length, stream->segment_length);
    run->starts = sn_retain(new_borders(cx, goes_back ? run->segments : 2, stream->layers));

    double total = sweep_forward(cx, run, goes_back ? FORWARD_SHARE : 1);
    sn_tensor *loss =
        sn_record(cx, &op, sn_scalar(cx, total), stream->inputs, stream->inputs, NULL);
    if (sn_is_tracked(loss))
        loss->node->holding = sn_retain(run);
    return sn_scope_keep(cx, scope, loss);
}
