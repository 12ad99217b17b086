/* Causal Linformer attention. The queries of chunk n see chunks n - 1 and n exactly, and from n = 2
 * on the slots of state n - 2: the sums of E k and F v over chunks 0 to n - 2. */
#ifndef SN_KERNELS_LINFORMER_H
#define SN_KERNELS_LINFORMER_H

#include "tensor/cpu/kernels/attention.h"
#include "tensor/cpu/kernels/gemm.h"

/* The two sides of a state: the slots of E k, and those of F v. */
enum {
    KEY_SIDE,
    VALUE_SIDE,
    SIDES
};

/* A head is one key head of one sample. */
typedef struct linformer_job {
    const sn_attention_args *args;
    int64_t chunks;
    int64_t folded;     /* the chunks that reach the slots */
    int64_t state_size; /* [SIDES, slots, width] */

    /* [heads, folded] states. Going backwards, each is replaced by its gradient once it is used. */
    float *states;
} linformer_job;

static float *state_of(const linformer_job *plan, int64_t head, int64_t chunk)
{
    return plan->states + (head * plan->folded + chunk) * plan->state_size;
}

/* [slots, width] */
static sn_matrix slots_in(const sn_attention_args *args, float *state, int side)
{
    float *first = state + side * args->slots * args->width;
    return (sn_matrix){.data = first, .row = args->width, .column = 1};
}

/* One chunk's columns of E, F or their gradients: [slots, window]. */
static sn_matrix chunk_columns(const sn_attention_args *args, float *projection, int64_t chunk)
{
    return (sn_matrix){.data = projection + chunk * args->window, .row = args->span, .column = 1};
}

/* One chunk's rows of the keys, the values or their gradients: [window, width]. */
static sn_matrix chunk_rows(const sn_attention_args *args, sn_heads x, int64_t head, int64_t chunk)
{
    return head_matrix(x, head / args->key_heads, head % args->key_heads, chunk * args->window);
}

/* state n = state n - 1 + (E k, F v) of chunk n */
static void build_states(const void *job, int64_t head, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *plan = job;
    const sn_attention_args *args = plan->args;
    for (int64_t n = 0; n < plan->folded; n++) {
        float *state = state_of(plan, head, n);
        if (n == 0)
            memset(state, 0, (size_t)plan->state_size * sizeof *state);
        else
            memcpy(state, state - plan->state_size, (size_t)plan->state_size * sizeof *state);
        for (int side = 0; side < SIDES; side++) {
            sn_matrix projection = chunk_columns(args, side == KEY_SIDE ? args->e : args->f, n);
            sn_matrix x = chunk_rows(args, side == KEY_SIDE ? args->k : args->v, head, n);
            add_product(args->slots, args->width, args->window, projection, x,
                        slots_in(args, state, side), scratch);
        }
    }
}

/* Runs all queries of chunk n that use this head. Going backwards, `gradient` is a state to which
 * the slots' gradients are added. */
static void run_chunk(const linformer_job *plan, int64_t head, int64_t n, float *gradient,
                      float *scratch)
{
    const sn_attention_args *args = plan->args;
    bool sees_slots = n >= 2;
    keys slots = {.count = args->slots, .id = -args->slots, .seen_from = SEEN_BY_ALL};
    if (sees_slots) {
        slots.k = slots_in(args, state_of(plan, head, n - 2), KEY_SIDE);
        slots.v = slots_in(args, state_of(plan, head, n - 2), VALUE_SIDE);
    }
    if (gradient) {
        slots.dk = slots_in(args, gradient, KEY_SIDE);
        slots.dv = slots_in(args, gradient, VALUE_SIDE);
    }
    int64_t group = args->heads / args->key_heads;
    int64_t first_key = sn_imax(n - 1, 0) * args->window;
    int64_t end = sn_imin((n + 1) * args->window, args->queries);
    for (int64_t h = head * group; h < (head + 1) * group; h++) {
        for (int64_t first = n * args->window; first < end; first += TILE) {
            int64_t count = sn_imin(TILE, end - first);
            query_tile tile =
                open_tile(args, h / args->heads, h % args->heads, first, count, scratch);
            keys lists[] = {keys_from(&tile, first_key), slots};
            run_tile(&tile, lists, sees_slots ? 2 : 1);
        }
    }
}

