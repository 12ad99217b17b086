/* A small model around a layer of one's own, and some pieces of such layers. */
#include "tests/support/zoo.h"

static sn_tensor *specimen_forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                   const sn_forward_opts *opts)
{
    (void)self, (void)opts;
    const specimen *own = state;
    return own->layer(c, x, own->leaks);
}

sn_module *specimen_new(sn_module *parent, const char *name, specimen *own)
{
    return sn_module_new(cx, parent, name, &(sn_module_class){.forward = specimen_forward}, own);
}

sn_module *zoo_model(specimen *own, bool takes_ids)
{
    const sn_linear_layer_opts square = {.in = ZOO_WIDTH, .out = ZOO_WIDTH};
    const sn_embedding_layer_opts table = {.vocab = ZOO_VOCAB, .width = ZOO_WIDTH};
    sn_module *model = sn_sequential_new(cx, NULL, NULL);
    if (takes_ids)
        sn_embedding_layer_new(cx, model, "in", &table);
    else
        sn_linear_layer_new(cx, model, "in", &square);
    sn_module *block = sn_sequential_new(cx, model, "block");
    sn_linear_layer_new(cx, block, "before", &square);
    specimen_new(block, "own", own);
    sn_linear_layer_new(cx, block, "after", &square);
    sn_linear_layer_new(cx, model, "out",
                        &(sn_linear_layer_opts){.in = ZOO_WIDTH, .out = ZOO_VOCAB});
    return randomised(model);
}

sn_tensor *delayed(sn_ctx *c, sn_tensor *x, int64_t count)
{
    sn_tensor *zeros = sn_zeros(c, SN_DIMS(sn_tensor_dim(x, 0), llabs(count), sn_tensor_dim(x, 2)));
    if (count < 0)
        return sn_concat(c, SN_TENSORS(sn_slice(c, x, 1, -count, SN_END, 1), zeros), 1);
    return sn_concat(c, SN_TENSORS(zeros, sn_slice(c, x, 1, 0, -count, 1)), 1);
}

sn_tensor *running_mean(sn_ctx *c, sn_tensor *x)
{
    sn_tensor *ones = sn_full(c, SN_DIMS(sn_tensor_dim(x, 1), 1), 1);
    return sn_div(c, sn_cumsum(c, x, 1), sn_cumsum(c, ones, 0));
}

sn_tensor *detached_peek(sn_ctx *c, sn_tensor *x, bool leaks)
{
    return sn_add(c, x, sn_detach(c, delayed(c, x, leaks ? -1 : 1)));
}

bool is_training(sn_ctx *c)
{
    bool training = sn_set_training(c, false);
    sn_set_training(c, training);
    return training;
}
