/* Causal Linformer attention. The queries of chunk n see chunks n - 1 and n exactly, and from n = 2
 * on the slots of state n - 2: the sums of E k and F v over chunks 0 to n - 2. */
#ifndef SN_KERNELS_LINFORMER_H
#define SN_KERNELS_LINFORMER_H

#include "tensor/cpu/kernels/attention.h"
#include "tensor/cpu/kernels/gemm.h"

/* A head is one key head of one sample. A side is the keys (0) or the values (1). */
typedef struct linformer_job {
    const sn_attention_args *args;
    int64_t chunks, folded; /* all, and those that reach the slots */
    int64_t state_size;     /* [2 sides, rank, width] */

    /* [heads, folded] states. Going backwards, each is replaced by its gradient once it is used. */
    float *states;
} linformer_job;

static float *state_of(const linformer_job *l, int64_t head, int64_t chunk)
{
    return l->states + (head * l->folded + chunk) * l->state_size;
}

static sn_matrix slots_in(const sn_attention_args *a, float *state, int side)
{
    return (sn_matrix){state + side * a->rank * a->width, a->width, 1};
}

/* One chunk's columns of E, F or their gradients: [rank, window]. */
static sn_matrix chunk_columns(const sn_attention_args *a, float *projection, int64_t chunk)
{
    return (sn_matrix){projection + chunk * a->window, a->span, 1};
}

/* One chunk's rows of the keys, the values or their gradients: [window, width]. */
static sn_matrix chunk_rows(const sn_attention_args *a, sn_heads x, int64_t head, int64_t chunk)
{
    return head_matrix(x, head / a->key_heads, head % a->key_heads, chunk * a->window);
}

static void build_states(const void *job, int64_t head, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *l = job;
    const sn_attention_args *a = l->args;
    for (int64_t n = 0; n < l->folded; n++) {
        float *state = state_of(l, head, n);
        if (n == 0)
            memset(state, 0, (size_t)l->state_size * sizeof *state);
        else
            memcpy(state, state - l->state_size, (size_t)l->state_size * sizeof *state);
        for (int side = 0; side < 2; side++)
            add_product(a->rank, a->width, a->window, chunk_columns(a, side ? a->f : a->e, n),
                        chunk_rows(a, side ? a->v : a->k, head, n), slots_in(a, state, side),
                        scratch);
    }
}

/* Runs all queries of chunk n that use this head. Going backwards, `gradient` is a state to which
 * the slots' gradients are added. */
static void run_chunk(const linformer_job *l, int64_t head, int64_t n, float *gradient,
                      float *scratch)
{
    const sn_attention_args *a = l->args;
    keys lists[2] = {[1] = {.count = a->rank, .id = -a->rank, .seen_from = SEEN_BY_ALL}};
    if (n >= 2) {
        lists[1].k = slots_in(a, state_of(l, head, n - 2), 0);
        lists[1].v = slots_in(a, state_of(l, head, n - 2), 1);
    }
    if (gradient) {
        lists[1].dk = slots_in(a, gradient, 0);
        lists[1].dv = slots_in(a, gradient, 1);
    }
    int64_t group = a->heads / a->key_heads, end = sn_imin((n + 1) * a->window, a->queries);
    for (int64_t h = head * group; h < (head + 1) * group; h++)
        for (int64_t first = n * a->window; first < end; first += TILE) {
            queries t = open_tile(a, h / a->heads, h % a->heads, first, sn_imin(TILE, end - first),
                                  scratch);
            lists[0] = keys_from(&t, sn_imax(n - 1, 0) * a->window);
            run_tile(&t, lists, n >= 2 ? 2 : 1);
        }
}

static void linformer_chunks(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const linformer_job *l = job;
    for (int64_t item = begin; item < end; item++)
        run_chunk(l, item / l->chunks, item % l->chunks, NULL, scratch);
}

static linformer_job start_linformer(sn_ctx *cx, const sn_attention_args *a)
{
    linformer_job l = {.args = a,
                       .chunks = sn_ceil_div(a->queries, a->window),
                       .state_size = 2 * a->rank * a->width};
    l.folded = sn_imax(l.chunks - 2, 0);
    int64_t heads = a->batch * a->key_heads;
    l.states = sn_object_new(cx, (size_t)(heads * l.folded * l.state_size) * sizeof(float), NULL);
    sn_parallel(cx, build_states, &l, heads, 1, GEMM_SCRATCH);
    return l;
}

static void linformer(sn_ctx *cx, const sn_attention_args *a)
{
    linformer_job l = start_linformer(cx, a);
    sn_parallel(cx, linformer_chunks, &l, a->batch * a->key_heads * l.chunks,
                sn_ceil_div(TILE, a->window), tile_scratch(a));
    sn_release(l.states);
}

/* Last chunk first. A state is part of every later one, so its gradient is a running sum. */
static void linformer_backward_head(const void *job, int64_t head, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *l = job;
    const sn_attention_args *a = l->args;
    float *gradient = memset(scratch, 0, (size_t)l->state_size * sizeof *scratch);
    scratch += sn_round_up(l->state_size, LANES);
    clear_key_gradients(a, head);
    for (int64_t n = l->chunks - 1; n >= 0; n--) {
        run_chunk(l, head, n, gradient, scratch);
        if (n < 2)
            continue;
        memcpy(state_of(l, head, n - 2), gradient, (size_t)l->state_size * sizeof *gradient);
        for (int side = 0; side < 2; side++)
            add_product(a->window, a->width, a->rank,
                        sn_transposed(chunk_columns(a, side ? a->f : a->e, n - 2)),
                        slots_in(a, gradient, side),
                        chunk_rows(a, side ? a->dv : a->dk, head, n - 2), scratch);
    }
}

/* A task is one side of one chunk, and sums over the heads in their order. */
static void projection_gradient(const void *job, int64_t task, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *l = job;
    const sn_attention_args *a = l->args;
    int64_t n = task % l->folded;
    int side = task >= l->folded;
    float *gradient = side ? a->df : a->de;
    for (int64_t head = 0; gradient && head < a->batch * a->key_heads; head++)
        add_product(a->rank, a->window, a->width, slots_in(a, state_of(l, head, n), side),
                    sn_transposed(chunk_rows(a, side ? a->v : a->k, head, n)),
                    chunk_columns(a, gradient, n), scratch);
}

static void linformer_backward(sn_ctx *cx, const sn_attention_args *a)
{
    linformer_job l = start_linformer(cx, a);
    sn_parallel(cx, linformer_backward_head, &l, a->batch * a->key_heads, 1,
                sn_round_up(l.state_size, LANES) + sn_imax(tile_scratch(a), GEMM_SCRATCH));
    sn_parallel(cx, projection_gradient, &l, 2 * l.folded, 1, GEMM_SCRATCH);
    sn_release(l.states);
}

#endif
