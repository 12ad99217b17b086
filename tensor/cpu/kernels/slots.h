/* The slots of the causal Linformer: the state into which it folds each chunk of keys and values
 * that has left the window. Here are the states, and folding by position. */
#ifndef SN_KERNELS_SLOTS_H
#define SN_KERNELS_SLOTS_H

#include "tensor/cpu/kernels/attention.h"
#include "tensor/cpu/kernels/gemm.h"

/* A state starts with the slots' keys and then their values, each [slots, width]. */
enum {
    KEY_SIDE,
    VALUE_SIDE,
    SIDES
};

/* A head is one key head of one sample. Its state n has the first n chunks folded in. */
typedef struct linformer_job {
    const sn_attention_args *args;
    int64_t chunks;
    int64_t state_size;
    float *states; /* [heads, args->folded + 1, state_size] */
} linformer_job;

static float *state_of(const linformer_job *plan, int64_t head, int64_t n)
{
    return plan->states + (head * (plan->args->folded + 1) + n) * plan->state_size;
}

/* [slots, width] */
static sn_matrix slots_in(const sn_attention_args *args, float *state, int side)
{
    float *first = state + side * args->slots * args->width;
    return (sn_matrix){.data = first, .row = args->width, .column = 1};
}

/* One chunk's rows of the keys, the values or the like: [window, ...]. */
static sn_matrix chunk_rows(const sn_attention_args *args, sn_heads x, int64_t head, int64_t chunk)
{
    return head_matrix(x, head / args->key_heads, head % args->key_heads, chunk * args->window);
}

/* One chunk's columns of E, F or their gradients: [slots, window]. */
static sn_matrix chunk_columns(const sn_attention_args *args, float *projection, int64_t chunk)
{
    float *first = projection + args->first_key + chunk * args->window;
    return (sn_matrix){.data = first, .row = args->span, .column = 1};
}

/* state += (E k, F v) of a chunk */
static void fold_by_position(const sn_attention_args *args, int64_t head, int64_t chunk,
                             float *state, float *scratch)
{
    for (int side = 0; side < SIDES; side++) {
        sn_matrix projection = chunk_columns(args, side == KEY_SIDE ? args->e : args->f, chunk);
        sn_matrix x = chunk_rows(args, side == KEY_SIDE ? args->k : args->v, head, chunk);
        add_product(args->slots, args->width, args->window, projection, x,
                    slots_in(args, state, side), scratch);
    }
}

/* `dstate` is the gradient of the state after the chunk, and also of the one before it. It replaces
 * the state after the chunk, which is not needed again, for projection_gradient(). */
static void unfold_by_position(const linformer_job *plan, int64_t head, int64_t chunk,
                               float *dstate, float *scratch)
{
    const sn_attention_args *args = plan->args;
    memcpy(state_of(plan, head, chunk + 1), dstate, (size_t)plan->state_size * sizeof *dstate);
    for (int side = 0; side < SIDES; side++) {
        sn_matrix projection = chunk_columns(args, side == KEY_SIDE ? args->e : args->f, chunk);
        sn_matrix dx = chunk_rows(args, side == KEY_SIDE ? args->dk : args->dv, head, chunk);
        add_product(args->window, args->width, args->slots, sn_transposed(projection),
                    slots_in(args, dstate, side), dx, scratch);
    }
}

/* A task is one side of one chunk, and sums over the heads in their order. */
static void projection_gradient(const void *job, int64_t task, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *plan = job;
    const sn_attention_args *args = plan->args;
    int64_t chunk = task % args->folded;
    int side = task < args->folded ? KEY_SIDE : VALUE_SIDE;
    float *gradient = side == KEY_SIDE ? args->de : args->df;
    if (!gradient)
        return;
    for (int64_t head = 0; head < args->batch * args->key_heads; head++) {
        sn_matrix dslots = slots_in(args, state_of(plan, head, chunk + 1), side);
        sn_matrix x = chunk_rows(args, side == KEY_SIDE ? args->k : args->v, head, chunk);
        add_product(args->slots, args->window, args->width, dslots, sn_transposed(x),
                    chunk_columns(args, gradient, chunk), scratch);
    }
}

#endif