static void linformer_chunks(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const linformer_job *plan = job;
    for (int64_t item = begin; item < end; item++)
        run_chunk(plan, item / plan->chunks, item % plan->chunks, NULL, scratch);
}

static linformer_job start_linformer(sn_ctx *cx, const sn_attention_args *args)
{
    linformer_job plan = {.args = args,
                          .chunks = sn_ceil_div(args->queries, args->window),
                          .state_size = SIDES * args->slots * args->width};
    plan.folded = sn_imax(plan.chunks - 2, 0);
    int64_t heads = args->batch * args->key_heads;
    plan.states =
        sn_object_new(cx, (size_t)(heads * plan.folded * plan.state_size) * sizeof(float), NULL);
    sn_parallel(cx, build_states, &plan, heads, 1, GEMM_SCRATCH);
    return plan;
}

static void linformer(sn_ctx *cx, const sn_attention_args *args)
{
    linformer_job plan = start_linformer(cx, args);
    sn_parallel(cx, linformer_chunks, &plan, args->batch * args->key_heads * plan.chunks,
                sn_ceil_div(TILE, args->window), tile_scratch(args));
    sn_release(plan.states);
}

/* Last chunk first. A state is part of every later one, so its gradient is a running sum. */
static void linformer_backward_head(const void *job, int64_t head, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *plan = job;
    const sn_attention_args *args = plan->args;
    float *gradient = memset(scratch, 0, (size_t)plan->state_size * sizeof *scratch);
    scratch += sn_round_up(plan->state_size, LANES);
    clear_key_gradients(args, head);
    for (int64_t n = plan->chunks - 1; n >= 0; n--) {
        run_chunk(plan, head, n, gradient, scratch);
        if (n < 2)
            continue;
        memcpy(state_of(plan, head, n - 2), gradient, (size_t)plan->state_size * sizeof *gradient);
        for (int side = 0; side < SIDES; side++) {
            sn_matrix projection = chunk_columns(args, side == KEY_SIDE ? args->e : args->f, n - 2);
            sn_matrix dx = chunk_rows(args, side == KEY_SIDE ? args->dk : args->dv, head, n - 2);
            add_product(args->window, args->width, args->slots, sn_transposed(projection),
                        slots_in(args, gradient, side), dx, scratch);
        }
    }
}

/* A task is one side of one chunk, and sums over the heads in their order. */
static void projection_gradient(const void *job, int64_t task, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *plan = job;
    const sn_attention_args *args = plan->args;
    int64_t n = task % plan->folded;
    int side = task < plan->folded ? KEY_SIDE : VALUE_SIDE;
    float *gradient = side == KEY_SIDE ? args->de : args->df;
    if (!gradient)
        return;
    for (int64_t head = 0; head < args->batch * args->key_heads; head++) {
        sn_matrix dslots = slots_in(args, state_of(plan, head, n), side);
        sn_matrix x = chunk_rows(args, side == KEY_SIDE ? args->k : args->v, head, n);
        add_product(args->slots, args->window, args->width, dslots, sn_transposed(x),
                    chunk_columns(args, gradient, n), scratch);
    }
}

static void linformer_backward(sn_ctx *cx, const sn_attention_args *args)
{
    linformer_job plan = start_linformer(cx, args);
    sn_parallel(cx, linformer_backward_head, &plan, args->batch * args->key_heads, 1,
                sn_round_up(plan.state_size, LANES) + sn_imax(tile_scratch(args), GEMM_SCRATCH));
    sn_parallel(cx, projection_gradient, &plan, SIDES * plan.folded, 1, GEMM_SCRATCH);
    sn_release(plan.states);
}

#endif
