/* The micro-kernel under every product of our own, and the packing that feeds it. It keeps a block
 * of c in registers, broadcasts a from wherever it lies, and reads b in whole vectors. An element
 * of c is summed in the order of k, so its bits depend on no other row or column. */
#ifndef SN_KERNELS_PRODUCT_H
#define SN_KERNELS_PRODUCT_H

#include "tensor/cpu/kernels/vec.h"

#define PANEL_ROWS 6
#define PANEL ((int64_t)PANEL_VECTORS * LANES)

#define STRIP 48 /* rows of a and c that are handled together */

#define CACHE_LINE 16 /* floats */

/* The arguments of __builtin_prefetch() */
#define FOR_READING 0
#define FOR_WRITING 1
#define INTO_SECOND_LEVEL 2

/* Memory that is needed next, and is fetched a little at a time while the multiplier is busy. It is
 * `runs` runs of `length` contiguous floats, which start `stride` apart. */
typedef struct lookahead {
    const float *run;
    int64_t runs, stride, length;
    int64_t done; /* of the current run */
    int64_t pace; /* cache lines for each block of c */
} lookahead;

/* The two lookaheads of a product. */
enum {
    AHEAD_A,
    AHEAD_B
};

/* Plans to fetch a matrix while so many blocks of c are computed. One that is contiguous along
 * neither axis is not fetched. */
static lookahead look_at(sn_matrix m, int64_t rows, int64_t columns, int64_t blocks)
{
    lookahead plan = {0};
    if (m.column == 1)
        plan = (lookahead){.run = m.data, .runs = rows, .stride = m.row, .length = columns};
    else if (m.row == 1)
        plan = (lookahead){.run = m.data, .runs = columns, .stride = m.column, .length = rows};
    plan.pace = sn_ceil_div(plan.runs * sn_ceil_div(plan.length, CACHE_LINE), blocks);
    return plan;
}

INLINE void fetch_some(lookahead *ahead)
{
    lookahead plan = *ahead;
    for (int64_t i = 0; i < plan.pace && plan.runs > 0; i++) {
        __builtin_prefetch(plan.run + plan.done, FOR_READING, INTO_SECOND_LEVEL);
        plan.done += CACHE_LINE;
        if (plan.done >= plan.length) {
            plan.runs--;
            if (plan.runs > 0) {
                plan.run += plan.stride;
                plan.done = 0;
            }
        }
    }
    *ahead = plan;
}

/* A burst of prefetches stalls the multiplier. A walk instead fetches from one address in each turn
 * of the loop over k, and hides behind it. */
typedef struct fetch_walk {
    const float *from;
    int64_t step;
} fetch_walk;

#define WALK_STEP 8 /* floats, along a run */

/* Takes a walk of k turns off the first plan that has room for one: along its only run, or down one
 * cache line of its many runs. A plan with no such room is fetched in a burst. If there is nothing
 * to fetch, the walk stays at `idle`. */
INLINE fetch_walk next_walk(lookahead ahead[2], int64_t k, const float *idle)
{
    fetch_walk walk = {.from = idle};
    for (lookahead *plan = ahead; plan < ahead + 2; plan++) {
        bool along = plan->runs == 1 && plan->length - plan->done >= k * WALK_STEP;
        bool down = plan->runs > 1 && plan->runs >= k;
        if (!along && !down) {
            fetch_some(plan);
        } else if (walk.step == 0) {
            walk.from = plan->run + plan->done;
            walk.step = along ? WALK_STEP : plan->stride;
            plan->done += along ? k * WALK_STEP : CACHE_LINE;
            if (plan->done >= plan->length)
                plan->runs = 0;
        }
    }
    return walk;
}

/* c = a b + bias + base. Each row of b can be read up to a multiple of LANES. */
typedef struct product {
    int64_t m, n, k;
    sn_matrix a;
    const float *b;
    int64_t b_row, b_panel; /* strides from row to row, and from column j to column j + PANEL */
    float *c;
    const float *bias, *base;
    int64_t c_row;
    lookahead *ahead; /* two of them, or NULL if all is in cache, c and base included */
} product;

