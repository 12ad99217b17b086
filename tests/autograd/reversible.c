/* The reversible computation over plain functions. tests/nn/reversible.c has it over modules. */
#include "autograd/reversible.h"
#include "tests/support/test.h"

#define BRANCHES 4
#define NO_BRANCH (-1)

typedef struct branches {
    int64_t failing; /* the branch that gives a wrong shape */
    int64_t located; /* the branch that an error was put down to */
    bool *destroyed;
} branches;

static void destroy_branches(void *object)
{
    branches *state = object;
    if (state->destroyed)
        *state->destroyed = true;
}

/* Branch n multiplies by n + 1. */
static sn_tensor *scale_branch(sn_ctx *c, void *object, int64_t n, sn_tensor *x)
{
    const branches *state = object;
    if (n == state->failing)
        return sn_scalar(c, 0);
    return sn_scale(c, x, (double)n + 1);
}

static void note_branch(sn_ctx *c, void *object, int64_t n)
{
    (void)c;
    branches *state = object;
    state->located = n;
}

static sn_reversible rebuilding_stack(void)
{
    branches *state = sn_alloc(cx, sizeof *state, destroy_branches);
    state->failing = NO_BRANCH;
    state->located = NO_BRANCH;
    return (sn_reversible){
        .branch_count = BRANCHES,
        .rebuild = true,
        .object = state,
        .run = scale_branch,
        .replay = scale_branch,
        .locate_error = note_branch,
    };
}

static sn_tensor *run_whole(const sn_reversible *stack, sn_tensor *x)
{
    sn_streams *streams = sn_streams_new(cx, x);
    sn_run_branches(cx, stack, streams);
    return sn_streams_mean(cx, streams);
}

/* In multiples of x: a = 1 + 1 = 2, b = 1 + 2 a = 5, a = 2 + 3 b = 17, and b = 5 + 4 a = 73. */
static void expect_45_times_x(const sn_reversible *stack)
{
    sn_tensor *x = LEAF(VECTOR(1, -2));
    sn_tensor *y = run_whole(stack, x);
    sn_backward(cx, TOTAL(y), NULL);
    expect_values(y, 45, -90);
    expect_values(sn_tensor_grad(x), 45, 45);
}

TEST(a_rebuilding_stack_gives_the_mean_of_its_streams_and_its_gradient)
{
    sn_reversible stack = rebuilding_stack();
    expect_45_times_x(&stack);
}

TEST(a_storing_stack_gives_the_same_and_replays_nothing)
{
    sn_reversible stack = rebuilding_stack();
    stack.rebuild = false;
    stack.replay = NULL;
    expect_45_times_x(&stack);
}

TEST(the_object_lives_exactly_as_long_as_the_graph)
{
    static bool destroyed;
    sn_scope scope = sn_scope_open(cx);
    sn_reversible stack = rebuilding_stack();
    branches *state = stack.object;
    state->destroyed = &destroyed;
    sn_scope_keep(cx, scope, run_whole(&stack, LEAF(VECTOR(1))));
    expect(!destroyed);
    sn_scope_close(cx, scope);
    expect(destroyed);
}

TEST(rebuilding_notices_a_watched_tensor_that_changed_meanwhile)
{
    sn_tensor *mask = VECTOR(1, 1, 0);
    sn_reversible stack = rebuilding_stack();
    stack.watched = SN_TENSORS(NULL, mask);
    sn_tensor *y = run_whole(&stack, LEAF(VECTOR(1)));
    sn_assign(cx, mask, sn_scalar(cx, 1));
    sn_backward(cx, y, NULL);
    expect_error(SN_ERR_STATE,
                 "reversible stack: a [3] tensor that it saved has since been changed");
}

TEST(a_result_of_the_wrong_shape_is_put_down_to_its_branch)
{
    sn_reversible stack = rebuilding_stack();
    branches *state = stack.object;
    state->failing = 2;
    run_whole(&stack, VECTOR(1, 2));
    expect_error(SN_ERR_SHAPE, "reversible: result is [], but must be [2]");
    expect(state->located == 2);
}
