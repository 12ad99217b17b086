/* Attention on one long sequence, whose backward pass is cut into rounds of pieces. */
#include "base/common.h"
#include "tests/support/rows.h"

#define HEADS 2
#define KEYS 900 /* three groups of keys, and a last block that is not whole */
#define WIDTH 8

typedef struct attention_case {
    const char *name;
    int64_t queries;
    sn_attention_opts opts;
} attention_case;

static const attention_case cases[] = {
    {.name = "causal", .queries = KEYS, .opts = {.causal = true}},
    {.name = "both ways", .queries = 130},
    {.name = "the last queries", .queries = 300, .opts = {.causal = true}},
    {.name = "a sliding window", .queries = KEYS, .opts = {.causal = true, .sliding_window = 530}},
};

/* 0 where a query sees a key, and far below elsewhere. */
static sn_tensor *hiding(const attention_case *row)
{
    float *terms = sn_array(cx, row->queries * KEYS, sizeof *terms);
    for (int64_t i = 0; i < row->queries * KEYS && row->opts.causal; i++) {
        int64_t back = i / KEYS + KEYS - row->queries - i % KEYS;
        bool is_behind = row->opts.sliding_window > 0 && back >= row->opts.sliding_window;
        terms[i] = back < 0 || is_behind ? -1e9f : 0;
    }
    return sn_tensor_new(cx, SN_F32, SN_DIMS(row->queries, KEYS), terms);
}

/* The gradients of q, k and v, end to end. */
static sn_tensor *gradients(const attention_case *row, bool is_fused)
{
    sn_set_seed(cx, 1);
    sn_tensor *q = LEAF(NORMAL(1, HEADS, row->queries, WIDTH));
    sn_tensor *k = LEAF(NORMAL(1, 1, KEYS, WIDTH));
    sn_tensor *v = LEAF(NORMAL(1, 1, KEYS, WIDTH));
    sn_tensor *dy = NORMAL(1, HEADS, row->queries, WIDTH);
    sn_tensor *y;
    if (is_fused) {
        y = sn_attention(cx, q, k, v, &row->opts);
    } else {
        sn_tensor *scores =
            sn_scale(cx, sn_matmul(cx, q, sn_transpose(cx, k, 2, 3)), 1 / sqrt(WIDTH));
        y = sn_matmul(cx, sn_softmax(cx, sn_add(cx, scores, hiding(row)), 3), v);
    }
    sn_backward(cx, TOTAL(sn_mul(cx, y, dy)), NULL);
    sn_tensors flat = SN_TENSORS(SHAPED(sn_tensor_grad(q), -1), SHAPED(sn_tensor_grad(k), -1),
                                 SHAPED(sn_tensor_grad(v), -1));
    return sn_concat(cx, flat, 0);
}

TEST_ROWS(the_gradients_are_those_of_plain_ops, cases)
{
    sn_tensor *plain = gradients(row, false);
    expect(largest(plain) > 0);
    expect_close(gradients(row, true), plain, 1e-5, 0);
}

TEST_ROWS(the_gradients_have_the_same_bits_on_any_threads, cases)
{
    static float on_one[(HEADS + 2) * KEYS * WIDTH];
    restart((sn_ctx_opts){.threads = 1});
    sn_tensor *first = gradients(row, true);
    int64_t count = sn_tensor_count(first);
    sn_tensor_read(cx, first, SN_F32, on_one, count);
    restart((sn_ctx_opts){.threads = 3});
    expect_same(gradients(row, true), sn_tensor_new(cx, SN_F32, SN_DIMS(count), on_one));
}
