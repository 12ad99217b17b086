/* A language model of one's own, made of causal convolutions, under the causality monitor.
 *
 *     own_model FILE
 *
 * It learns to predict the next byte of a text. docs/guide-c.md walks through it. */
#include <sennit/sennit.h>

enum {
    VOCAB = 256,
    WIDTH = 64,
    KERNEL = 5,
    SEQ = 64,
    STEPS = 400
};

#define TRAINED 0.9 /* the share of the text; its end is held out */

/* x + gelu(conv(norm(x))), on [B, T, WIDTH] */
static sn_tensor *block_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *normed = sn_forward(cx, sn_module_child(cx, self, "norm"), x, opts);
    sn_tensor *mixed = sn_forward(cx, sn_module_child(cx, self, "conv"), normed, opts);
    return sn_add(cx, x, sn_gelu(cx, mixed));
}

static void add_block(sn_ctx *cx, sn_module *model, const char *name)
{
    sn_module_class type = {.forward = block_forward};
    sn_module *block = sn_module_new(cx, model, name, &type, NULL);
    sn_norm_layer_new(cx, block, "norm", &(sn_norm_layer_opts){.width = WIDTH});
    sn_conv_layer_opts conv = {.in = WIDTH, .out = WIDTH, .kernel = KERNEL, .causal = true};
    sn_conv_layer_new(cx, block, "conv", &conv);
}

/* Ids [B, T] to logits [B, T, VOCAB]. */
static sn_module *model_new(sn_ctx *cx)
{
    sn_module *model = sn_sequential_new(cx, NULL, NULL);
    sn_embedding_layer_opts table = {.vocab = VOCAB, .width = WIDTH, .deviation = 1};
    sn_embedding_layer_new(cx, model, "tokens", &table);
    add_block(cx, model, "first");
    add_block(cx, model, "second");
    sn_linear_layer_new(cx, model, "head", &(sn_linear_layer_opts){.in = WIDTH, .out = VOCAB});
    return model;
}

static sn_tensor *next_byte_loss(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch,
                                 double *weight, sn_dict *sums)
{
    (void)state, (void)sums;
    sn_tensor *logits = sn_forward(cx, model, sn_dict_tensor(cx, batch, "inputs"), NULL);
    sn_tensor *targets = sn_dict_tensor(cx, batch, "targets");
    *weight = (double)sn_tensor_count(targets);
    return sn_cross_entropy(cx, logits, targets, &(sn_loss_opts){.reduction = SN_REDUCE_SUM});
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: own_model FILE\n");
        return 2;
    }
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_tensor *bytes = sn_ids_open(cx, argv[1], NULL);
    sn_module *model = model_new(cx);
    sn_trainer_opts opts = {
        .model = model,
        .loss = next_byte_loss,
        .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 0.01}),
        .data = sn_data_windows(cx, bytes, &(sn_data_opts){.seq = SEQ, .to = TRAINED}),
        .val = sn_data_windows(cx, bytes, &(sn_data_opts){.seq = SEQ, .from = TRAINED}),
        .batch = 16,
        .steps = STEPS,
    };
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_causality_opts watch = {.vocab = VOCAB, .every = 100};
    sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, &watch));

    if (sn_trainer_fit(cx, trainer) != SN_OK) {
        fprintf(stderr, "%s\n", sn_error_message(cx));
        sn_ctx_free(cx);
        return 1;
    }
    printf("validation loss %.2f\n", sn_dict_real(cx, sn_trainer_latest(trainer), "val/loss"));
    const sn_dict *warnings = sn_trainer_warnings(trainer);
    if (sn_dict_kind(warnings, SN_LEAK_WARNING))
        printf("leak: %s\n", sn_dict_text(cx, warnings, SN_LEAK_WARNING));
    else
        printf("no leak\n");
    sn_ctx_free(cx);
    return 0;
}
