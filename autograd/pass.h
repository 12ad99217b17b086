/* One backward pass. backward.c decides which nodes run, and when; sums.c adds up what they give.
 */
#ifndef SN_AUTOGRAD_PASS_H
#define SN_AUTOGRAD_PASS_H

#include "autograd/graph.h"

/* One input of sn_grad(). Its gradient is summed here, and not in the port. */
typedef struct sn_wanted {
    struct sn_pass *pass;
    struct sn_wanted *hidden; /* the port's request before this one */
    sn_tensor *grad;
} sn_wanted;

typedef struct sn_pass {
    uint64_t number;
    bool to_leaves; /* sn_backward(), and not sn_grad() */
    bool retain_graph;
    sn_node **queue; /* a heap, with the newest node on top */
    int64_t queued, capacity;
} sn_pass;

bool sn_pass_wants(sn_pass *pass, sn_edge edge);

/* Where the gradient of a wanted edge is summed. */
sn_tensor **sn_pass_sum(const sn_pass *pass, sn_edge edge);

/* The same, after making sure that the edge's node will run if it has to. NULL on failure. */
sn_tensor **sn_pass_reach(sn_ctx *cx, sn_pass *pass, sn_edge edge);

/* Adds a gradient of the right shape, if the edge wants one. */
void sn_pass_add(sn_ctx *cx, sn_pass *pass, sn_edge edge, sn_tensor *grad);

/* Makes a sum contiguous and unshared, by copying it if it is not. */
void sn_own_sum(sn_ctx *cx, sn_edge edge, sn_tensor **sum);

#endif
