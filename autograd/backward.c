/* The backward pass. Nodes that have received a gradient wait in a heap and run newest first, by
 * when every use of their outputs has been heard from. Nothing here recurses over the graph. */
#include "autograd/pass.h"
#include "base/heap.h"
#include "base/profile.h"
#include "base/strings.h"

/* The queue */

static bool is_newer(const void *a, const void *b)
{
    const sn_node *const *node_a = a;
    const sn_node *const *node_b = b;
    return (*node_a)->order > (*node_b)->order;
}

static const sn_heap_type newest_first = {.size = sizeof(sn_node *), .precedes = is_newer};

/* Leaves the node and the queue as they were if there is no room. */
static void enqueue(sn_ctx *cx, sn_pass *pass, sn_node *node)
{
    if (!sn_reserve(cx, &pass->queue, &pass->capacity, pass->queued + 1, sizeof(sn_node *)))
        return;
    sn_retain(node);
    node->pass = pass;
    sn_heap_push(newest_first, pass->queue, &pass->queued, &node);
}

/* The caller takes over the queue's reference. */
static sn_node *dequeue(sn_pass *pass)
{
    sn_node *newest;
    sn_heap_pop(newest_first, pass->queue, &pass->queued, &newest);
    return newest;
}

/* Reaching a node */

static bool must_run(const sn_pass *pass, sn_node *node)
{
    return pass->to_leaves || sn_leads_to_request(pass, node);
}

bool sn_pass_wants(sn_pass *pass, sn_edge edge)
{
    if (!edge.node)
        return false;
    return sn_request_on(pass, edge) || must_run(pass, edge.node);
}

sn_tensor **sn_pass_sum(const sn_pass *pass, sn_edge edge)
{
    sn_grad_request *request = sn_request_on(pass, edge);
    return request ? &request->grad : &sn_port_of(edge)->grad;
}

bool sn_check_node_owner(sn_ctx *cx, const sn_node *node)
{
    return SN_CHECK(cx, sn_block_of(node)->owner == cx, SN_ERR_STATE,
                    "a tensor of another context can be read, but can have no gradient here");
}

/* Queues the node if the pass needs it. A leaf that an outer pass has queued is left to that. */
static void schedule(sn_ctx *cx, sn_pass *pass, sn_node *node)
{
    if (node->pass == pass || !must_run(pass, node))
        return;
    if (!node->pass)
        enqueue(cx, pass, node);
    else if (!sn_is_leaf_node(node))
        sn_fail(cx, SN_ERR_STATE,
                "an inner backward pass reached %s, which the outer one is yet to run; detach "
                "its inputs",
                node->op.name);
}

sn_tensor **sn_pass_reach(sn_ctx *cx, sn_pass *pass, sn_edge edge)
{
    if (!sn_check_node_owner(cx, edge.node))
        return NULL;
    schedule(cx, pass, edge.node);
    return sn_ok(cx) ? sn_pass_sum(pass, edge) : NULL;
}

/* Running nodes */

static bool check_saved(sn_ctx *cx, const sn_node *node)
{
    if (node->spent)
        sn_fail(cx, SN_ERR_STATE,
                "an earlier pass freed what it saved; give that pass retain_graph");
    for (int64_t i = 0; i < node->saved_count; i++) {
        const sn_tensor *t = node->saved[i].tensor;
        if (t && t->storage->version != node->saved[i].version)
            sn_fail(cx, SN_ERR_STATE, "a %s tensor that it saved has since been changed in place",
                    SN_SHOW(t->shape));
    }
    return sn_ok(cx);
}

/* Calls the node's rule, in a scope of its own and with recording off. */
static void run_rule(sn_ctx *cx, sn_node *node)
{
    sn_scope scope = sn_scope_open(cx);
    bool was_recording = sn_set_recording(cx, false);
    bool was_in_rule = sn_profile_rule(cx, true);
    if (check_saved(cx, node))
        node->op.backward(cx, node);
    sn_profile_rule(cx, was_in_rule);
    sn_profile_claim(cx, node->op.name, " backward");
    sn_set_recording(cx, was_recording);
    sn_scope_close(cx, scope);

    if (!node->pass->retain_graph)
        sn_free_saved(node);
    if (!sn_ok(cx)) {
        char where[128];
        sn_print(where, sizeof where, "backward of %s", node->op.name);
        sn_error_within(cx, where);
    }
}

