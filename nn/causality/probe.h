/* The inside of the causality probe. It looks for a leak in two ways: by the gradient of each
 * output (gradients.c), and by changing inputs and comparing the outputs that must not move
 * (changes.c). Then it finds the module in which the leak begins (locate.c).
 *
 * A token is one position of one row. Tokens are numbered row after row, so an input or an output
 * [rows, length, ...] is also [tokens, channels]. */
#ifndef SN_NN_CAUSALITY_PROBE_H
#define SN_NN_CAUSALITY_PROBE_H

#include <sennit/callbacks.h>

#include "autograd/hooks.h"
#include "nn/module.h"

#define SN_NO_TOKEN (-1)

typedef struct sn_probe {
    sn_module *module;
    uint64_t seed;
    double tolerance;
    int64_t length;
    int64_t window;     /* the size of the model's chunks, or 0 */
    sn_mode evaluation; /* of every run that is not in training mode */

    /* What the module gets. One of these is set. */
    int64_t width;      /* noise */
    int64_t vocab;      /* random ids */
    sn_tensor *example; /* packed [some rows, length, ...] */

    sn_dict *buffers; /* copies of the frozen parameters that may hold running statistics */
} sn_probe;

/* The tokens from `first` up to, but without, `end`. */
typedef struct sn_tokens {
    int64_t first, end;
} sn_tokens;

/* Two inputs that differ only where the output at one token should not look. */
typedef struct sn_leak {
    int64_t output, input; /* tokens; SN_NO_TOKEN if there is no leak */
    sn_tensor *base, *changed;
    sn_tokens watched; /* those that the two inputs share, and among which `output` lies */
    sn_mode mode;      /* in which it shows */
    double change; /* of that output, over the largest of its channel; 0 if only a gradient shows */
} sn_leak;

/* inputs.c */

/* Does the probe look at this position? Of a long input it takes a sample. */
bool sn_is_probed(const sn_probe *probe, int64_t position);

/* [rows, length, ...], packed. It draws from the context's random state, as the next two do. */
sn_tensor *sn_draw_input(sn_ctx *cx, const sn_probe *probe, int64_t rows);

/* Another of that shape, which differs from `base` nearly everywhere. */
sn_tensor *sn_draw_other_input(sn_ctx *cx, const sn_probe *probe, sn_tensor *base);

/* A copy of `base` that has those tokens from `other`. They are as many as `base` has in all. */
sn_tensor *sn_splice(sn_ctx *cx, sn_tensor *base, sn_tensor *other, sn_tokens taken,
                     int64_t all_tokens);

/* runs.c */

void sn_copy_buffers(sn_ctx *cx, sn_probe *probe);

/* Runs the module, and checks that the output has the input's rows and positions. Runs in one mode
 * draw the same random numbers. The random state and the buffers are left as they were. */
sn_tensor *sn_run_probed(sn_ctx *cx, const sn_probe *probe, sn_module *module, sn_tensor *x,
                         const sn_forward_opts *opts, sn_mode mode);

typedef struct sn_difference {
    int64_t token; /* the first that differs by more than rounding, or SN_NO_TOKEN */
    double size;   /* see sn_leak.change */
} sn_difference;

/* Compares some tokens of two tensors that have `all_tokens`. Tensor ranks get the same answer. */
sn_difference sn_compare_tokens(sn_ctx *cx, const sn_probe *probe, sn_tensor *a, sn_tensor *b,
                                sn_tokens watched, int64_t all_tokens);

/* gradients.c */

typedef struct sn_gradient_result {
    bool has_gradient; /* the output has one for the input, or for the embeddings of its ids */
    double *leaks;     /* [length] */
    double *influence; /* [length, length], or NULL */
    double max_leak;   /* NaN if any gradient is */
    int64_t probed;
    sn_leak leak; /* the first pair; it has no `changed` */
} sn_gradient_result;

sn_gradient_result sn_probe_gradients(sn_ctx *cx, const sn_probe *probe, sn_tensor *x, bool matrix);

/* Run alone on x [1, length, ...], has this part of the model a gradient for the leak's pair? */
bool sn_part_has_gradient(sn_ctx *cx, const sn_probe *probe, const sn_bound *part, sn_tensor *x,
                          const sn_leak *leak);

/* changes.c */

typedef struct sn_change_result {
    sn_leak leak;
    bool responds;     /* some change of the input moved some output */
    bool has_nan;      /* in an output, where nothing can be compared */
    bool unrepeatable; /* two runs on one input differed in some mode, which was then left out */
    bool probed_rows;
} sn_change_result;

sn_change_result sn_probe_changes(sn_ctx *cx, const sn_probe *probe);

/* locate.c */

/* The path of the innermost module in which the leak begins; "" for the probed one itself. */
const char *sn_locate_leak(sn_ctx *cx, const sn_probe *probe, const sn_leak *leak);

#endif
