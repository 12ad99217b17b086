/* The inside of one backward pass. backward.c decides when nodes run, grad.c which of them
 * sn_grad() needs, and sums.c adds up what they give. */
#ifndef SN_AUTOGRAD_PASS_H
#define SN_AUTOGRAD_PASS_H

#include "autograd/graph.h"

typedef struct sn_pass {
    uint64_t number; /* from the context's clock */
    bool to_leaves;  /* sn_backward(), and not sn_grad() */
    bool retain_graph;

    sn_node **queue; /* [capacity], from the pool: a heap of retained nodes, the newest on top */
    int64_t queued;
    int64_t capacity;
} sn_pass;

/* One input of sn_grad(). Its gradient is summed here, and not in the port. */
typedef struct sn_grad_request {
    sn_pass *pass;
    struct sn_grad_request *previous; /* the port's request before this one */
    sn_tensor *grad;
} sn_grad_request;

/* What this pass, and not one around it, asks of an edge that has a node. May be NULL. */
static inline sn_grad_request *sn_request_on(const sn_pass *pass, sn_edge edge)
{
    sn_grad_request *request = sn_port_of(edge)->request;
    return request && request->pass == pass ? request : NULL;
}

/* backward.c */

/* Raises an error if the node is another context's. */
bool sn_check_node_owner(sn_ctx *cx, const sn_node *node);

bool sn_pass_wants(sn_pass *pass, sn_edge edge);

/* Where the gradient of a wanted edge is summed. */
sn_tensor **sn_pass_sum(const sn_pass *pass, sn_edge edge);

/* The same, after making sure that the edge's node will run if it has to. NULL on failure. */
sn_tensor **sn_pass_reach(sn_ctx *cx, sn_pass *pass, sn_edge edge);

/* Checks an output in the name of `op`, and gives it `seed`, or 1, as its gradient. */
void sn_pass_seed(sn_ctx *cx, const char *op, sn_pass *pass, sn_tensor *output, sn_tensor *seed);

/* Runs all that the seeds reach, and frees the queue. It must be called under an error too. */
void sn_pass_finish(sn_ctx *cx, sn_pass *pass);

/* grad.c */

/* Does a gradient flow from this node to an input of sn_grad()? */
bool sn_leads_to_request(const sn_pass *pass, sn_node *node);

/* sums.c */

/* Adds a gradient of the right shape, if the edge wants one. */
void sn_pass_add(sn_ctx *cx, sn_pass *pass, sn_edge edge, sn_tensor *grad);

/* Makes a sum contiguous and unshared, by copying it if it is not. */
void sn_own_sum(sn_ctx *cx, sn_edge edge, sn_tensor **sum);

#endif
