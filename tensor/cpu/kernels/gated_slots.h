/* Folding a chunk into slots by its content. For each position t, with a gate value z for each
 * slot:
 *
 *     key_t   = k_t + mix (k_(t-1) - k_t)
 *     write_t = 1 - exp(-relu(z_t)^2 / 2)
 *     S_t     = (1 - write_t) S_(t-1) + write_t [key_t, v_t]
 *
 * Over a chunk that is S_after = kept S_before + weight' [key, v], where weight_t is write_t times
 * the share that the later positions keep, and `kept` the share that all of them keep. A gate with
 * z <= 0 writes exactly nothing, so a slot keeps its content for any length.
 *
 * The last row of a state is the last k that was folded, which the next key needs. */
#ifndef SN_KERNELS_GATED_SLOTS_H
#define SN_KERNELS_GATED_SLOTS_H

#include "tensor/cpu/kernels/slots.h"

/* One chunk's arrays, in scratch memory. Rows are padded to whole vectors. */
typedef struct gated_chunk {
    const sn_attention_args *args;
    int64_t head, index;
    sn_matrix weights; /* [window, slots] */
    sn_matrix passes; /* [window, slots]: the share of the state before t that outlasts the chunk */
    sn_matrix dweights;
    sn_matrix keys; /* [window, width] */
    sn_matrix dkeys;
    float *dkept;   /* [slots] */
    float *scratch; /* what is left, for products */
} gated_chunk;

static int64_t gated_scratch(const sn_attention_args *args)
{
    int64_t slots = sn_round_up(args->slots, LANES);
    int64_t width = sn_round_up(args->width, LANES);
    return args->window * (3 * slots + 2 * width) + slots + GEMM_SCRATCH;
}

static sn_matrix take_matrix(float **scratch, int64_t rows, int64_t columns)
{
    sn_matrix matrix = {.data = *scratch, .row = sn_round_up(columns, LANES), .column = 1};
    *scratch += rows * matrix.row;
    return matrix;
}

INLINE float *row_in(sn_matrix matrix, int64_t row)
{
    return matrix.data + row * matrix.row;
}

static float *last_key_in(const sn_attention_args *args, float *state)
{
    return state + SIDES * args->slots * args->width;
}

/* The `mix` of a head, [width]. */
static const float *mix_of(const sn_attention_args *args, int64_t head)
{
    return args->gated.mix + head % args->key_heads * args->width;
}

/* 1 - e^-rate. Near 0 that form cancels, so the Taylor series takes over. */
INLINE vec write_share(vec rate)
{
    vec near = rate * POLYNOMIAL(rate, 1.0f / 5040, -1.0f / 720, 1.0f / 120, -1.0f / 24, 1.0f / 6,
                                 -0.5f, 1);
    return vselect(rate < 0.3f, near, 1 - vexp(-rate));
}

/* NaN stays NaN. */
INLINE vec gate_opening(const float *z, int64_t left)
{
    return vmax(splat(0), vload_n(z, left));
}

static void find_weights(const gated_chunk *chunk)
{
    const sn_attention_args *args = chunk->args;
    sn_matrix gate = chunk_rows(args, args->gated.gate, chunk->head, chunk->index);
    for (int64_t s = 0; s < args->slots; s += LANES) {
        vec later_keep = splat(1);
        for (int64_t t = args->window - 1; t >= 0; t--) {
            vec opening = gate_opening(row_in(gate, t) + s, args->slots - s);
            vec write = write_share(0.5f * opening * opening);
            vstore(row_in(chunk->weights, t) + s, write * later_keep);
            later_keep *= 1 - write;
            vstore(row_in(chunk->passes, t) + s, later_keep);
        }
    }
}

static void mix_keys(const gated_chunk *chunk, const float *key_before)
{
    const sn_attention_args *args = chunk->args;
    sn_matrix k = chunk_rows(args, args->gated.k, chunk->head, chunk->index);
    const float *mix = mix_of(args, chunk->head);
    for (int64_t j = 0; j < args->width; j += LANES) {
        int64_t left = args->width - j;
        vec share = vload_n(mix + j, left);
        vec previous = vload_n(key_before + j, left);
        for (int64_t t = 0; t < args->window; t++) {
            vec own = vload_n(row_in(k, t) + j, left);
            vstore(row_in(chunk->keys, t) + j, vfma(share, previous - own, own));
            previous = own;
        }
    }
}

