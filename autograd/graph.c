/* Building the graph: leaves, and the nodes that ops record. */
#include "autograd/graph.h"
#include "base/profile.h"

#include <string.h>

void sn_free_saved(sn_node *node)
{
    for (int64_t i = 0; i < node->saved_count; i++) {
        if (node->saved[i].tensor)
            node->spent = true;
        SN_HOLD(node->saved[i].tensor, NULL);
    }
}

static void destroy_node(void *object)
{
    sn_node *node = object;
    sn_free_saved(node);
    for (int64_t i = 0; i < node->edge_count; i++)
        sn_release(node->edges[i].node);
    for (int64_t i = 0; i < node->port_count; i++)
        sn_release(node->ports[i].grad);
    sn_release(node->holding);
}

/* One allocation holds a node, its attributes and its arrays. The caller holds the reference. */
static sn_node *new_node(sn_ctx *cx, sn_op op, int64_t edge_count, int64_t port_count,
                         int64_t saved_count)
{
    size_t attrs_at = (size_t)sn_round_up(sizeof(sn_node), _Alignof(max_align_t));
    size_t edges_at = attrs_at + (size_t)sn_round_up((int64_t)op.attrs_size, _Alignof(max_align_t));
    size_t ports_at = edges_at + (size_t)edge_count * sizeof(sn_edge);
    size_t saved_at = ports_at + (size_t)port_count * sizeof(sn_port);
    size_t bytes = saved_at + (size_t)saved_count * sizeof(sn_saved);
    char *block = sn_object_new(cx, bytes, destroy_node);
    if (!block)
        return NULL;

    memset(block, 0, bytes);
    sn_node *node = (sn_node *)block;
    node->op = op;
    node->order = sn_tick(cx);
    node->edge_count = edge_count;
    node->port_count = port_count;
    node->saved_count = saved_count;
    node->attrs = block + attrs_at;
    node->edges = (sn_edge *)(block + edges_at);
    node->ports = (sn_port *)(block + ports_at);
    node->saved = (sn_saved *)(block + saved_at);
    return node;
}

/* Leaves */

static bool is_leaf(const sn_tensor *t)
{
    return t && t->port == SN_LEAF_PORT;
}

sn_edge sn_edge_of(const sn_tensor *t)
{
    if (!t)
        return (sn_edge){0};
    return (sn_edge){.node = t->node, .port = is_leaf(t) ? 0 : t->port};
}

sn_tensor *sn_require_grad(sn_ctx *cx, sn_tensor *t, bool on)
{
    if (!SN_FLOAT(cx, "require_grad", t))
        return NULL;
    if (t->node && !is_leaf(t))
        return SN_REFUSE(cx, SN_ERR_STATE,
                         "require_grad: the tensor is the result of %s; detach it first",
                         t->node->op.name);
    if (!on) {
        SN_HOLD(t->node, NULL);
        t->port = 0;
        return t;
    }
    if (is_leaf(t))
        return t;

    t->node = new_node(cx, (sn_op){.name = "leaf"}, 0, 1, 0);
    if (!t->node)
        return NULL;
    t->node->ports[0].shape = t->shape;
    t->port = SN_LEAF_PORT;
    return t;
}

bool sn_is_tracked(const sn_tensor *t)
{
    return t && t->node;
}

sn_tensor *sn_detach(sn_ctx *cx, sn_tensor *t)
{
    return SN_GIVEN(cx, "detach", t) ? sn_alias(cx, t) : NULL;
}

bool sn_set_recording(sn_ctx *cx, bool on)
{
    if (!cx)
        return false;
    bool was_recording = cx->recording;
    cx->recording = on;
    return was_recording;
}

sn_tensor *sn_tensor_grad(const sn_tensor *leaf)
{
    return is_leaf(leaf) ? leaf->node->ports[0].grad : NULL;
}

