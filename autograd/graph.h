/* The graph, and what the library's own ops may do with it beyond the public calls. */
#ifndef SN_AUTOGRAD_GRAPH_H
#define SN_AUTOGRAD_GRAPH_H

#include "tensor/compute.h"

/* Where an input came from. `node` is NULL if the input was not tracked. */
typedef struct sn_edge {
    sn_node *node;
    int64_t port;
} sn_edge;

/* One output of a node. */
typedef struct sn_port {
    sn_dims shape;
    sn_tensor *grad;                 /* the sum so far; a leaf keeps it between passes */
    struct sn_grad_request *request; /* set while sn_grad() is asked for this gradient */
} sn_port;

typedef struct sn_saved {
    sn_tensor *tensor;
    uint64_t version; /* of its storage */
} sn_saved;

/* A node's part in the search for paths to the inputs of sn_grad(). */
typedef struct sn_search {
    uint64_t pass_number; /* of the pass for which `leads_to_request` holds */
    bool leads_to_request;
    sn_node *parent; /* the node from which the search came here */
    int64_t next_edge;
} sn_search;

/* One call of an op. A leaf is a node with no backward rule, no inputs and one port. */
struct sn_node {
    sn_op op;
    uint64_t order; /* of creation, so a node comes after all its inputs */
    int64_t edge_count;
    int64_t port_count;
    int64_t saved_count;
    sn_edge *edges;  /* [edge_count], one for each input */
    sn_port *ports;  /* [port_count], one for each output */
    sn_saved *saved; /* [saved_count] */
    void *attrs;     /* op.attrs_size bytes */
    void *holding;   /* an object that the backward rule needs alive */
    bool spent;      /* what it saved has been freed */
    bool boundary;   /* a leaf made by a backward rule, whose gradient that rule always wants */

    struct sn_pass *pass; /* the one that has queued it, or is running it */
    sn_search search;
};

sn_edge sn_edge_of(const sn_tensor *t);
void sn_free_saved(sn_node *node);

/* The output that an edge comes from. The edge must have a node. */
static inline sn_port *sn_port_of(sn_edge edge)
{
    return &edge.node->ports[edge.port];
}

static inline bool sn_is_leaf_node(const sn_node *node)
{
    return !node->op.backward;
}

/* The number of a new node or pass, which is above all earlier ones. */
static inline uint64_t sn_tick(sn_ctx *cx)
{
    cx->clock++;
    return cx->clock;
}

/* Will an op that takes t now have to give it a gradient? If not, it can save less. */
static inline bool sn_needs_grad(const sn_ctx *cx, const sn_tensor *t)
{
    return t && t->node && cx->recording && !cx->trace;
}

bool sn_any_needs_grad(const sn_ctx *cx, sn_tensors inputs);

/* A rule's own way to sn_node_give(), without a temporary: the contiguous gradient of an input,
 * which the rule must add to if `add` comes back true, and fill otherwise. NULL if not wanted. */
sn_tensor *sn_node_buffer(sn_ctx *cx, sn_node *node, int64_t input, bool *add);

/* The same, with zeros in it if it is new. */
sn_tensor *sn_node_sum(sn_ctx *cx, sn_node *node, int64_t input);

/* An output's gradient, which the node lets go of so that others can add to it in place. The caller
 * holds the reference. */
sn_tensor *sn_node_take_grad(sn_node *node, int64_t output);

/* Room for a gradient of t that an op finds early. It counts as a leaf's gradient, not as an
 * activation, if it is going to become one. */
sn_tensor *sn_early_gradient(sn_ctx *cx, const sn_tensor *t);

/* Running a function again in the backward pass.
 *
 * The first run is traced: nothing is recorded, but the tracked tensors that ops take are noted,
 * and become the inputs of one node. That node's rule replays the function with recording on, and
 * runs the new nodes as part of the outer pass. Their contributions so go straight into the outer
 * sums, in the order that a stored graph would give, which is why the bits are the same. */

typedef struct sn_trace {
    sn_tensor **tensors; /* [capacity], retained */
    int64_t count;
    int64_t capacity;
} sn_trace;

/* Starts a trace, in the current scope. NULL if no node would be recorded now, or a trace is
 * running already: the function can then simply be called. */
sn_trace *sn_trace_begin(sn_ctx *cx);
void sn_trace_note(sn_ctx *cx, sn_trace *trace, sn_tensor *t);

/* Returns what was noted, in order. The list lasts as long as the scope of sn_trace_begin(). */
sn_tensors sn_trace_end(sn_ctx *cx);

/* Calls the function as it was called under `mode`, with recording on. */
sn_tensor *sn_replay(sn_ctx *cx, sn_mode mode, sn_function *function, void *state,
                     sn_tensor *const *inputs);

/* From the rule of `node`: runs the nodes made since cx->clock was `mark`, from `output` back.
 * Takes over the caller's reference to `grad`. */
void sn_backward_nested(sn_ctx *cx, sn_node *node, uint64_t mark, sn_tensor *output,
                        sn_tensor *grad);

/* Does the pass that is running this node keep the graph for another? */
bool sn_node_is_retained(const sn_node *node);

/* sn_recompute() with a state that is an object, which the graph keeps alive. */
sn_tensor *sn_recompute_object(sn_ctx *cx, sn_function *function, void *object, sn_tensors inputs);

#endif
