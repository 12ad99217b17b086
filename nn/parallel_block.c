/* GPT-J's block: x + attention(h) + mlp(h), where h is the norm of x. */
#include "nn/layers.h"

static sn_tensor *parallel_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                   const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *h = sn_forward(cx, self->children[0].module, x, NULL);
    for (int64_t i = 1; i < self->child_count; i++)
        x = sn_add(cx, x, sn_forward(cx, self->children[i].module, h, opts));
    return x;
}

sn_module *sn_parallel_block_new(sn_ctx *cx, sn_module *parent, const char *name,
                                 const sn_norm_layer_opts *norm)
{
    sn_module *block =
        sn_module_new(cx, parent, name, &(sn_module_class){.forward = parallel_forward}, NULL);
    return sn_norm_layer_new(cx, block, "input_norm", norm) ? block : NULL;
}
