/* A reversible stack (RevNet, Reformer): two streams, and branches that take turns to add a
 * function of one stream to the other.
 *
 *     a = b = x
 *     a += branch 0 (b),  b += branch 1 (a),  a += branch 2 (b),  ...
 *     y = (a + b) / 2
 *
 * Each step can be undone by a subtraction, so the backward pass can rebuild every activation from
 * the final streams. A stack may be cut into runs of branches, between which the streams can be
 * read or moved. Each run then keeps its own final streams. */
#ifndef SN_AUTOGRAD_REVERSIBLE_H
#define SN_AUTOGRAD_REVERSIBLE_H

#include <sennit/autograd.h>

/* Returns branch n of x, which must have the shape of x. */
typedef sn_tensor *sn_branch_fn(sn_ctx *cx, void *object, int64_t n, sn_tensor *x);

/* A run of branches. */
typedef struct sn_reversible {
    int64_t branch_count; /* even */
    bool rebuild;         /* keep only the final streams, and no graph of any branch */

    /* Untracked tensors that the branches read, such as masks. To change one in place before it is
     * needed for rebuilding is an error. Any may be NULL. */
    sn_tensors watched;

    void *object;         /* what the functions get; a graph that rebuilds keeps it alive */
    sn_branch_fn *run;    /* in the forward pass */
    sn_branch_fn *replay; /* in the backward pass, when rebuilding; must give the same bits */

    /* Called when branch n, or the sum with its result, has failed in the forward pass. */
    void (*locate_error)(sn_ctx *cx, void *object, int64_t n);
} sn_reversible;

typedef struct sn_streams sn_streams;

sn_streams *sn_streams_new(sn_ctx *cx, sn_tensor *x); /* a = b = x, which is f32 */

/* The streams and their gradients have the same bits with and without `rebuild`, and however the
 * branches are cut into runs. */
void sn_run_branches(sn_ctx *cx, const sn_reversible *stack, sn_streams *streams);

void sn_shift_streams(sn_ctx *cx, sn_streams *streams, sn_tensor *delta); /* adds it to both */

sn_tensor *sn_streams_mean(sn_ctx *cx, const sn_streams *streams); /* (a + b) / 2 */

#endif
