/* Gated slots against a token-by-token reference in doubles, and the Linformer's state. */
#include "autograd/ops/linformer.h"
#include "tests/support/rows.h"

typedef struct shape {
    const char *name;
    int64_t batch, heads, key_heads, length, width, window, slots, rotary;
} shape;

static const shape shapes[] = {
    {"whole chunks", 1, 1, 1, 12, 4, 3, 2, 0},
    {"a last chunk that is short, with rotation", 2, 2, 2, 11, 6, 2, 3, 4},
    {"grouped heads, wider than a vector", 1, 4, 2, 9, 18, 2, 17, 18},
    {"chunks of one position", 1, 1, 1, 7, 2, 1, 1, 2},
    {"too short to reach the slots", 1, 2, 1, 5, 4, 4, 2, 0},
};

enum {
    Q,
    K,
    V,
    GATE,
    MIX,
    INPUTS
};

typedef struct problem {
    shape size;
    sn_tensor *tensors[INPUTS];
    double *values[INPUTS];
} problem;

static problem new_problem(shape size)
{
    problem p = {.size = size};
    p.tensors[Q] = NORMAL(size.batch, size.heads, size.length, size.width);
    p.tensors[K] = NORMAL(size.batch, size.key_heads, size.length, size.width);
    p.tensors[V] = NORMAL(size.batch, size.key_heads, size.length, size.width);
    p.tensors[GATE] = NORMAL(size.batch, size.key_heads, size.length, size.slots);
    p.tensors[MIX] = sn_uniform(cx, SN_DIMS(size.key_heads * size.width), 0, 1);
    for (int i = 0; i < INPUTS; i++) {
        p.values[i] = values_of(p.tensors[i]);
        LEAF(p.tensors[i]);
    }
    return p;
}

static sn_tensor *positions(sn_tensor *x, int64_t first, int64_t end)
{
    return sn_slice(cx, x, SN_TIME_AXIS, first, end, 1);
}

static sn_linformer_call call_for(const problem *p, int64_t first, int64_t end)
{
    return (sn_linformer_call){.q = positions(p->tensors[Q], first, end),
                               .k = positions(p->tensors[K], first, end),
                               .v = positions(p->tensors[V], first, end),
                               .gate = positions(p->tensors[GATE], first, end),
                               .mix = p->tensors[MIX],
                               .window = p->size.window,
                               .rotary = {.channels = p->size.rotary}};
}

static sn_tensor *whole_result(const problem *p)
{
    sn_linformer_call call = call_for(p, 0, p->size.length);
    return sn_linformer(cx, &call, NULL, NULL);
}

/* The reference */

#define MOST 32 /* channels, slots or positions */

typedef struct slot_state {
    double keys[MOST][MOST];
    double values[MOST][MOST];
} slot_state;

/* `head` counts over all samples. */
static const double *row_of(const problem *p, int input, int64_t head, int64_t t)
{
    int64_t width = input == GATE ? p->size.slots : p->size.width;
    return p->values[input] + (head * p->size.length + t) * width;
}

/* The slots after the first `count` positions, one position at a time. */
static slot_state slots_after(const problem *p, int64_t key_head, int64_t count)
{
    slot_state state = {0};
    const double *mix = p->values[MIX] + key_head % p->size.key_heads * p->size.width;
    for (int64_t t = 0; t < count; t++) {
        for (int64_t s = 0; s < p->size.slots; s++) {
            double opening = fmax(row_of(p, GATE, key_head, t)[s], 0);
            double keep = exp(-opening * opening / 2);
            for (int64_t j = 0; j < p->size.width; j++) {
                double previous = t > 0 ? row_of(p, K, key_head, t - 1)[j] : 0;
                double key = (1 - mix[j]) * row_of(p, K, key_head, t)[j] + mix[j] * previous;
                double value = row_of(p, V, key_head, t)[j];
                state.keys[s][j] = keep * state.keys[s][j] + (1 - keep) * key;
                state.values[s][j] = keep * state.values[s][j] + (1 - keep) * value;
            }
        }
    }
    return state;
}

