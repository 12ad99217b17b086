/* A block whose branches run side by side: x + attention(h) + mlp(h), where h is the norm of x. */
#include "nn/layers.h"

static sn_tensor *parallel_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                   const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *normed = sn_forward(cx, self->children[0].module, x, NULL);
    for (int64_t i = 1; i < self->child_count; i++)
        x = sn_add(cx, x, sn_forward(cx, self->children[i].module, normed, opts));
    return x;
}

sn_module *sn_parallel_block_build(sn_ctx *cx, sn_source source, sn_module *parent,
                                   const char *name, int64_t width, sn_norm_spec norm)
{
    static const sn_module_class type = {.forward = parallel_forward};
    sn_module *block = sn_module_new(cx, parent, name, &type, NULL);
    sn_norm_build(cx, source, block, "input_norm", width, norm);
    return sn_ok(cx) ? block : NULL;
}