/* Finds a chunk's weights and mixed keys, given the state before it. */
static gated_chunk open_gated_chunk(const sn_attention_args *args, int64_t head, int64_t index,
                                    float *state, float *scratch)
{
    gated_chunk chunk = {.args = args, .head = head, .index = index};
    chunk.weights = take_matrix(&scratch, args->window, args->slots);
    chunk.passes = take_matrix(&scratch, args->window, args->slots);
    chunk.dweights = take_matrix(&scratch, args->window, args->slots);
    chunk.keys = take_matrix(&scratch, args->window, args->width);
    chunk.dkeys = take_matrix(&scratch, args->window, args->width);
    chunk.dkept = take_matrix(&scratch, 1, args->slots).data;
    chunk.scratch = scratch;
    find_weights(&chunk);
    mix_keys(&chunk, last_key_in(args, state));
    return chunk;
}

/* Multiplies each slot of a state, or of its gradient, by the share that the chunk keeps. */
static void fade_slots(const gated_chunk *chunk, float *state)
{
    const sn_attention_args *args = chunk->args;
    const float *kept = row_in(chunk->passes, 0);
    for (int side = 0; side < SIDES; side++) {
        for (int64_t s = 0; s < args->slots; s++) {
            float *slot = row_in(slots_in(args, state, side), s);
            for (int64_t j = 0; j < args->width; j += LANES)
                vstore_n(slot + j, vload_n(slot + j, args->width - j) * kept[s], args->width - j);
        }
    }
}

/* What the chunk writes on one side: [window, width]. */
static sn_matrix written_rows(const gated_chunk *chunk, int side)
{
    if (side == KEY_SIDE)
        return chunk->keys;
    return chunk_rows(chunk->args, chunk->args->v, chunk->head, chunk->index);
}

/* Turns the state before a chunk into the state after it. */
static void fold_by_gate(const sn_attention_args *args, int64_t head, int64_t index, float *state,
                         float *scratch)
{
    gated_chunk chunk = open_gated_chunk(args, head, index, state, scratch);
    fade_slots(&chunk, state);
    for (int side = 0; side < SIDES; side++)
        add_product(args->slots, args->width, args->window, sn_transposed(chunk.weights),
                    written_rows(&chunk, side), slots_in(args, state, side), chunk.scratch);
    const float *last_key = row_in(chunk_rows(args, args->gated.k, head, index), args->window - 1);
    memcpy(last_key_in(args, state), last_key, (size_t)args->width * sizeof(float));
}

/* Backwards */

/* dkept = the sum over a slot's channels of dS_after S_before */
static void find_dkept(const gated_chunk *chunk, float *before, float *dstate)
{
    const sn_attention_args *args = chunk->args;
    for (int64_t s = 0; s < args->slots; s++) {
        vec total = splat(0);
        for (int side = 0; side < SIDES; side++) {
            const float *slot = row_in(slots_in(args, before, side), s);
            const float *dslot = row_in(slots_in(args, dstate, side), s);
            for (int64_t j = 0; j < args->width; j += LANES)
                total = vfma(vload_n(slot + j, args->width - j),
                             vload_n(dslot + j, args->width - j), total);
        }
        chunk->dkept[s] = vtotal(total);
    }
}

/* A higher rate at t writes more of position t, and fades all that was written before it:
 *     drate_t = dweight_t passes_t - (dkept kept + the sum over u < t of dweight_u weight_u) */
static void find_dgate(const gated_chunk *chunk)
{
    const sn_attention_args *args = chunk->args;
    sn_matrix gate = chunk_rows(args, args->gated.gate, chunk->head, chunk->index);
    sn_matrix dgate = chunk_rows(args, args->gated.dgate, chunk->head, chunk->index);
    for (int64_t s = 0; s < args->slots; s += LANES) {
        int64_t left = args->slots - s;
        vec earlier = vload_n(chunk->dkept + s, left) * vload(row_in(chunk->passes, 0) + s);
        for (int64_t t = 0; t < args->window; t++) {
            vec dweight = vload(row_in(chunk->dweights, t) + s);
            vec drate = vfma(dweight, vload(row_in(chunk->passes, t) + s), -earlier);
            vstore_n(row_in(dgate, t) + s, drate * gate_opening(row_in(gate, t) + s, left), left);
            earlier = vfma(dweight, vload(row_in(chunk->weights, t) + s), earlier);
        }
    }
}