/* q . k, with q turned by `distance` positions more than k. */
static double score(const problem *p, const double *q, const double *k, int64_t distance)
{
    double sum = 0;
    for (int64_t j = 0; j < p->size.width; j += 2) {
        double angle = 0;
        if (j < p->size.rotary)
            angle = (double)distance * pow(10000, -(double)j / (double)p->size.rotary);
        sum += (q[j] * cos(angle) - q[j + 1] * sin(angle)) * k[j];
        sum += (q[j] * sin(angle) + q[j + 1] * cos(angle)) * k[j + 1];
    }
    return sum / sqrt((double)p->size.width);
}

static double add_weighted(const problem *p, double *y, double logit, const double *value)
{
    for (int64_t j = 0; j < p->size.width; j++)
        y[j] += exp(logit) * value[j];
    return exp(logit);
}

static void reference_row(const problem *p, int64_t head, int64_t t, double *y)
{
    int64_t key_head = head / (p->size.heads / p->size.key_heads);
    int64_t first_exact = sn_imax(t / p->size.window - 1, 0) * p->size.window;
    const double *q = row_of(p, Q, head, t);
    slot_state slots = slots_after(p, key_head, first_exact);
    memset(y, 0, (size_t)p->size.width * sizeof *y);
    double total = 0;
    for (int64_t u = first_exact; u <= t; u++)
        total += add_weighted(p, y, score(p, q, row_of(p, K, key_head, u), t - u),
                              row_of(p, V, key_head, u));
    for (int64_t s = 0; first_exact > 0 && s < p->size.slots; s++)
        total += add_weighted(p, y, score(p, q, slots.keys[s], 0), slots.values[s]);
    for (int64_t j = 0; j < p->size.width; j++)
        y[j] /= total;
}

static void reference(const problem *p, double *y)
{
    for (int64_t head = 0; head < p->size.batch * p->size.heads; head++)
        for (int64_t t = 0; t < p->size.length; t++)
            reference_row(p, head, t, y + (head * p->size.length + t) * p->size.width);
}

static sn_tensor *like(const sn_tensor *t, const double *values)
{
    return sn_tensor_new(cx, SN_F64, sn_tensor_shape(t), values);
}

/* The gradient of sum(y dy), by central differences of the reference. */
static sn_tensor *reference_grad(const problem *p, int input, const double *dy)
{
    const double step = 1e-6;
    int64_t outputs = sn_tensor_count(p->tensors[Q]);
    double *above = sn_array(cx, outputs, sizeof *above);
    double *below = sn_array(cx, outputs, sizeof *below);
    double *grad = sn_array(cx, sn_tensor_count(p->tensors[input]), sizeof *grad);
    for (int64_t i = 0; i < sn_tensor_count(p->tensors[input]); i++) {
        double original = p->values[input][i];
        p->values[input][i] = original + step;
        reference(p, above);
        p->values[input][i] = original - step;
        reference(p, below);
        p->values[input][i] = original;
        for (int64_t j = 0; j < outputs; j++)
            grad[i] += dy[j] * (above[j] - below[j]) / (2 * step);
    }
    return like(p->tensors[input], grad);
}

static void grads_of(const problem *p, sn_tensor *y, sn_tensor *dy, sn_tensor **grads)
{
    sn_tensors inputs = {.count = INPUTS, .at = p->tensors};
    sn_grad(cx, SN_TENSORS(y), inputs, grads, &(sn_grad_opts){.seeds = &dy});
    expect_ok();
}

static const char *const input_names[] = {"q", "k", "v", "gate", "mix"};

