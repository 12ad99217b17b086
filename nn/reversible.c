/* The reversible stack as a module: each child is a layer, and each layer's two children are
 * branches. autograd/reversible.h has the computation. */
#include "autograd/reversible.h"
#include "nn/module.h"

#define BRANCHES_PER_LAYER 2

static sn_module *branch_of(const sn_module *stack, int64_t n)
{
    const sn_module *layer = stack->children[n / BRANCHES_PER_LAYER].module;
    return layer->children[n % BRANCHES_PER_LAYER].module;
}

static sn_tensor *run_branch(sn_ctx *cx, void *object, int64_t n, sn_tensor *x)
{
    const sn_bound *stack = object;
    return sn_run_layer(cx, stack->module, branch_of(stack->module, n), x, &stack->opts);
}

/* Runs the branch directly, since the stack's memory mode may have changed since it first ran. */
static sn_tensor *replay_branch(sn_ctx *cx, void *object, int64_t n, sn_tensor *x)
{
    const sn_bound *stack = object;
    return sn_forward(cx, branch_of(stack->module, n), x, &stack->opts);
}

static void locate_error_in_branch(sn_ctx *cx, void *object, int64_t n)
{
    const sn_bound *stack = object;
    sn_locate_error(cx, branch_of(stack->module, n));
}

static bool check_layers(sn_ctx *cx, const sn_module *stack)
{
    for (int64_t i = 0; i < stack->child_count; i++) {
        int64_t branches = stack->children[i].module->child_count;
        if (!SN_CHECK(cx, branches == BRANCHES_PER_LAYER, SN_ERR_STATE,
                      "reversible: a layer must have two children, but \"%s\" has %" PRId64,
                      stack->children[i].name, branches))
            return false;
    }
    return true;
}

static sn_tensor *reversible_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                     const sn_forward_opts *opts)
{
    (void)state;
    if (!check_layers(cx, self))
        return NULL;
    sn_reversible stack = {
        .branch_count = BRANCHES_PER_LAYER * self->child_count,
        .rebuild = self->activations == SN_MEMORY_DEFAULT || self->activations == SN_MEMORY_REBUILD,
        .watched = SN_TENSORS(opts->mask, opts->memory_mask),
        .object = sn_bind(cx, self, opts),
        .run = run_branch,
        .replay = replay_branch,
        .locate_error = locate_error_in_branch,
    };
    return sn_run_reversible(cx, &stack, x);
}

sn_module *sn_reversible_new(sn_ctx *cx, sn_module *parent, const char *name)
{
    static const sn_module_class type = {.forward = reversible_forward};
    sn_module *stack = sn_module_new(cx, parent, name, &type, NULL);
    if (stack)
        stack->stack = SN_REVERSIBLE_STACK;
    return stack;
}
