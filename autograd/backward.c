/* The backward pass. Nodes that have received a gradient wait in a heap and run newest first, by
 * when every use of their outputs has been heard from. Nothing here recurses over the graph. */
#include "autograd/pass.h"
#include "base/profile.h"

#include "base/strings.h"

static sn_wanted *request_on(const sn_pass *pass, sn_edge edge)
{
    sn_wanted *request = edge.node->ports[edge.port].request;
    return request && request->pass == pass ? request : NULL;
}

static bool is_searched(const sn_pass *pass, const sn_node *node)
{
    return !node->op.backward || node->searched_by == pass->number;
}

static bool leads_to_request(const sn_node *searched)
{
    return searched->op.backward ? searched->leads_to_request : searched->boundary;
}

/* A depth-first search whose stack is threaded through the nodes. */
static void search(sn_pass *pass, sn_node *node)
{
    node->search_parent = NULL;
    node->search_edge = 0;
    while (node) {
        bool done = node->search_edge == node->edge_count;
        sn_edge edge = done ? (sn_edge){0} : node->edges[node->search_edge];
        bool found = edge.node && (request_on(pass, edge) ||
                                   (is_searched(pass, edge.node) && leads_to_request(edge.node)));
        if (done || found) {
            node->searched_by = pass->number;
            node->leads_to_request = found;
            node = node->search_parent;
        } else if (edge.node && !is_searched(pass, edge.node)) {
            edge.node->search_parent = node;
            edge.node->search_edge = 0;
            node = edge.node;
        } else {
            node->search_edge++;
        }
    }
}

static bool must_run(sn_pass *pass, sn_node *node)
{
    if (pass->to_leaves)
        return true;
    if (!is_searched(pass, node))
        search(pass, node);
    return leads_to_request(node);
}

bool sn_pass_wants(sn_pass *pass, sn_edge edge)
{
    return edge.node && (request_on(pass, edge) || must_run(pass, edge.node));
}

static void enqueue(sn_pass *pass, sn_node *node)
{
    int64_t i = pass->queued++;
    for (; i > 0 && pass->queue[(i - 1) / 2]->order < node->order; i = (i - 1) / 2)
        pass->queue[i] = pass->queue[(i - 1) / 2];
    pass->queue[i] = sn_retain(node);
    node->pass = pass;
}

static sn_node *dequeue(sn_pass *pass)
{
    sn_node **queue = pass->queue, *top = queue[0], *last = queue[--pass->queued];
    int64_t i = 0;
    for (int64_t child; (child = 2 * i + 1) < pass->queued; i = child) {
        child += child + 1 < pass->queued && queue[child + 1]->order > queue[child]->order;
        if (queue[child]->order <= last->order)
            break;
        queue[i] = queue[child];
    }
    queue[i] = last;
    return top;
}

sn_tensor **sn_pass_sum(const sn_pass *pass, sn_edge edge)
{
    sn_wanted *request = request_on(pass, edge);
    return request ? &request->grad : &edge.node->ports[edge.port].grad;
}

static bool check_owner(sn_ctx *cx, const sn_node *node)
{
    return SN_CHECK(cx, sn_block_of(node)->owner == cx, SN_ERR_STATE,
                    "a tensor of another context can be read, but can have no gradient here");
}

sn_tensor **sn_pass_reach(sn_ctx *cx, sn_pass *pass, sn_edge edge)
{
    sn_node *node = edge.node;
    if (check_owner(cx, node) && node->pass != pass && must_run(pass, node)) {
        if (node->pass && node->op.backward)
            sn_fail(cx, SN_ERR_STATE,
                    "an inner backward pass reached %s, which the outer one is yet to run; detach "
                    "its inputs",
                    node->op.name);
        else if (!node->pass &&
                 sn_reserve(cx, &pass->queue, &pass->capacity, pass->queued + 1, sizeof(sn_node *)))
            enqueue(pass, node);
    }
    return sn_ok(cx) ? sn_pass_sum(pass, edge) : NULL;
}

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

static void run_rule(sn_ctx *cx, sn_node *node)
{
    sn_scope scope = sn_scope_open(cx);
    bool recording = sn_set_recording(cx, false);
    bool nested = sn_profile_rule(cx, true);
    if (check_saved(cx, node))
        node->op.backward(cx, node);
    sn_profile_rule(cx, nested);
    sn_profile_claim(cx, node->op.name, " backward");
    sn_set_recording(cx, recording);
    sn_scope_close(cx, scope);
    if (!node->pass->retain_graph)
        sn_free_saved(node);
    if (!sn_ok(cx)) {
        char where[128];
        sn_print(where, sizeof where, "backward of %s", node->op.name);
        sn_error_within(cx, where);
    }
}

