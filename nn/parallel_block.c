/* A block whose branches run side by side: x + attention(h) + mlp(h), where h is x or its norm. */
#include "nn/layers.h"

typedef struct parallel_block {
    sn_module *input_norm; /* or NULL */
} parallel_block;

static sn_tensor *parallel_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                   const sn_forward_opts *opts)
{
    const parallel_block *block = state;
    sn_tensor *input = block->input_norm ? sn_forward(cx, block->input_norm, x, NULL) : x;
    for (int64_t i = 0; i < self->child_count; i++) {
        sn_module *branch = self->children[i].module;
        if (branch != block->input_norm)
            x = sn_add(cx, x, sn_forward(cx, branch, input, opts));
    }
    return x;
}

sn_module *sn_parallel_block_build(sn_ctx *cx, sn_source source, sn_module *parent,
                                   const char *name, int64_t width, const sn_norm_spec *norm)
{
    static const sn_module_class type = {.forward = parallel_forward};
    parallel_block initial = {0};
    sn_module *module = sn_layer_new(cx, parent, name, &type, &initial, sizeof initial);
    if (!module)
        return NULL;
    parallel_block *block = module->state;
    if (norm)
        block->input_norm = sn_norm_build(cx, source, module, "input_norm", width, *norm);
    return sn_ok(cx) ? module : NULL;
}
