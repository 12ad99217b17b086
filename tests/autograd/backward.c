/* The backward pass: what sn_backward() and sn_grad() give, what they refuse, and what they hold.
 */
#include "tests/support/test.h"

/* sn_backward() */

TEST(backward_adds_to_the_gradient_of_an_earlier_pass)
{
    sn_tensor *x = LEAF(VECTOR(1, 2));
    sn_backward(cx, TOTAL(sn_mul(cx, x, x)), NULL);
    sn_backward(cx, TOTAL(sn_mul(cx, x, x)), NULL);
    expect_values(sn_tensor_grad(x), 4, 8);
}

TEST(a_cleared_leaf_has_no_gradient)
{
    sn_tensor *x = LEAF(VECTOR(1, 2));
    sn_backward(cx, TOTAL(x), NULL);
    expect_values(sn_tensor_grad(x), 1, 1);
    sn_clear_grad(x);
    expect(sn_tensor_grad(x) == NULL);
}

TEST(leaves_never_share_a_gradient_with_each_other_or_the_seed)
{
    sn_tensor *a = LEAF(VECTOR(1, 2));
    sn_tensor *b = LEAF(VECTOR(3, 4));
    sn_tensor *seed = VECTOR(5, 6);
    sn_backward(cx, sn_add(cx, a, b), &(sn_backward_opts){.seed = seed});
    sn_assign(cx, sn_tensor_grad(a), sn_scalar(cx, 9));
    expect_values(sn_tensor_grad(b), 5, 6);
    expect_values(seed, 5, 6);
}

TEST(an_output_of_several_elements_needs_a_seed)
{
    sn_backward(cx, sn_expand(cx, LEAF(VECTOR(3)), SN_DIMS(2)), NULL);
    expect_error(SN_ERR_SHAPE, "needs a seed");
}

TEST(a_retained_graph_serves_one_more_pass)
{
    sn_tensor *x = LEAF(VECTOR(3));
    sn_tensor *y = sn_mul(cx, x, x);
    sn_backward(cx, y, &(sn_backward_opts){.retain_graph = true});
    sn_backward(cx, y, NULL);
    expect_values(sn_tensor_grad(x), 12);
    sn_backward(cx, y, NULL);
    expect_error(SN_ERR_STATE, "backward of mul: an earlier pass freed what it saved");
}

/* Tracking */

TEST(no_gradient_passes_a_detach)
{
    sn_tensor *x = LEAF(VECTOR(3));
    sn_backward(cx, sn_mul(cx, x, sn_detach(cx, x)), NULL);
    expect_values(sn_tensor_grad(x), 3);
}

TEST(recording_starts_on)
{
    bool was_recording = sn_set_recording(cx, false);
    expect(was_recording);
}

TEST(nothing_is_tracked_while_recording_is_off)
{
    sn_tensor *x = LEAF(VECTOR(3));
    sn_set_recording(cx, false);
    sn_backward(cx, sn_exp(cx, x), NULL);
    expect_error(SN_ERR_STATE, "not tracked");
}

TEST(results_are_tracked_again_once_recording_is_back_on)
{
    sn_tensor *x = LEAF(VECTOR(3));
    sn_set_recording(cx, false);
    sn_set_recording(cx, true);
    expect(sn_is_tracked(sn_exp(cx, x)));
}

TEST(changing_the_memory_of_a_saved_view_fails_the_backward_pass)
{
    sn_tensor *factors = VECTOR(2, 5);
    sn_tensor *y = sn_mul(cx, LEAF(VECTOR(3)), sn_select(cx, factors, 0, 0));
    sn_assign(cx, factors, sn_scalar(cx, 0));
    sn_backward(cx, y, NULL);
    expect_error(SN_ERR_STATE, "changed in place");
}

TEST(a_tracked_result_cannot_be_changed_in_place)
{
    sn_tensor *x = LEAF(VECTOR(3));
    sn_assign(cx, sn_mul(cx, x, sn_scalar(cx, 2)), x);
    expect_error(SN_ERR_STATE, "tracked result");
}

/* sn_grad() */

TEST(grad_sums_over_outputs_for_inputs_that_may_repeat_and_need_not_be_leaves)
{
    sn_tensor *x = LEAF(VECTOR(2));
    sn_tensor *h = sn_mul(cx, LEAF(VECTOR(3)), x);
    sn_tensor *y = sn_mul(cx, h, h);
    sn_tensor *grads[3];
    sn_grad(cx, SN_TENSORS(y, h), SN_TENSORS(x, h, x), grads, NULL);
    expect_values(grads[0], 39); /* 3 (2 h + 1), at h = 6 */
    expect_values(grads[1], 13);
    expect_values(grads[2], 39);
}