void sn_clear_grad(sn_tensor *leaf)
{
    if (is_leaf(leaf))
        SN_HOLD(leaf->node->ports[0].grad, NULL);
}

/* Recording an op */

static void attach_inputs(sn_node *node, sn_tensors inputs)
{
    for (int64_t i = 0; i < inputs.count; i++) {
        node->edges[i] = sn_edge_of(inputs.at[i]);
        sn_retain(node->edges[i].node);
    }
}

static void attach_saved(sn_node *node, sn_tensors saved)
{
    for (int64_t i = 0; i < saved.count; i++) {
        sn_tensor *t = saved.at[i];
        if (t)
            node->saved[i] = (sn_saved){.tensor = sn_retain(t), .version = t->storage->version};
    }
}

/* The node may have saved an output. So it is a new view of each that points back to the node, and
 * there is no cycle of references. */
static void attach_outputs(sn_ctx *cx, sn_node *node, sn_tensor **outputs)
{
    for (int64_t i = 0; i < node->port_count; i++) {
        node->ports[i].shape = outputs[i]->shape;
        outputs[i] = sn_alias(cx, outputs[i]);
        if (outputs[i] && outputs[i]->dtype == SN_F32) {
            outputs[i]->node = sn_retain(node);
            outputs[i]->port = i;
        }
    }
}

bool sn_any_needs_grad(const sn_ctx *cx, sn_tensors inputs)
{
    for (int64_t i = 0; i < inputs.count; i++)
        if (sn_needs_grad(cx, inputs.at[i]))
            return true;
    return false;
}

static void note_tracked(sn_ctx *cx, sn_tensors inputs)
{
    for (int64_t i = 0; i < inputs.count; i++)
        if (sn_is_tracked(inputs.at[i]))
            sn_trace_note(cx, cx->trace, inputs.at[i]);
}

sn_status sn_record_sized(sn_ctx *cx, const sn_op *op, size_t size, sn_tensor **outputs,
                          int64_t count, sn_tensors inputs, sn_tensors saved, const void *attrs)
{
    sn_op own;
    if (!SN_READ_OPTS(cx, "record", own, op, size))
        return sn_error(cx);
    if (!own.name || !own.backward)
        return sn_fail(cx, SN_ERR_ARGUMENT, "record: an op needs a name and a backward rule");
    if (!SN_GIVEN(cx, own.name, outputs))
        return sn_error(cx);
    if (own.attrs_size > 0 && !SN_GIVEN(cx, own.name, attrs))
        return sn_error(cx);
    for (int64_t i = 0; i < count; i++)
        if (!SN_GIVEN(cx, own.name, outputs[i]))
            return sn_error(cx);

    /* The time of an op that a backward rule calls is that rule's, unless it is being replayed. */
    if (cx->profile && (cx->recording || !cx->profile->in_rule))
        sn_profile_claim(cx, own.name, "");
    if (cx->trace && cx->recording)
        note_tracked(cx, inputs);
    if (!sn_any_needs_grad(cx, inputs))
        return sn_error(cx);

    sn_node *node = new_node(cx, own, inputs.count, count, saved.count);
    if (!node)
        return sn_error(cx);
    if (own.attrs_size > 0)
        memcpy(node->attrs, attrs, own.attrs_size);
    attach_inputs(node, inputs);
    attach_saved(node, saved);
    attach_outputs(cx, node, outputs);
    sn_release(node);
    return sn_error(cx);
}

/* What a backward rule reads */

sn_tensor *sn_node_saved(const sn_node *node, int64_t index)
{
    return index >= 0 && index < node->saved_count ? node->saved[index].tensor : NULL;
}

const void *sn_node_attrs(const sn_node *node)
{
    return node->attrs;
}

sn_dims sn_node_shape(const sn_node *node, int64_t input)
{
    if (input < 0 || input >= node->edge_count || !node->edges[input].node)
        return SN_SCALAR;
    return sn_port_of(node->edges[input])->shape;
}