static void run_op_node(sn_ctx *cx, sn_node *node)
{
    if (sn_ok(cx))
        run_rule(cx, node);
    for (int64_t i = 0; i < node->port_count; i++)
        SN_HOLD(node->ports[i].grad, NULL);
}

/* The user may change a leaf's gradient in place, so it must share memory with nothing. If it
 * cannot be copied, it is dropped. */
static void finish_leaf(sn_ctx *cx, sn_node *leaf)
{
    sn_port *port = &leaf->ports[0];
    sn_own_sum(cx, (sn_edge){.node = leaf}, &port->grad);
    if (port->grad && !sn_is_exclusive(port->grad))
        SN_HOLD(port->grad, NULL);
}

/* Runs the nodes that are newer than `mark`. Under an error it only lets them go. */
static void run_newer_than(sn_ctx *cx, sn_pass *pass, uint64_t mark)
{
    while (pass->queued > 0 && pass->queue[0]->order > mark) {
        sn_node *node = dequeue(pass);
        if (sn_is_leaf_node(node))
            finish_leaf(cx, node);
        else
            run_op_node(cx, node);
        node->pass = NULL;
        sn_release(node);
    }
}

void sn_backward_nested(sn_ctx *cx, sn_node *node, uint64_t mark, sn_tensor *output,
                        sn_tensor *grad)
{
    sn_pass *pass = node->pass;
    sn_pass_add(cx, pass, sn_edge_of(output), grad);
    sn_release(grad);

    bool retain_graph = pass->retain_graph;
    pass->retain_graph = false; /* the next pass will make these nodes anew */
    run_newer_than(cx, pass, mark);
    pass->retain_graph = retain_graph;
}

bool sn_node_is_retained(const sn_node *node)
{
    return node->pass->retain_graph;
}

/* A whole pass */

static bool check_output(sn_ctx *cx, const char *op, const sn_tensor *output, bool has_seed)
{
    if (!SN_FLOAT(cx, op, output))
        return false;
    if (cx->trace)
        sn_fail(cx, SN_ERR_STATE, "%s: not possible inside a recomputed function", op);
    else if (!sn_is_tracked(output))
        sn_fail(cx, SN_ERR_STATE,
                "%s: the output is not tracked: it depends on no leaf, or recording was off", op);
    else if (!has_seed && sn_tensor_count(output) != 1)
        sn_fail(cx, SN_ERR_SHAPE, "%s: the output is %s, not one element, so it needs a seed", op,
                SN_SHOW(output->shape));
    return sn_ok(cx);
}

void sn_pass_seed(sn_ctx *cx, const char *op, sn_pass *pass, sn_tensor *output, sn_tensor *seed)
{
    if (!check_output(cx, op, output, seed != NULL))
        return;
    sn_scope scope = sn_scope_open(cx);
    if (!seed)
        seed = sn_full(cx, output->shape, 1);
    if (SN_SHAPED(cx, op, seed, SN_F32, output->shape))
        sn_pass_add(cx, pass, sn_edge_of(output), seed);
    sn_scope_close(cx, scope);
}

void sn_pass_finish(sn_ctx *cx, sn_pass *pass)
{
    run_newer_than(cx, pass, 0);
    sn_release(pass->queue);
}

sn_status sn_backward_sized(sn_ctx *cx, sn_tensor *output, const sn_backward_opts *opts,
                            size_t size)
{
    sn_backward_opts o;
    if (!SN_READ_OPTS(cx, "backward", o, opts, size))
        return sn_error(cx);
    sn_pass pass = {.number = sn_tick(cx), .to_leaves = true, .retain_graph = o.retain_graph};
    sn_pass_seed(cx, "backward", &pass, output, o.seed);
    sn_pass_finish(cx, &pass);
    return sn_error(cx);
}
