/* Rotary positions, attention and the causal Linformer against plain references in double.
 * op_table.h tells how to read a row. */
#include "tests/autograd/op_table.h"

/* x: [B, T, d]. A pair of channels (first, second) turns like the point (x, y). */
static double rotated(const array *x, const int64_t *i, sn_rotary_opts opts)
{
    int64_t b = i[0];
    int64_t t = i[1];
    int64_t channel = i[2];
    if (channel >= opts.channels)
        return X(0, b, t, channel);

    int64_t pairs = opts.channels / 2;
    int64_t pair = opts.halves ? channel % pairs : channel / 2;
    int64_t first = opts.halves ? pair : 2 * pair;
    int64_t second = opts.halves ? pair + pairs : 2 * pair + 1;
    double angle = (double)(t + opts.offset) * pow(opts.base, -(double)pair / (double)pairs);
    if (channel == first)
        return X(0, b, t, first) * cos(angle) - X(0, b, t, second) * sin(angle);
    return X(0, b, t, second) * cos(angle) + X(0, b, t, first) * sin(angle);
}

/* The inputs of attention. Without projections, the mask comes straight after v. */
enum {
    Q,
    K,
    V,
    E,
    F,
    LINFORMER_MASK,
    ATTENTION_MASK = E
};

typedef struct pattern {
    double scale;   /* 0 for the default */
    int64_t window; /* 0 for softmax attention */
    int64_t sliding_window;
    bool causal;
    bool masked;
} pattern;

static bool is_padding(const array *x, pattern p, int64_t b, int64_t s)
{
    int64_t mask = p.window > 0 ? LINFORMER_MASK : ATTENTION_MASK;
    return p.masked && X(mask, b, s) == 0;
}

/* One of the Linformer's slots: a row of a projection, times the positions before `end`. */
typedef struct slot {
    int64_t batch;
    int64_t key_head;
    int64_t row;
    int64_t end;
} slot;

static double project(const array *x, pattern p, slot at, int projection, int source,
                      int64_t channel)
{
    double total = 0;
    for (int64_t s = 0; s < at.end; s++)
        if (!is_padding(x, p, at.batch, s))
            total += X(projection, at.row, s) * X(source, at.batch, at.key_head, s, channel);
    return total;
}

/* A query sees the keys from `first` to `end`, and the slots in place of any before those. */
static double attended(const array *x, const int64_t *i, pattern p)
{
    int64_t b = i[0];
    int64_t h = i[1];
    int64_t t = i[2];
    int64_t channel = i[3];
    int64_t key_head = h / (SIZE(Q, 1) / SIZE(K, 1));
    int64_t past = SIZE(K, 2) - SIZE(Q, 2);
    int64_t width = SIZE(Q, 3);
    int64_t first = p.window > 0 ? sn_imax(t / p.window - 1, 0) * p.window : 0;
    int64_t end = p.causal ? past + t + 1 : SIZE(K, 2);
    int64_t slots = first > 0 ? SIZE(E, 0) : 0;
    if (p.sliding_window > 0)
        first = sn_imax(end - p.sliding_window, 0);
    double scale = sn_real_or(p.scale, 1 / sqrt((double)width));

    double total = 0;
    double mixed = 0;
    for (int64_t s = first; s < end; s++) {
        if (is_padding(x, p, b, s))
            continue;
        double score = SUM(c, width, X(Q, b, h, t, c) * X(K, b, key_head, s, c));
        double weight = exp(scale * score);
        total += weight;
        mixed += weight * X(V, b, key_head, s, channel);
    }
    for (int64_t row = 0; row < slots; row++) {
        slot at = {.batch = b, .key_head = key_head, .row = row, .end = first};
        double score = SUM(c, width, X(Q, b, h, t, c) * project(x, p, at, E, K, c));
        double weight = exp(scale * score);
        total += weight;
        mixed += weight * project(x, p, at, F, V, channel);
    }
    return total > 0 ? mixed / total : 0;
}

/* clang-format off */

#define HALVES (sn_rotary_opts){.channels = 18, .offset = 5000, .base = 500, .halves = true}

