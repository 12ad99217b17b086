/* sn_grad(): a backward pass for chosen inputs, which runs only the nodes that lead to them. */
#include "autograd/pass.h"

/* The search. Each node is searched once in a pass, and keeps its answer. */

static bool has_answer(const sn_pass *pass, const sn_node *node)
{
    return sn_is_leaf_node(node) || node->search.pass_number == pass->number;
}

static bool answer_of(const sn_node *node)
{
    return sn_is_leaf_node(node) ? node->boundary : node->search.leads_to_request;
}

/* These return the node at which the search goes on. */

static sn_node *descend(sn_node *parent, sn_node *node)
{
    node->search.parent = parent;
    node->search.next_edge = 0;
    return node;
}

static sn_node *ascend(const sn_pass *pass, sn_node *node, bool leads_to_request)
{
    node->search.pass_number = pass->number;
    node->search.leads_to_request = leads_to_request;
    return node->search.parent;
}

/* Looks at the node's next edge. After a descent it comes back to that edge, and finds an answer.
 */
static sn_node *search_step(const sn_pass *pass, sn_node *node)
{
    if (node->search.next_edge == node->edge_count)
        return ascend(pass, node, false);

    sn_edge edge = node->edges[node->search.next_edge];
    if (edge.node) {
        if (sn_request_on(pass, edge))
            return ascend(pass, node, true);
        if (!has_answer(pass, edge.node))
            return descend(node, edge.node);
        if (answer_of(edge.node))
            return ascend(pass, node, true);
    }
    node->search.next_edge++;
    return node;
}

/* Depth first, with the stack threaded through the nodes, so a graph may have any depth. */
bool sn_leads_to_request(const sn_pass *pass, sn_node *node)
{
    if (!has_answer(pass, node)) {
        sn_node *current = descend(NULL, node);
        while (current)
            current = search_step(pass, current);
    }
    return answer_of(node);
}

/* Requests. requests, grads: [inputs.count] */

static void post_requests(sn_pass *pass, sn_tensors inputs, sn_grad_request *requests)
{
    for (int64_t i = 0; i < inputs.count; i++) {
        sn_port *port = sn_port_of(sn_edge_of(inputs.at[i]));
        requests[i] = (sn_grad_request){.pass = pass, .previous = port->request};
        port->request = &requests[i];
    }
}

/* The latest first, since an input may be listed twice. */
static void withdraw_requests(sn_tensors inputs, sn_grad_request *requests)
{
    for (int64_t i = inputs.count - 1; i >= 0; i--) {
        sn_port *port = sn_port_of(sn_edge_of(inputs.at[i]));
        port->request = requests[i].previous;
        sn_release(requests[i].grad);
    }
}

/* Hands the results to the current scope. */
static void collect_grads(sn_ctx *cx, sn_tensors inputs, sn_tensor **grads, bool allow_unused)
{
    for (int64_t i = 0; i < inputs.count; i++) {
        sn_grad_request *request = sn_port_of(sn_edge_of(inputs.at[i]))->request;
        sn_own_sum(cx, (sn_edge){0}, &request->grad);
        grads[i] = sn_scope_adopt(cx, sn_retain(request->grad));
        if (!request->grad && !allow_unused)
            sn_fail(cx, SN_ERR_STATE,
                    "grad: no output depends on input %" PRId64
                    "; set allow_unused if that is expected",
                    i);
    }
}

sn_status sn_grad_sized(sn_ctx *cx, sn_tensors outputs, sn_tensors inputs, sn_tensor **grads,
                        const sn_grad_opts *opts, size_t size)
{
    for (int64_t i = 0; grads && i < inputs.count; i++) {
        grads[i] = NULL;
        if (SN_CHECK(cx, sn_is_tracked(inputs.at[i]), SN_ERR_STATE,
                     "grad: input %" PRId64 " is not tracked", i))
            sn_check_node_owner(cx, inputs.at[i]->node);
    }
    sn_grad_opts o;
    if (!SN_READ_OPTS(cx, "grad", o, opts, size) || !SN_GIVEN(cx, "grad", grads))
        return sn_error(cx);
    sn_grad_request *requests = sn_object_new(cx, (size_t)inputs.count * sizeof *requests, NULL);
    if (!requests)
        return sn_error(cx);

    sn_pass pass = {.number = sn_tick(cx), .retain_graph = o.retain_graph};
    post_requests(&pass, inputs, requests);
    for (int64_t i = 0; i < outputs.count; i++) {
        sn_tensor *seed = o.seeds ? o.seeds[i] : NULL;
        sn_pass_seed(cx, "grad", &pass, outputs.at[i], seed);
    }
    sn_pass_finish(cx, &pass);
    collect_grads(cx, inputs, grads, o.allow_unused);
    withdraw_requests(inputs, requests);
    sn_release(requests);
    return sn_error(cx);
}
