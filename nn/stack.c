/* The plain stack, and the choice of what stacks keep for the backward pass. */
#include "nn/module.h"

static void destroy_bound(void *object)
{
    sn_bound *bound = object;
    sn_release(bound->opts.mask);
    sn_release(bound->opts.memory);
    sn_release(bound->opts.memory_mask);
    sn_release(bound->opts.target);
    sn_release(bound->opts.target_mask);
    sn_release(bound->opts.cache);
    sn_release(bound->opts.extras);
    sn_release(bound->module);
}

sn_bound *sn_bind(sn_ctx *cx, sn_module *module, const sn_forward_opts *opts)
{
    sn_bound *bound = sn_alloc(cx, sizeof *bound, destroy_bound);
    if (!bound)
        return NULL;
    *bound = (sn_bound){.module = sn_retain(module), .opts = *opts};
    sn_retain(opts->mask);
    sn_retain(opts->memory);
    sn_retain(opts->memory_mask);
    sn_retain(opts->target);
    sn_retain(opts->target_mask);
    sn_retain(opts->cache);
    sn_retain(opts->extras);
    return bound;
}

sn_tensor *sn_call_bound(sn_ctx *cx, void *bound, sn_tensor *const *inputs)
{
    const sn_bound *call = bound;
    return sn_forward(cx, call->module, inputs[0], &call->opts);
}

sn_tensor *sn_run_layer(sn_ctx *cx, const sn_module *stack, sn_module *layer, sn_tensor *x,
                        const sn_forward_opts *opts)
{
    if (stack->activations != SN_MEMORY_RECOMPUTE)
        return sn_forward(cx, layer, x, opts);
    /* The masks go in as inputs too, so that a change to them is noticed. */
    return sn_recompute_object(cx, sn_call_bound, sn_bind(cx, layer, opts),
                               SN_TENSORS(x, opts->mask, opts->memory_mask));
}

static sn_tensor *sequential_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                     const sn_forward_opts *opts)
{
    (void)state;
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < self->child_count; i++) {
        sn_tensor *y = sn_run_layer(cx, self, self->children[i].module, x, opts);
        x = sn_scope_keep(cx, scope, y); /* which frees the layer's input, unless it is saved */
    }
    return x;
}

sn_module *sn_sequential_new(sn_ctx *cx, sn_module *parent, const char *name)
{
    static const sn_module_class type = {.forward = sequential_forward};
    sn_module *stack = sn_module_new(cx, parent, name, &type, NULL);
    if (stack)
        stack->stack = SN_PLAIN_STACK;
    return stack;
}

static sn_stack_kind ablest_stack(const sn_module *module)
{
    sn_stack_kind kind = module->stack;
    for (int64_t i = 0; i < module->child_count; i++) {
        sn_stack_kind inner = ablest_stack(module->children[i].module);
        if (inner > kind)
            kind = inner;
    }
    return kind;
}

static void set_mode(sn_module *module, sn_memory_mode mode)
{
    module->activations = mode;
    if (mode == SN_MEMORY_STREAM)
        mode = SN_MEMORY_DEFAULT; /* within a segment */
    if (module->stack && mode == SN_MEMORY_RECOMPUTE)
        mode = SN_MEMORY_STORE; /* or stacks inside its layers would be run a third time */
    for (int64_t i = 0; i < module->child_count; i++)
        set_mode(module->children[i].module, mode);
}

sn_status sn_module_set_memory_mode(sn_ctx *cx, sn_module *module, sn_memory_mode mode)
{
    if (!SN_GIVEN(cx, "activations", module) ||
        !sn_check_range(cx, "activations", "mode", mode, 0, SN_MEMORY_STREAM))
        return sn_error(cx);
    sn_stack_kind kind = ablest_stack(module);
    if (mode == SN_MEMORY_REBUILD && kind != SN_REVERSIBLE_STACK)
        return sn_fail(cx, SN_ERR_ARGUMENT,
                       "activations: only a reversible model can rebuild them; this one can store "
                       "or recompute");
    if (mode == SN_MEMORY_RECOMPUTE && kind == SN_NO_STACK)
        return sn_fail(cx, SN_ERR_ARGUMENT,
                       "activations: the model has no stack of layers to recompute");
    if (mode == SN_MEMORY_STREAM && !module->can_stream)
        return sn_fail(cx, SN_ERR_ARGUMENT,
                       "activations: only a language model with gated, chunked or Linformer "
                       "attention can stream them; softmax attention needs all earlier keys");
    set_mode(module, mode);
    return SN_OK;
}
