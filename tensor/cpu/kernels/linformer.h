/* Causal Linformer attention. The queries of chunk n see chunks n - 1 and n exactly, and the slots
 * of the state that has all chunks before those. The keys start at the border of a chunk, which may
 * lie within a longer sequence, and the queries are those of the last positions. */
#ifndef SN_KERNELS_LINFORMER_H
#define SN_KERNELS_LINFORMER_H

#include "tensor/cpu/kernels/gated_slots.h"

static bool is_gated(const sn_attention_args *args)
{
    return args->gated.mix != NULL;
}

/* From `source`, or zeros if that is NULL. Both are arrays of states, of which this is number n. */
static void load_state(const linformer_job *plan, float *state, const float *source, int64_t n)
{
    size_t bytes = (size_t)plan->state_size * sizeof *state;
    if (source)
        memcpy(state, source + n * plan->state_size, bytes);
    else
        memset(state, 0, bytes);
}

static int64_t fold_scratch(const sn_attention_args *args)
{
    return is_gated(args) && args->folded > 0 ? gated_scratch(args) : GEMM_SCRATCH;
}

static void build_states(const void *job, int64_t head, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *plan = job;
    const sn_attention_args *args = plan->args;
    load_state(plan, state_of(plan, head, 0), args->initial, head);
    for (int64_t chunk = 0; chunk < args->folded; chunk++) {
        float *state = state_of(plan, head, chunk + 1);
        load_state(plan, state, state_of(plan, head, chunk), 0);
        if (is_gated(args))
            fold_by_gate(args, head, chunk, state, scratch);
        else
            fold_by_position(args, head, chunk, state, scratch);
    }
    if (args->final)
        load_state(plan, args->final + head * plan->state_size, state_of(plan, head, args->folded),
                   0);
}

static linformer_job start_linformer(sn_ctx *cx, const sn_attention_args *args)
{
    int64_t heads = args->batch * args->key_heads;
    int64_t state_rows = sn_state_rows(args->slots, is_gated(args));
    linformer_job plan = {.args = args,
                          .chunks = sn_ceil_div(args->keys, args->window),
                          .state_size = state_rows * args->width};
    size_t floats = (size_t)(heads * (args->folded + 1) * plan.state_size);
    plan.states = sn_object_new(cx, floats * sizeof(float), NULL);
    if (plan.state_size > 0)
        sn_parallel(cx, build_states, &plan, heads, 1, fold_scratch(args));
    return plan;
}

/* What the queries of chunk n see beyond their window: nothing in a sequence's first two chunks. */
static keys slots_for(const linformer_job *plan, int64_t head, int64_t n, float *dstate)
{
    const sn_attention_args *args = plan->args;
    keys slots = {.id = -args->slots, .seen_from = SEEN_BY_ALL};
    if (args->first_key / args->window + n < 2)
        return slots;
    slots.count = args->slots;
    slots.k = slots_in(args, state_of(plan, head, n - 1), KEY_SIDE);
    slots.v = slots_in(args, state_of(plan, head, n - 1), VALUE_SIDE);
    if (dstate) {
        slots.dk = slots_in(args, dstate, KEY_SIDE);
        slots.dv = slots_in(args, dstate, VALUE_SIDE);
    }
    return slots;
}

/* Gated slots have no position, so their keys meet the queries as they were before rotation. */
static void run_gated_tile(const query_tile *tile, const keys *window, const keys *slots)
{
    const sn_attention_args *args = tile->args;
    if (args->dy.data) {
        begin_backward(tile);
        for_blocks(tile, *window, attend_backward);
        write_result(tile, args->dq);
        clear_result(tile);
        pack_queries(tile, args->gated.q);
        pack_query_rows(tile, args->gated.q);
        for_blocks(tile, *slots, attend_backward);
        write_result(tile, args->gated.dq);
    } else {
        begin_forward(tile);
        for_blocks(tile, *window, attend);
        pack_queries(tile, args->gated.q);
        for_blocks(tile, *slots, attend);
        end_forward(tile);
    }
}

/* Runs all queries of chunk n that use this head. Going backwards, the slots' gradients are added
 * to `dstate`. */
static void run_chunk(const linformer_job *plan, int64_t head, int64_t n, float *dstate,
                      float *scratch)
{
    const sn_attention_args *args = plan->args;
    int64_t before_queries = args->keys - args->queries;
    int64_t first_query = sn_imax(n * args->window - before_queries, 0);
    int64_t end = sn_imin((n + 1) * args->window, args->keys) - before_queries;
    if (end <= first_query)
        return;
    keys slots = slots_for(plan, head, n, dstate);
    int64_t first_key = sn_imax(n - 1, 0) * args->window;
    int64_t group = args->heads / args->key_heads;
    for (int64_t h = head * group; h < (head + 1) * group; h++) {
        for (int64_t first = first_query; first < end; first += TILE) {
            int64_t count = sn_imin(TILE, end - first);
            query_tile tile =
                open_tile(args, h / args->heads, h % args->heads, first, count, scratch);
            keys lists[] = {keys_from(&tile, first_key), slots};
            if (is_gated(args))
                run_gated_tile(&tile, &lists[0], &lists[1]);
            else
                run_tile(&tile, lists, SN_LENGTH(lists));
        }
    }
}

static void linformer_chunks(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const linformer_job *plan = job;
    for (int64_t item = begin; item < end; item++)
        run_chunk(plan, item / plan->chunks, item % plan->chunks, NULL, scratch);
}

static void linformer(sn_ctx *cx, const sn_attention_args *args)
{
    linformer_job plan = start_linformer(cx, args);
    sn_parallel(cx, linformer_chunks, &plan, args->batch * args->key_heads * plan.chunks,
                sn_ceil_div(TILE, args->window), tile_scratch(args));
    sn_release(plan.states);
}

/* Last chunk first. `dstate` is always the gradient of the state that the current chunk reads. */
static void linformer_backward_head(const void *job, int64_t head, int64_t end, float *scratch)
{
    (void)end;
    const linformer_job *plan = job;
    const sn_attention_args *args = plan->args;
    float *dstate = scratch;
    scratch += sn_round_up(plan->state_size, LANES);
    load_state(plan, dstate, args->dfinal, head);
    clear_group(&(backward_round){.args = args, .pieces = 1}, head, 0);
    if (is_gated(args))
        clear_unfolded_gradients(args, head);

    for (int64_t n = plan->chunks - 1; n >= 0; n--) {
        int64_t before =
            n - 1; /* this chunk is in the window, and so not in the state that is read */
        bool unfolds = before >= 0 && before < args->folded && plan->state_size > 0;
        if (unfolds && is_gated(args))
            unfold_by_gate(plan, head, before, dstate, scratch);
        else if (unfolds)
            unfold_by_position(plan, head, before, dstate, scratch);
        run_chunk(plan, head, n, dstate, scratch);
    }
    if (args->dinitial)
        load_state(plan, args->dinitial + head * plan->state_size, dstate, 0);
}

static void linformer_backward(sn_ctx *cx, const sn_attention_args *args)
{
    linformer_job plan = start_linformer(cx, args);
    int64_t scratch =
        sn_round_up(plan.state_size, LANES) + sn_imax(tile_scratch(args), fold_scratch(args));
    sn_parallel(cx, linformer_backward_head, &plan, args->batch * args->key_heads, 1, scratch);
    if (args->de || args->df)
        sn_parallel(cx, projection_gradient, &plan, SIDES * args->folded, 1, GEMM_SCRATCH);
    sn_release(plan.states);
}

#endif