/* Repeats a statement for each sum[r][v] of a block, of which LEFT elements are within c. */
#define EACH_SUM                       \
    UNROLL                             \
    for (int64_t r = 0; r < rows; r++) \
        UNROLL                         \
    for (int64_t v = 0; v < vectors; v++)
#define LEFT (v < vectors - 1 ? LANES : last)

/* Adds the bias and the base to a block, and stores it. Its last vector has `last` elements. */
INLINE void finish(const product *p, vec sum[][PANEL_VECTORS], int64_t i, int64_t j, int64_t rows,
                   int64_t vectors, int64_t last)
{
    int64_t c_row = p->c_row;
    int64_t corner = i * c_row + j;
    const float *bias = p->bias;
    const float *base = p->base;
    float *c = p->c;
    if (bias)
        EACH_SUM sum[r][v] += vload_n(bias + j + v * LANES, LEFT);
    if (base)
        EACH_SUM sum[r][v] += vload_n(base + corner + r * c_row + v * LANES, LEFT);
    EACH_SUM vstore_n(c + corner + r * c_row + v * LANES, sum[r][v], LEFT);
}

typedef enum variant {
    PLAIN,
    WALKING,
    ON_PAIRS, /* each float of a and b holds two bf16 numbers; see bf16.h */
} variant;

INLINE vec multiply_add(vec a, vec b, vec sum, variant kind)
{
#ifdef HAS_BF16_PAIRS
    if (kind == ON_PAIRS)
        return vdot_pairs(a, b, sum);
#endif
    (void)kind;
    return vfma(a, b, sum);
}

/* `rows`, `vectors` and `kind` are constants, so the loops and tests on them vanish. */
INLINE void micro_kernel(const product *p, int64_t i, int64_t j, int64_t rows, int64_t vectors,
                         variant kind)
{
    vec sum[PANEL_ROWS][PANEL_VECTORS];
    const float *a[PANEL_ROWS];
    const float *b = p->b + j / PANEL * p->b_panel;
    UNROLL
    for (int64_t r = 0; r < rows; r++) {
        a[r] = p->a.data + (i + r) * p->a.row;
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sum[r][v] = splat(0);
    }

    fetch_walk walk = {0};
    if (kind == WALKING) {
        walk = next_walk(p->ahead, p->k, b);
    } else if (p->ahead) {
        fetch_some(&p->ahead[AHEAD_A]);
        fetch_some(&p->ahead[AHEAD_B]);
        EACH_SUM __builtin_prefetch(p->c + (i + r) * p->c_row + j + v * LANES, FOR_WRITING);
        if (p->base && p->base != p->c)
            EACH_SUM __builtin_prefetch(p->base + (i + r) * p->c_row + j + v * LANES, FOR_READING);
    }
    int64_t a_step = p->a.column;
    int64_t b_step = p->b_row;
    int64_t at = 0;
    int64_t walked = 0;
    for (int64_t left = p->k; left > 0; left--) {
        vec row[PANEL_VECTORS];
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            row[v] = vload(b + v * LANES);
        UNROLL
        for (int64_t r = 0; r < rows; r++) {
            vec factor = splat(a[r][at]);
            UNROLL
            for (int64_t v = 0; v < vectors; v++)
                sum[r][v] = multiply_add(factor, row[v], sum[r][v], kind);
        }
        if (kind == WALKING)
            __builtin_prefetch(walk.from + walked, FOR_READING, INTO_SECOND_LEVEL);
        walked += walk.step;
        at += a_step;
        b += b_step;
    }

    int64_t last = p->n - j - (vectors - 1) * LANES;
    if (last >= LANES) /* the usual case gets a copy without masks */
        finish(p, sum, i, j, rows, vectors, LANES);
    else
        finish(p, sum, i, j, rows, vectors, last);
}

/* One band of `rows` rows, across all panels of b. The unrolled loop acts as a switch, which gives
 * each width of a panel its own copy of the micro-kernel. */
