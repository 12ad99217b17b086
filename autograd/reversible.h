/* A reversible stack (RevNet, Reformer): two streams, and branches that take turns to add a
 * function of one stream to the other.
 *
 *     a = b = x
 *     a += branch 0 (b),  b += branch 1 (a),  a += branch 2 (b),  ...
 *     y = (a + b) / 2
 *
 * Each step can be undone by a subtraction, so the backward pass can rebuild every activation from
 * the final streams. */
#ifndef SN_AUTOGRAD_REVERSIBLE_H
#define SN_AUTOGRAD_REVERSIBLE_H

#include <sennit/autograd.h>

/* Returns branch n of x, which must have the shape of x. */
typedef sn_tensor *sn_branch_fn(sn_ctx *cx, void *object, int64_t n, sn_tensor *x);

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

/* Returns y for an f32 x. It and its gradients have the same bits with and without `rebuild`. */
sn_tensor *sn_run_reversible(sn_ctx *cx, const sn_reversible *stack, sn_tensor *x);

#endif