TEST_ROWS(values_and_gradients_match_the_reference, shapes)
{
    problem p = new_problem(*row);
    sn_tensor *dy = sn_normal(cx, sn_tensor_shape(p.tensors[Q]), 1);
    double *y = sn_array(cx, sn_tensor_count(dy), sizeof *y);
    reference(&p, y);
    sn_tensor *expected[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        expected[i] = reference_grad(&p, i, values_of(dy));
    bool reaches_slots = row->length > 2 * row->window;
    expect((largest(expected[GATE]) > 0) == reaches_slots);

    const struct sn_kernels *own_kernels = cx->kernels;
    for (int table = 0; sn_kernels_at(table); table++) {
        cx->kernels = sn_kernels_at(table);
        set_case_name("%s", sn_ctx_kernels(cx));
        sn_tensor *result = whole_result(&p);
        expect_close(result, like(dy, y), 2e-6, 0);
        sn_tensor *grads[INPUTS];
        grads_of(&p, result, dy, grads);
        for (int i = 0; i < INPUTS; i++) {
            set_case_name("%s, the gradient of %s", sn_ctx_kernels(cx), input_names[i]);
            expect_close(grads[i], expected[i], 5e-6, 0);
        }
    }
    cx->kernels = own_kernels;
}

static sn_tensor *result_in_pieces(const problem *p, int64_t piece)
{
    sn_tensor *parts[MOST];
    int64_t count = 0;
    sn_linformer_state state = {0};
    for (int64_t first = 0; first < p->size.length; first += piece) {
        sn_linformer_call call = call_for(p, first, first + piece);
        parts[count++] = sn_linformer(cx, &call, &state, &state);
    }
    return sn_concat(cx, (sn_tensors){.count = count, .at = parts}, SN_TIME_AXIS);
}

TEST_ROWS(pieces_joined_by_the_state_give_the_whole_and_its_gradients, shapes)
{
    problem p = new_problem(*row);
    sn_tensor *dy = sn_normal(cx, sn_tensor_shape(p.tensors[Q]), 1);
    sn_tensor *whole = whole_result(&p);
    sn_tensor *expected[INPUTS];
    grads_of(&p, whole, dy, expected);
    for (int64_t piece = 1; piece < row->length; piece++) {
        set_case_name("pieces of %" PRId64, piece);
        sn_tensor *joined = result_in_pieces(&p, piece);
        expect_close(joined, whole, 1e-6, 0);
        sn_tensor *grads[INPUTS];
        grads_of(&p, joined, dy, grads);
        for (int i = 0; i < INPUTS; i++)
            expect_close(grads[i], expected[i], 5e-6, 0);
    }
}

TEST(a_slot_whose_gate_is_shut_keeps_its_bits_for_any_length)
{
    problem p = new_problem(shapes[0]);
    sn_set_recording(cx, false);
    sn_linformer_state state = {0};
    sn_linformer_call call = call_for(&p, 0, p.size.length);
    sn_linformer(cx, &call, &state, &state);
    call.gate = sn_scale(cx, sn_abs(cx, call.gate), -1);
    sn_linformer(cx, &call, &state, &state);
    sn_tensor *written = positions(state.parts[SN_STATE_SLOTS], 0, 2 * p.size.slots);

    for (int i = 0; i < 100; i++)
        sn_linformer(cx, &call, &state, &state);
    expect_same(positions(state.parts[SN_STATE_SLOTS], 0, 2 * p.size.slots), written);
}

TEST(a_gate_that_is_wide_open_gives_finite_values_and_gradients)
{
    problem p = new_problem(shapes[1]);
    sn_accumulate(cx, p.tensors[GATE], sn_scalar(cx, 1e4), 1);
    sn_tensor *y = whole_result(&p);
    sn_tensor *grads[INPUTS];
    grads_of(&p, y, sn_normal(cx, sn_tensor_shape(y), 1), grads);
    expect(isfinite(largest(y)));
    for (int i = 0; i < INPUTS; i++)
        expect(isfinite(largest(grads[i])));
}
