/* What the table of losses does not reach: extreme logits, counts, bad targets and memory. */
#include "tests/support/test.h"

TEST(cross_entropy_takes_huge_and_infinitely_small_logits)
{
    sn_tensor *logits = VECTOR(1e6f, 1e6f, -INFINITY);
    sn_tensor *target = sn_select(cx, IDS(1), 0, 0);
    expect_near(sn_item(cx, sn_cross_entropy(cx, logits, target, NULL)), log(2), 1e-6);
}

TEST(a_loss_with_every_target_ignored_is_zero_with_a_zero_gradient)
{
    sn_tensor *x = LEAF(NORMAL(2, 3));
    sn_tensor *weight = LEAF(NORMAL(5, 3));
    sn_tensor *targets = IDS(SN_IGNORE, SN_IGNORE);
    int64_t scored = -1;
    sn_tensor *loss =
        sn_head_loss(cx, x, weight, NULL, targets, &(sn_loss_opts){.scored = &scored});
    sn_backward(cx, loss, NULL);
    expect(scored == 0);
    expect(sn_item(cx, loss) == 0);
    expect(largest(sn_tensor_grad(x)) == 0);
    expect(largest(sn_tensor_grad(weight)) == 0);
}

TEST(a_loss_counts_its_hits_with_ties_going_to_the_first)
{
    const float rows[4][2] = {{1, 2}, {5, 5}, {5, 5}, {9, 0}};
    sn_tensor *logits = sn_tensor_new(cx, SN_F32, SN_DIMS(4, 2), rows);
    sn_tensor *targets = IDS(1, 0, 1, SN_IGNORE); /* a hit, a hit, a miss, and none */
    int64_t correct = -1;
    sn_cross_entropy(cx, logits, targets, &(sn_loss_opts){.correct = &correct});
    expect(correct == 2);
}

TEST(a_target_outside_the_vocabulary_is_named)
{
    sn_cross_entropy(cx, NORMAL(2, 4), IDS(0, -1), NULL);
    expect_error(SN_ERR_RANGE, "-1, at position 1");
}

TEST(the_fused_head_never_holds_all_of_its_logits)
{
    restart((sn_ctx_opts){.threads = 2});
    const int64_t size = 4096; /* of the rows and of the classes, since x is the weight too */
    const int64_t logits_bytes = size * size * (int64_t)sizeof(float);
    sn_tensor *x = NORMAL(size, 4);
    int64_t before = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    sn_ctx_reset_peak(cx);
    sn_require_grad(cx, x, true);
    sn_tensor *targets = sn_randint(cx, SN_DIMS(size), (int32_t)size);
    sn_backward(cx, sn_head_loss(cx, x, x, NULL, targets, NULL), NULL);
    expect(largest(sn_select(cx, sn_tensor_grad(x), 0, 0)) > 0);
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) - before < logits_bytes / 10);
}
