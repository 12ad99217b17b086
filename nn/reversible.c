/* The reversible stack as a module: each child is a layer, and each layer's two children are
 * branches. autograd/reversible.h has the computation.
 *
 * An inserted layer has no branches and cannot be undone. It ends a run of branches, and takes the
 * mean of the streams. Both streams then move by the change that it made:
 *
 *     m = (a + b) / 2,  a += layer(m) - m,  b += layer(m) - m
 *
 * So their mean becomes layer(m), as the one stream of a plain stack would, and an identity moves
 * nothing. */
#include "autograd/reversible.h"
#include "nn/module.h"

#define BRANCHES_PER_LAYER 2

/* Consecutive layers of a stack. An object, which a graph that rebuilds keeps. */
typedef struct layer_run {
    sn_bound *stack;
    sn_module *branches[]; /* they belong to the stack */
} layer_run;

static void destroy_run(void *object)
{
    layer_run *run = object;
    sn_release(run->stack);
}

static sn_tensor *run_branch(sn_ctx *cx, void *object, int64_t n, sn_tensor *x)
{
    const layer_run *run = object;
    return sn_run_layer(cx, run->stack->module, run->branches[n], x, &run->stack->opts);
}

/* Runs the branch directly, since the stack's memory mode may have changed since it first ran. */
static sn_tensor *replay_branch(sn_ctx *cx, void *object, int64_t n, sn_tensor *x)
{
    const layer_run *run = object;
    return sn_forward(cx, run->branches[n], x, &run->stack->opts);
}

static void locate_error_in_branch(sn_ctx *cx, void *object, int64_t n)
{
    const layer_run *run = object;
    sn_locate_error(cx, run->branches[n]);
}

static bool check_layers(sn_ctx *cx, const sn_module *stack)
{
    for (int64_t i = 0; i < stack->child_count; i++) {
        const sn_child *child = &stack->children[i];
        int64_t branches = child->module->child_count;
        if (!SN_CHECK(cx, child->inserted || branches == BRANCHES_PER_LAYER, SN_ERR_STATE,
                      "reversible: a layer must have two children, but \"%s\" has %" PRId64,
                      child->name, branches))
            return false;
    }
    return true;
}

/* Takes the streams through the children from `first` to `end` - 1, of which none is inserted. */
static void run_layers(sn_ctx *cx, sn_bound *stack, int64_t first, int64_t end, sn_streams *streams)
{
    int64_t branch_count = BRANCHES_PER_LAYER * (end - first);
    size_t bytes = sizeof(layer_run) + (size_t)branch_count * sizeof(sn_module *);
    layer_run *run = sn_alloc(cx, bytes, destroy_run);
    if (!run)
        return;
    run->stack = sn_retain(stack);
    for (int64_t n = 0; n < branch_count; n++) {
        const sn_module *layer = stack->module->children[first + n / BRANCHES_PER_LAYER].module;
        run->branches[n] = layer->children[n % BRANCHES_PER_LAYER].module;
    }
    sn_memory_mode mode = stack->module->activations;
    sn_reversible branches = {
        .branch_count = branch_count,
        .rebuild = mode == SN_MEMORY_DEFAULT || mode == SN_MEMORY_REBUILD,
        .watched = SN_TENSORS(stack->opts.mask, stack->opts.memory_mask),
        .object = run,
        .run = run_branch,
        .replay = replay_branch,
        .locate_error = locate_error_in_branch,
    };
    sn_run_branches(cx, &branches, streams);
}

static void run_inserted(sn_ctx *cx, const sn_bound *stack, sn_module *layer, sn_streams *streams)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *mean = sn_streams_mean(cx, streams);
    sn_tensor *result = sn_run_inserted(cx, stack->module, layer, mean, &stack->opts);
    sn_shift_streams(cx, streams, sn_sub(cx, result, mean));
    sn_locate_error(cx, layer);
    sn_scope_close(cx, scope);
}

/* The first inserted child from `first` on, or else the number of children. */
static int64_t next_inserted(const sn_module *stack, int64_t first)
{
    int64_t i = first;
    while (i < stack->child_count && !stack->children[i].inserted)
        i++;
    return i;
}

sn_tensor *sn_run_reversible_stack(sn_ctx *cx, sn_module *stack, sn_tensor *x,
                                   const sn_forward_opts *opts, sn_tensor **outputs)
{
    if (!check_layers(cx, stack))
        return NULL;
    sn_bound *bound = sn_bind(cx, stack, opts);
    sn_streams *streams = sn_streams_new(cx, x);
    int64_t first = 0;
    while (first < stack->child_count && sn_ok(cx)) {
        int64_t end = first + 1;
        if (stack->children[first].inserted) {
            run_inserted(cx, bound, stack->children[first].module, streams);
        } else {
            if (!outputs)
                end = next_inserted(stack, first);
            run_layers(cx, bound, first, end, streams);
        }
        if (outputs)
            outputs[first] = sn_streams_mean(cx, streams);
        first = end;
    }
    return sn_streams_mean(cx, streams);
}

static sn_tensor *reversible_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                     const sn_forward_opts *opts)
{
    (void)state;
    return sn_run_reversible_stack(cx, self, x, opts, NULL);
}

sn_module *sn_reversible_new(sn_ctx *cx, sn_module *parent, const char *name)
{
    static const sn_module_class type = {.forward = reversible_forward};
    sn_module *stack = sn_module_new(cx, parent, name, &type, NULL);
    if (stack)
        stack->stack = SN_REVERSIBLE_STACK;
    return stack;
}