OP(rotary, sn_rotary(cx, x[0], NULL),
   rotated(x, i, (sn_rotary_opts){.channels = 22, .base = 10000}),
   GIVES(N, 37, 22), FROM(REAL(N, 37, 22)))

OP(rotary_of_some_halves, sn_rotary(cx, x[0], &HALVES),
   rotated(x, i, HALVES),
   GIVES(N, 37, 21), FROM(REAL(N, 37, 21)))

#define ATTEND(...) sn_attention(cx, x[Q], x[K], x[V], &(sn_attention_opts){__VA_ARGS__})
#define QKV(heads, queries, key_heads, keys, width) \
    REAL(N, heads, queries, width), REAL(N, key_heads, keys, width), REAL(N, key_heads, keys, width)

OP(causal_attention, ATTEND(.causal = true),
   attended(x, i, (pattern){.causal = true}),
   GIVES(N, 1, 141, 2), FROM(QKV(1, 141, 1, 141, 2)))

OP(attention_of_wide_heads, ATTEND(.scale = 0.1),
   attended(x, i, (pattern){.scale = 0.1}),
   GIVES(N, 2, 3, 69), FROM(QKV(2, 3, 2, 5, 69)))

OP(cross_attention_with_padding, ATTEND(.mask = x[ATTENTION_MASK]),
   attended(x, i, (pattern){.masked = true}),
   GIVES(N, 2, 19, 3), FROM(QKV(2, 19, 2, 70, 3), OF(HOLES, N, 70)))

OP(attention_to_a_longer_past_in_groups, ATTEND(.causal = true),
   attended(x, i, (pattern){.causal = true}),
   GIVES(N, 4, 7, 3), FROM(QKV(4, 7, 2, 75, 3)))

OP(attention_in_a_short_sliding_window, ATTEND(.causal = true, .sliding_window = 5),
   attended(x, i, (pattern){.causal = true, .sliding_window = 5}),
   GIVES(N, 1, 141, 2), FROM(QKV(1, 141, 1, 141, 2)))

OP(attention_in_a_long_sliding_window_after_a_past, ATTEND(.causal = true, .sliding_window = 83),
   attended(x, i, (pattern){.causal = true, .sliding_window = 83}),
   GIVES(N, 2, 70, 2), FROM(QKV(2, 70, 1, 190, 2)))

OP(attention_in_which_some_see_no_key, ATTEND(.causal = true, .mask = x[ATTENTION_MASK]),
   attended(x, i, (pattern){.causal = true, .masked = true}),
   GIVES(N, 1, 9, 3), FROM(QKV(1, 9, 1, 6, 3), OF(HOLES, N, 6)))

#define LINFORMER(...) \
    sn_causal_linformer(cx, x[Q], x[K], x[V], x[E], x[F], \
                        &(sn_linformer_opts){.scale = 0.2, __VA_ARGS__})
#define CHUNKED(...) (pattern){.scale = 0.2, .causal = true, __VA_ARGS__}

OP(causal_linformer, LINFORMER(.window = 5),
   attended(x, i, CHUNKED(.window = 5)),
   GIVES(N, 2, 23, 3), FROM(QKV(2, 23, 2, 23, 3), REAL(3, 29), REAL(3, 29)))

OP(causal_linformer_with_padding_in_groups, LINFORMER(.window = 4, .mask = x[LINFORMER_MASK]),
   attended(x, i, CHUNKED(.window = 4, .masked = true)),
   GIVES(N, 2, 26, 3), FROM(QKV(2, 26, 1, 26, 3), REAL(2, 26), REAL(2, 26), OF(PADDING, N, 26)))

OP(causal_linformer_of_long_chunks, LINFORMER(.window = 67),
   attended(x, i, CHUNKED(.window = 67)),
   GIVES(N, 1, 205, 1), FROM(QKV(1, 205, 1, 205, 1), REAL(1, 205), REAL(1, 205)))

OP(causal_linformer_of_many_slots, LINFORMER(.window = 1),
   attended(x, i, CHUNKED(.window = 1)),
   GIVES(N, 1, 5, 2), FROM(QKV(1, 5, 1, 5, 2), REAL(70, 5), REAL(70, 5)))