/* Runs the nodes that are newer than `mark`. Under an error it only lets them go. */
static void run(sn_ctx *cx, sn_pass *pass, uint64_t mark)
{
    while (pass->queued > 0 && pass->queue[0]->order > mark) {
        sn_node *node = dequeue(pass);
        if (node->op.backward) {
            if (sn_ok(cx))
                run_rule(cx, node);
            for (int64_t i = 0; i < node->port_count; i++)
                SN_HOLD(node->ports[i].grad, NULL);
        } else {
            sn_own_sum(cx, (sn_edge){node, 0}, &node->ports[0].grad);
            if (node->ports[0].grad && !sn_is_exclusive(node->ports[0].grad))
                SN_HOLD(node->ports[0].grad, NULL); /* the copy failed */
        }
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
    run(cx, pass, mark);
    pass->retain_graph = retain_graph;
}

bool sn_node_is_retained(const sn_node *node)
{
    return node->pass->retain_graph;
}

static void add_seed(sn_ctx *cx, const char *op, sn_pass *pass, sn_tensor *output, sn_tensor *seed)
{
    if (!SN_FLOAT(cx, op, output) ||
        !SN_CHECK(cx, !cx->trace, SN_ERR_STATE, "%s: not possible inside a recomputed function",
                  op) ||
        !SN_CHECK(cx, output->node, SN_ERR_STATE,
                  "%s: the output is not tracked: it depends on no leaf, or recording was off",
                  op) ||
        !SN_CHECK(cx, seed || sn_tensor_count(output) == 1, SN_ERR_SHAPE,
                  "%s: the output is %s, not one element, so it needs a seed", op,
                  SN_SHOW(output->shape)))
        return;
    sn_scope scope = sn_scope_open(cx);
    seed = seed ? seed : sn_full(cx, output->shape, 1);
    if (SN_SHAPED(cx, op, seed, SN_F32, output->shape))
        sn_pass_add(cx, pass, sn_edge_of(output), seed);
    sn_scope_close(cx, scope);
}

sn_status sn_backward_sized(sn_ctx *cx, sn_tensor *output, const sn_backward_opts *opts,
                            size_t size)
{
    sn_backward_opts o;
    if (!SN_READ_OPTS(cx, "backward", o, opts, size))
        return sn_error(cx);
    sn_pass pass = {.number = ++cx->clock, .to_leaves = true, .retain_graph = o.retain_graph};
    add_seed(cx, "backward", &pass, output, o.seed);
    run(cx, &pass, 0);
    sn_release(pass.queue);
    return sn_error(cx);
}

static sn_port *port_of(const sn_tensor *t)
{
    sn_edge edge = sn_edge_of(t);
    return &edge.node->ports[edge.port];
}

/* Hands the results to the current scope, and withdraws the requests, the latest first. */
static void collect(sn_ctx *cx, sn_tensors inputs, sn_wanted *requests, sn_tensor **grads,
                    bool allow_unused)
{
    for (int64_t i = 0; i < inputs.count; i++) {
        sn_tensor **sum = &port_of(inputs.at[i])->request->grad;
        sn_own_sum(cx, (sn_edge){0}, sum);
        grads[i] = sn_scope_adopt(cx, sn_retain(*sum));
        if (!*sum && !allow_unused)
            sn_fail(cx, SN_ERR_STATE,
                    "grad: no output depends on input %" PRId64
                    "; set allow_unused if that is expected",
                    i);
    }
    for (int64_t i = inputs.count - 1; i >= 0; i--) {
        port_of(inputs.at[i])->request = requests[i].hidden;
        sn_release(requests[i].grad);
    }
}

sn_status sn_grad_sized(sn_ctx *cx, sn_tensors outputs, sn_tensors inputs, sn_tensor **grads,
                        const sn_grad_opts *opts, size_t size)
{
    sn_grad_opts o;
    for (int64_t i = 0; grads && i < inputs.count; i++) {
        grads[i] = NULL;
        if (SN_CHECK(cx, sn_is_tracked(inputs.at[i]), SN_ERR_STATE,
                     "grad: input %" PRId64 " is not tracked", i))
            check_owner(cx, inputs.at[i]->node);
    }
    if (!SN_READ_OPTS(cx, "grad", o, opts, size) || !SN_GIVEN(cx, "grad", grads))
        return sn_error(cx);
    sn_wanted *requests = sn_object_new(cx, (size_t)inputs.count * sizeof *requests, NULL);
    if (!requests)
        return sn_error(cx);

    sn_pass pass = {.number = ++cx->clock, .retain_graph = o.retain_graph};
    for (int64_t i = 0; i < inputs.count; i++) {
        requests[i] = (sn_wanted){.pass = &pass, .hidden = port_of(inputs.at[i])->request};
        port_of(inputs.at[i])->request = &requests[i];
    }
    for (int64_t i = 0; i < outputs.count; i++)
        add_seed(cx, "grad", &pass, outputs.at[i], o.seeds ? o.seeds[i] : NULL);
    run(cx, &pass, 0);
    collect(cx, inputs, requests, grads, o.allow_unused);
    sn_release(requests);
    sn_release(pass.queue);
    return sn_error(cx);
}
