/* Reverse-mode differentiation. Ops run at once and, when an input is tracked, record a node. A
 * tensor is tracked if it is a leaf, marked by sn_require_grad(), or was computed from one.
 * Gradients are not tracked themselves, so there are no second derivatives. */
#ifndef SENNIT_AUTOGRAD_H
#define SENNIT_AUTOGRAD_H

#include <sennit/tensor.h>

SN_BEGIN_DECLS

/* Makes an f32 tensor a leaf, or untracks a leaf and drops its gradient. Returns t. */
SN_API sn_tensor *sn_require_grad(sn_ctx *cx, sn_tensor *t, bool on);
SN_API bool sn_is_tracked(const sn_tensor *t);

/* An untracked view of the same values. */
SN_API sn_tensor *sn_detach(sn_ctx *cx, sn_tensor *t);

/* While recording is off (no-grad mode) no result is tracked. Returns the previous setting. */
SN_API bool sn_set_recording(sn_ctx *cx, bool on);

/* A leaf's gradient, or NULL if it has none. It is borrowed until the next backward pass or
 * sn_clear_grad(), and may be changed in place. */
SN_API sn_tensor *sn_tensor_grad(const sn_tensor *leaf);
SN_API void sn_clear_grad(sn_tensor *leaf);

typedef struct sn_backward_opts {
    sn_tensor *seed;   /* the gradient of the output; default: 1, for an output of one element */
    bool retain_graph; /* keep what the nodes saved, for another pass */
} sn_backward_opts;

/* Adds the gradient of `output` to that of every leaf that it depends on. After a failure, some
 * leaves may have had their share. */
SN_API sn_status sn_backward_sized(sn_ctx *cx, sn_tensor *output, const sn_backward_opts *opts,
                                   size_t size);
static inline sn_status sn_backward(sn_ctx *cx, sn_tensor *output, const sn_backward_opts *opts)
{
    return sn_backward_sized(cx, output, opts, sizeof *opts);
}

typedef struct sn_grad_opts {
    sn_tensor *const *seeds; /* one for each output, as in sn_backward_opts */
    bool retain_graph;
    bool allow_unused; /* an input that no output depends on gets NULL, and is no error */
} sn_grad_opts;

/* Sets grads[i] to the gradient of the outputs' sum with respect to input i, which need not be a
 * leaf. Does only the work that leads to the inputs, and changes no leaf's gradient. */
SN_API sn_status sn_grad_sized(sn_ctx *cx, sn_tensors outputs, sn_tensors inputs, sn_tensor **grads,
                               const sn_grad_opts *opts, size_t size);
static inline sn_status sn_grad(sn_ctx *cx, sn_tensors outputs, sn_tensors inputs,
                                sn_tensor **grads, const sn_grad_opts *opts)
{
    return sn_grad_sized(cx, outputs, inputs, grads, opts, sizeof *opts);
}

/* Functions of tensors */

typedef sn_tensor *sn_function(sn_ctx *cx, void *state, sn_tensor *const *inputs);

/* Returns function(inputs) but keeps none of its intermediate values: the backward pass calls it
 * again, with the same random numbers, and gets the same bits as if they had been kept. Inputs may
 * be NULL. The function may also use tracked tensors that it reaches through `state`, but may not
 * run a backward pass. `state` must outlive the graph. */
SN_API sn_tensor *sn_recompute(sn_ctx *cx, sn_function *function, void *state, sn_tensors inputs);

typedef struct sn_gradcheck_opts {
    double step;      /* default 0.01; keep inputs more than two steps away from any kink */
    double tolerance; /* relative to the largest slope of the input; default 0.002 */
} sn_gradcheck_opts;

/* Compares the gradient of each tracked input with signed central differences, and fails with
 * SN_ERR_NUMERIC, naming the element, where they differ. Calls the function four times for each
 * element, on copies of the inputs and always with the same random numbers. */
SN_API sn_status sn_gradcheck_sized(sn_ctx *cx, sn_function *function, void *state,
                                    sn_tensors inputs, const sn_gradcheck_opts *opts, size_t size);
static inline sn_status sn_gradcheck(sn_ctx *cx, sn_function *function, void *state,
                                     sn_tensors inputs, const sn_gradcheck_opts *opts)
{
    return sn_gradcheck_sized(cx, function, state, inputs, opts, sizeof *opts);
}

/* Defining an op: compute the result in any way, then pass it through sn_record(). */

typedef struct sn_node sn_node;

typedef struct sn_op {
    const char *name; /* must outlive the graph */

    /* Calls sn_node_give() for the inputs that want a gradient. It runs in a scope of its own,
     * with recording off, and may run backward passes over graphs of its own. */
    void (*backward)(sn_ctx *cx, sn_node *node);
    size_t attrs_size; /* bytes to copy from `attrs` into each node */
} sn_op;

/* Replaces each of the `count` outputs with a view of it that comes from this op. Inputs and saved
 * tensors may be NULL. If recording is off or no input is tracked, it does nothing. */
SN_API sn_status sn_record_sized(sn_ctx *cx, const sn_op *op, size_t size, sn_tensor **outputs,
                                 int64_t count, sn_tensors inputs, sn_tensors saved,
                                 const void *attrs);
static inline sn_status sn_record_many(sn_ctx *cx, const sn_op *op, sn_tensor **outputs,
                                       int64_t count, sn_tensors inputs, sn_tensors saved,
                                       const void *attrs)
{
    return sn_record_sized(cx, op, sizeof *op, outputs, count, inputs, saved, attrs);
}

/* The same for one output, which it returns. */
static inline sn_tensor *sn_record(sn_ctx *cx, const sn_op *op, sn_tensor *output,
                                   sn_tensors inputs, sn_tensors saved, const void *attrs)
{
    return sn_record_many(cx, op, &output, 1, inputs, saved, attrs) == SN_OK ? output : NULL;
}

/* For use inside a backward rule. Tensors are borrowed, may have any strides, and must not be
 * changed. Of several outputs, one that nothing used has a NULL gradient. */
SN_API sn_tensor *sn_node_grad(const sn_node *node, int64_t output);
SN_API sn_tensor *sn_node_saved(const sn_node *node, int64_t index);
SN_API const void *sn_node_attrs(const sn_node *node);
SN_API bool sn_node_wants(const sn_node *node, int64_t input);
SN_API sn_dims sn_node_shape(const sn_node *node, int64_t input); /* of a wanted input */

/* Adds to the gradient of an input, if it is wanted. `grad` is shaped like the input, or like a
 * broadcast of it, which is summed back. */
SN_API sn_status sn_node_give(sn_ctx *cx, sn_node *node, int64_t input, sn_tensor *grad);

SN_END_DECLS
#endif