/* Each k is part of its own mixed key and of the next. `dlast_key` comes in as the gradient of the
 * chunk's last k, and leaves as that of the k before the chunk. */
static void unmix_keys(const gated_chunk *chunk, const float *key_before, float *dlast_key)
{
    const sn_attention_args *args = chunk->args;
    sn_matrix k = chunk_rows(args, args->gated.k, chunk->head, chunk->index);
    sn_matrix dk = chunk_rows(args, args->gated.dk, chunk->head, chunk->index);
    const float *mix = mix_of(args, chunk->head);
    float *dmix = args->gated.dmix + chunk->head * args->width;
    for (int64_t j = 0; j < args->width; j += LANES) {
        int64_t left = args->width - j;
        vec share = vload_n(mix + j, left);
        vec dshare = vload_n(dmix + j, left);
        vec from_next = vload_n(dlast_key + j, left);
        for (int64_t t = args->window - 1; t >= 0; t--) {
            const float *previous = t > 0 ? row_in(k, t - 1) : key_before;
            vec dkey = vload(row_in(chunk->dkeys, t) + j);
            vec step = vload_n(previous + j, left) - vload_n(row_in(k, t) + j, left);
            dshare = vfma(dkey, step, dshare);
            vstore_n(row_in(dk, t) + j, vfma(dkey, 1 - share, from_next), left);
            from_next = dkey * share;
        }
        vstore_n(dmix + j, dshare, left);
        vstore_n(dlast_key + j, from_next, left);
    }
}

static void clear_rows(sn_matrix matrix, int64_t rows)
{
    memset(matrix.data, 0, (size_t)(rows * matrix.row) * sizeof(float));
}

/* Turns `dstate` from the gradient of the state after a chunk into that of the state before it. It
 * sets the chunk's rows of gated.dk and gated.dgate, and adds to those of dv. */
static void unfold_by_gate(const linformer_job *plan, int64_t head, int64_t index, float *dstate,
                           float *scratch)
{
    const sn_attention_args *args = plan->args;
    float *before = state_of(plan, head, index);
    gated_chunk chunk = open_gated_chunk(args, head, index, before, scratch);
    clear_rows(chunk.dweights, args->window);
    clear_rows(chunk.dkeys, args->window);
    for (int side = 0; side < SIDES; side++) {
        sn_matrix dslots = slots_in(args, dstate, side);
        sn_matrix dwritten =
            side == KEY_SIDE ? chunk.dkeys : chunk_rows(args, args->dv, head, index);
        add_product(args->window, args->slots, args->width, written_rows(&chunk, side),
                    sn_transposed(dslots), chunk.dweights, chunk.scratch);
        add_product(args->window, args->width, args->slots, chunk.weights, dslots, dwritten,
                    chunk.scratch);
    }
    find_dkept(&chunk, before, dstate);
    find_dgate(&chunk);
    unmix_keys(&chunk, last_key_in(args, before), last_key_in(args, dstate));
    fade_slots(&chunk, dstate);
}

/* The positions that no state holds yet have no part in the slots. */
static void clear_unfolded_gradients(const sn_attention_args *args, int64_t head)
{
    sn_matrix dk = chunk_rows(args, args->gated.dk, head, 0);
    sn_matrix dgate = chunk_rows(args, args->gated.dgate, head, 0);
    for (int64_t t = args->folded * args->window; t < args->keys; t++) {
        memset(row_in(dk, t), 0, (size_t)args->width * sizeof(float));
        memset(row_in(dgate, t), 0, (size_t)args->slots * sizeof(float));
    }
    memset(args->gated.dmix + head * args->width, 0, (size_t)args->width * sizeof(float));
}

#endif
