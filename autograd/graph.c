/* Building the graph: leaves, and the nodes that ops record. */
#include "autograd/graph.h"
#include "base/profile.h"

#include <string.h>

void sn_free_saved(sn_node *node)
{
    for (int64_t i = 0; i < node->saved_count; i++) {
        node->spent |= node->saved[i].tensor != NULL;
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
static sn_node *new_node(sn_ctx *cx, sn_op op, int64_t edges, int64_t ports, int64_t saved)
{
    int64_t head = sn_round_up(sizeof(sn_node), _Alignof(max_align_t));
    int64_t attrs = sn_round_up((int64_t)op.attrs_size, _Alignof(max_align_t));
    size_t bytes = (size_t)(head + attrs) + (size_t)edges * sizeof(sn_edge) +
                   (size_t)ports * sizeof(sn_port) + (size_t)saved * sizeof(sn_saved);
    sn_node *node = sn_object_new(cx, bytes, destroy_node);
    if (!node)
        return NULL;
    memset(node, 0, bytes);
    *node = (sn_node){.op = op,
                      .order = ++cx->clock,
                      .edge_count = edges,
                      .port_count = ports,
                      .saved_count = saved};
    node->attrs = (char *)node + head;
    node->edges = (void *)((char *)node->attrs + attrs);
    node->ports = (void *)(node->edges + edges);
    node->saved = (void *)(node->ports + ports);
    return node;
}

sn_edge sn_edge_of(const sn_tensor *t)
{
    return t ? (sn_edge){t->node, t->port == SN_LEAF_PORT ? 0 : t->port} : (sn_edge){0};
}

static bool is_leaf(const sn_tensor *t)
{
    return t && t->port == SN_LEAF_PORT;
}

sn_tensor *sn_require_grad(sn_ctx *cx, sn_tensor *t, bool on)
{
    if (!SN_FLOAT(cx, "require_grad", t) ||
        !SN_CHECK(cx, !t->node || is_leaf(t), SN_ERR_STATE,
                  "require_grad: the tensor is the result of %s; detach it first",
                  t->node->op.name))
        return NULL;
    if (!on) {
        SN_HOLD(t->node, NULL);
        t->port = 0;
    } else if (!t->node) {
        t->node = new_node(cx, (sn_op){.name = "leaf"}, 0, 1, 0);
        if (!t->node)
            return NULL;
        t->node->ports[0].shape = t->shape;
        t->port = SN_LEAF_PORT;
    }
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
    bool was = cx && cx->recording;
    if (cx)
        cx->recording = on;
    return was;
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

static void attach(sn_ctx *cx, sn_node *node, sn_tensor **outputs, sn_tensors inputs,
                   sn_tensors saved)
{
    for (int64_t i = 0; i < inputs.count; i++) {
        node->edges[i] = sn_edge_of(inputs.at[i]);
        sn_retain(node->edges[i].node);
    }
    for (int64_t i = 0; i < saved.count; i++)
        if (saved.at[i])
            node->saved[i] = (sn_saved){sn_retain(saved.at[i]), saved.at[i]->storage->version};

    /* The node may have saved an output, so a new view of it points back, and there is no cycle. */
    for (int64_t i = 0; i < node->port_count; i++) {
        node->ports[i].shape = outputs[i]->shape;
        outputs[i] = sn_alias(cx, outputs[i]);
        if (outputs[i] && outputs[i]->dtype == SN_F32) {
            outputs[i]->node = sn_retain(node);
            outputs[i]->port = i;
        }
    }
}

sn_status sn_record_sized(sn_ctx *cx, const sn_op *op, size_t size, sn_tensor **outputs,
                          int64_t count, sn_tensors inputs, sn_tensors saved, const void *attrs)
{
    sn_op own;
    if (!SN_READ_OPTS(cx, "record", own, op, size) ||
        !SN_CHECK(cx, own.name && own.backward, SN_ERR_ARGUMENT,
                  "record: an op needs a name and a backward rule") ||
        !SN_GIVEN(cx, own.name, outputs) || (own.attrs_size && !SN_GIVEN(cx, own.name, attrs)))
        return sn_error(cx);
    for (int64_t i = 0; i < count; i++)
        if (!SN_GIVEN(cx, own.name, outputs[i]))
            return sn_error(cx);

    if (cx->profile && (cx->recording || !cx->profile->in_rule))
        sn_profile_claim(cx, own.name, "");
    bool needed = false;
    for (int64_t i = 0; i < inputs.count; i++) {
        needed |= sn_needs_grad(cx, inputs.at[i]);
        if (cx->trace && cx->recording && sn_is_tracked(inputs.at[i]))
            sn_trace_note(cx, cx->trace, inputs.at[i]);
    }
    sn_node *node = needed ? new_node(cx, own, inputs.count, count, saved.count) : NULL;
    if (node) {
        if (own.attrs_size)
            memcpy(node->attrs, attrs, own.attrs_size);
        attach(cx, node, outputs, inputs, saved);
        sn_release(node);
    }
    return sn_error(cx);
}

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
    return node->edges[input].node->ports[node->edges[input].port].shape;
}