INLINE void band(const product *p, int64_t i, int64_t rows, variant kind)
{
    for (int64_t j = 0; j < p->n; j += PANEL) {
        int64_t vectors = sn_imin(sn_ceil_div(p->n - j, LANES), PANEL_VECTORS);
        UNROLL
        for (int64_t constant = PANEL_VECTORS; constant > 0; constant--)
            if (vectors == constant)
                micro_kernel(p, i, j, rows, constant, kind);
    }
}

/* Computes all but the last 0 to 3 rows, and returns how many it did. */
INLINE int64_t tall_bands(const product *p, variant kind)
{
    int64_t i = 0;
    for (; p->m - i >= PANEL_ROWS && p->m - i != 8; i += PANEL_ROWS) /* 4 + 4 beats 6 + 2 */
        band(p, i, PANEL_ROWS, kind);
    for (; p->m - i >= 4; i += 4)
        band(p, i, 4, kind);
    return i;
}

static __attribute__((noinline)) void multiply(const product *p)
{
    int64_t i = tall_bands(p, PLAIN);
    for (; p->m - i >= 2; i += 2)
        band(p, i, 2, PLAIN);
    if (i < p->m)
        band(p, i, 1, PLAIN);
}

/* multiply(), with walks through the lookaheads, for a product whose own operands are in cache. The
 * last few rows do not walk, which spares copies of the micro-kernel. */
static __attribute__((noinline)) void multiply_walking(const product *p)
{
    int64_t i = tall_bands(p, WALKING);
    if (i == p->m)
        return;
    product rest = *p;
    rest.m = p->m - i;
    rest.a = sn_submatrix(p->a, i, 0);
    rest.c = p->c + i * p->c_row;
    rest.base = p->base ? p->base + i * p->c_row : NULL;
    multiply(&rest);
}

/* to = from', for a block of up to LANES x LANES. Rows of `to` are written `width` wide. */
INLINE void transpose_block(float *to, int64_t to_row, int64_t width, const float *from,
                            int64_t from_row, int64_t rows, int64_t columns)
{
    vec block[LANES];
    UNROLL
    for (int64_t r = 0; r < LANES; r++)
        block[r] = r < rows ? vload_n(from + r * from_row, columns) : splat(0);
    vtranspose(block);
    UNROLL
    for (int64_t r = 0; r < LANES; r++)
        if (r < columns)
            vstore_n(to + r * to_row, block[r], width);
}

/* to = from', where `from` is [rows, columns]. Rows of `to` are filled with zeros up to `width`. */
static void transpose(float *to, int64_t to_row, int64_t width, const float *from, int64_t from_row,
                      int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows; i += LANES)
        for (int64_t j = 0; j < columns; j += LANES) {
            float *target = to + j * to_row + i;
            const float *source = from + i * from_row + j;
            if (rows - i >= LANES && columns - j >= LANES)
                transpose_block(target, to_row, LANES, source, from_row, LANES, LANES);
            else
                transpose_block(target, to_row, width - i, source, from_row, rows - i, columns - j);
        }
}

/* Copies a matrix of any strides into rows `to_row` apart, padded with zeros to whole vectors. */
static void pack(float *to, int64_t to_row, sn_matrix from, int64_t rows, int64_t columns)
{
    int64_t width = sn_round_up(columns, LANES);
    if (from.column == 1) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j += LANES)
                vstore(to + i * to_row + j, vload_n(from.data + i * from.row + j, columns - j));
    } else if (from.row == 1) {
        transpose(to, to_row, width, from.data, from.column, columns, rows);
    } else {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < width; j++)
                to[i * to_row + j] = j < columns ? *sn_submatrix(from, i, j).data : 0;
    }
}

/* Copies a, of at most STRIP rows, so that its columns are contiguous. to: [k, STRIP] */
static sn_matrix pack_strip(const product *p, float *to)
{
    pack(to, STRIP, sn_transposed(p->a), p->k, p->m);
    return (sn_matrix){.data = to, .row = 1, .column = STRIP};
}

#endif