TEST(grad_neither_reads_nor_changes_the_gradients_of_leaves)
{
    sn_tensor *w = LEAF(VECTOR(3));
    sn_tensor *x = LEAF(VECTOR(2));
    sn_tensor *h = sn_mul(cx, w, x);
    sn_backward(cx, h, &(sn_backward_opts){.retain_graph = true});
    sn_tensor *grad;
    sn_grad(cx, SN_TENSORS(sn_mul(cx, h, h), h), SN_TENSORS(x), &grad, NULL);
    expect_values(grad, 39);
    expect_values(sn_tensor_grad(w), 2);
    expect_values(sn_tensor_grad(x), 3);
}

TEST(an_unused_input_is_an_error)
{
    sn_tensor *x = LEAF(VECTOR(2));
    sn_tensor *unused = LEAF(VECTOR(1));
    sn_tensor *grads[2];
    sn_grad(cx, SN_TENSORS(sn_exp(cx, x)), SN_TENSORS(x, unused), grads, NULL);
    expect_error(SN_ERR_STATE, "no output depends on input 1");
}

TEST(an_unused_input_that_is_allowed_gets_no_gradient)
{
    sn_tensor *x = LEAF(VECTOR(2));
    sn_tensor *unused = LEAF(VECTOR(1));
    sn_tensor *grads[2];
    sn_grad(cx, SN_TENSORS(sn_neg(cx, x)), SN_TENSORS(x, unused), grads,
            &(sn_grad_opts){.allow_unused = true});
    expect_values(grads[0], -1);
    expect(grads[1] == NULL);
}

/* Memory */

TEST(backward_frees_what_was_saved_as_it_goes)
{
    const int64_t count = 1 << 16;
    const int64_t tensor_bytes = count * (int64_t)sizeof(float);
    const int layers = 20;
    sn_tensor *x = LEAF(NORMAL(count));
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = x;
    for (int i = 0; i < layers; i++)
        y = sn_tanh(cx, y);
    y = sn_scope_keep(cx, scope, TOTAL(y));
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) > layers * tensor_bytes);

    sn_backward(cx, y, NULL);
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) < 3 * tensor_bytes);
    expect(largest(sn_tensor_grad(x)) > 0);
}

TEST(a_chain_of_a_million_nodes_needs_no_deep_stack)
{
    sn_tensor *x = LEAF(sn_scalar(cx, 1));
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = x;
    for (int i = 0; i < 1000000; i++)
        y = sn_scope_keep(cx, scope, sn_neg(cx, y));
    sn_tensor *grad;
    sn_grad(cx, SN_TENSORS(y), SN_TENSORS(x), &grad, NULL);
    expect_values(grad, 1);
}

#define FAN 40

/* FAN x, through FAN nodes that all wait in the queue at once, so that it grows several times. */
static sn_tensor *fan_out(sn_tensor *x)
{
    sn_tensor *copies[FAN];
    for (int i = 0; i < FAN; i++)
        copies[i] = sn_clone(cx, x);
    return TOTAL(sn_concat(cx, (sn_tensors){.count = FAN, .at = copies}, 0));
}

/* An allocator that refuses once *state, the calls that it has left, is 0. */
static void *allocate_rationed(void *state, size_t bytes, size_t alignment)
{
    int64_t *calls_left = state;
    if (*calls_left == 0)
        return NULL;
    *calls_left -= 1;
    void *memory;
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void deallocate_rationed(void *state, void *memory, size_t bytes)
{
    (void)state;
    (void)bytes;
    free(memory);
}

TEST(a_warm_pass_calls_no_allocator_as_its_queue_grows)
{
    sn_tensor *x = LEAF(VECTOR(1));
    sn_scope scope = sn_scope_open(cx);
    sn_backward(cx, fan_out(x), NULL);
    sn_scope_close(cx, scope);

    int64_t allocations = sn_ctx_stat(cx, SN_STAT_SYSTEM_ALLOCATIONS);
    sn_backward(cx, fan_out(x), NULL);
    expect(sn_ctx_stat(cx, SN_STAT_SYSTEM_ALLOCATIONS) == allocations);
    expect_values(sn_tensor_grad(x), 2 * FAN);
}

TEST(a_pass_that_runs_out_of_memory_at_any_point_can_be_run_again)
{
    static int64_t calls_left = INT64_MAX; /* the context outlives this function */
    restart((sn_ctx_opts){.allocate = allocate_rationed,
                          .deallocate = deallocate_rationed,
                          .allocator_state = &calls_left,
                          .unpooled = true});
    const sn_backward_opts retained = {.retain_graph = true};
    sn_tensor *x = LEAF(VECTOR(1));
    sn_tensor *y = fan_out(x);

    int64_t failures = 0;
    while (true) {
        calls_left = failures;
        sn_status status = sn_backward(cx, y, &retained);
        calls_left = INT64_MAX;
        if (status == SN_OK)
            break;
        expect(status == SN_ERR_MEMORY);
        failures++;

        sn_error_clear(cx);
        sn_clear_grad(x);
        sn_backward(cx, y, &retained);
        expect_values(sn_tensor_grad(x), FAN);
    }
    expect(failures > FAN);
}
