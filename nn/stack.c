/* The plain stack, the choice of what stacks keep for the backward pass, and the layers that users
 * add to them. */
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

sn_tensor *sn_run_inserted(sn_ctx *cx, const sn_module *stack, sn_module *layer, sn_tensor *x,
                           const sn_forward_opts *opts)
{
    sn_tensor *y = sn_run_layer(cx, stack, layer, x, opts);
    if (!y)
        return NULL;
    if (y->dtype == SN_F32 && sn_same_dims(y->shape, x->shape))
        return y;
    sn_fail(cx, SN_ERR_SHAPE, "an inserted layer must return f32 %s, like its input, not %s %s",
            SN_SHOW(x->shape), sn_dtype_name(y->dtype), SN_SHOW(y->shape));
    sn_locate_error(cx, layer);
    return NULL;
}

sn_tensor *sn_run_plain_stack(sn_ctx *cx, sn_module *stack, sn_tensor *x,
                              const sn_forward_opts *opts, sn_tensor **outputs)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < stack->child_count; i++) {
        const sn_child *child = &stack->children[i];
        if (child->inserted)
            x = sn_run_inserted(cx, stack, child->module, x, opts);
        else
            x = sn_run_layer(cx, stack, child->module, x, opts);
        if (outputs)
            outputs[i] = x;
        else
            x = sn_scope_keep(cx, scope, x); /* which frees the layer's input, unless it is saved */
    }
    return x;
}

static sn_tensor *sequential_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                     const sn_forward_opts *opts)
{
    (void)state;
    return sn_run_plain_stack(cx, self, x, opts, NULL);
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

static sn_memory_mode mode_of_children(const sn_module *module)
{
    if (module->activations == SN_MEMORY_STREAM)
        return SN_MEMORY_DEFAULT; /* within a segment */
    if (module->stack && module->activations == SN_MEMORY_RECOMPUTE)
        return SN_MEMORY_STORE; /* or stacks inside its layers would be run a third time */
    return module->activations;
}

static void set_mode(sn_module *module, sn_memory_mode mode)
{
    module->activations = mode;
    for (int64_t i = 0; i < module->child_count; i++)
        set_mode(module->children[i].module, mode_of_children(module));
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
                       "activations: only a whole language model can stream them, and only with "
                       "gated, chunked or Linformer attention; softmax attention needs all earlier "
                       "keys");
    if (mode == SN_MEMORY_STREAM && !sn_check_layers_can_stream(cx, module))
        return sn_error(cx);
    set_mode(module, mode);
    return SN_OK;
}

/* Users' layers */

sn_status sn_stack_insert(sn_ctx *cx, sn_module *stack, int64_t index, const char *name,
                          sn_module *layer)
{
    if (sn_module_add_child(cx, stack, name, layer) != SN_OK)
        return sn_error(cx);
    int64_t last = stack->child_count - 1;
    sn_child child = stack->children[last];
    child.inserted = true;
    for (int64_t i = last; i > index; i--)
        stack->children[i] = stack->children[i - 1];
    stack->children[index] = child;
    if (stack->activations != SN_MEMORY_DEFAULT)
        set_mode(layer, mode_of_children(stack));
    return SN_OK;
}

/* The first child that is a user's layer or holds one, or NULL. */
static const sn_child *toward_added_layer(const sn_module *module)
{
    for (int64_t i = 0; i < module->child_count; i++) {
        const sn_child *child = &module->children[i];
        if (child->added || toward_added_layer(child->module))
            return child;
    }
    return NULL;
}

bool sn_module_has_added_layer(const sn_module *module)
{
    return module && toward_added_layer(module);
}

const char *sn_added_layer(sn_ctx *cx, const sn_module *module)
{
    const sn_child *child = toward_added_layer(module);
    if (!child)
        return NULL;
    if (child->added)
        return child->name;
    return sn_format(cx, "%s.%s", child->name, sn_added_layer(cx, child->module));
}

bool sn_check_layers_can_stream(sn_ctx *cx, const sn_module *model)
{
    const char *added = sn_added_layer(cx, model);
    return SN_CHECK(cx, !added, SN_ERR_UNSUPPORTED,
                    "activations: a model to whose blocks layers were added cannot stream them, "
                    "since \"%s\" might look back across the border of a segment",
                    added);
}
