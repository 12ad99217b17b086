/* Trains an encoder-decoder to reverse sequences of digits, and decodes held-out ones with it. */
#include <sennit/sennit.h>

enum {
    LENGTH = 8,
    DIGITS = 10,
    START = DIGITS,
    WIDTH = 32,
    HELD_OUT = 200
};

static sn_tensor *forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *source,
                          const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *hidden = sn_forward(cx, sn_module_child(cx, self, "body"), source, opts);
    return sn_forward(cx, sn_module_child(cx, self, "head"), hidden, NULL);
}

static sn_tensor *starts(sn_ctx *cx, sn_tensor *source)
{
    return sn_cast(cx, sn_full(cx, SN_DIMS(sn_tensor_dim(source, 0), 1), START), SN_I32);
}

static sn_tensor *reversed(sn_ctx *cx, sn_tensor *source)
{
    sn_tensor *columns[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        columns[i] = sn_select(cx, source, 1, LENGTH - 1 - i);
    return sn_stack(cx, (sn_tensors){LENGTH, columns}, 1);
}

/* The decoder reads the answer so far, and is scored on its next digit. */
static sn_tensor *loss(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch, double *weight,
                       sn_dict *sums)
{
    (void)state, (void)sums;
    sn_tensor *source = sn_dict_tensor(cx, batch, "source"), *answer = reversed(cx, source);
    sn_tensor *so_far =
        sn_concat(cx, SN_TENSORS(starts(cx, source), sn_slice(cx, answer, 1, 0, -1, 1)), 1);
    *weight = (double)sn_tensor_count(answer);
    sn_tensor *logits = sn_forward(cx, model, source, &(sn_forward_opts){.target = so_far});
    return sn_cross_entropy(cx, logits, answer, &(sn_loss_opts){.reduction = SN_REDUCE_SUM});
}

static sn_module *new_model(sn_ctx *cx)
{
    sn_attention_layer_opts full = {.heads = 2}, causal = {.heads = 2, .causal = true};
    sn_mlp_layer_opts mlp = {.activation = SN_ACTIVATION_GELU};
    sn_blocks_opts stacks[2] = {{.layers = 1,
                                 .width = WIDTH,
                                 .attention = &full,
                                 .mlp = &mlp,
                                 .vocab = DIGITS + 1,
                                 .seq = LENGTH,
                                 .positions = SN_POSITIONS_LEARNED,
                                 .pre_norm = true}};
    stacks[1] = stacks[0];
    stacks[1].decoder = true;
    stacks[1].attention = &causal;
    stacks[1].cross = &full;

    sn_module *model =
        sn_module_new(cx, NULL, NULL, &(sn_module_class){.forward = forward, .loss = loss}, NULL);
    sn_transformer_new(cx, model, "body", stacks, 2);
    sn_linear_layer_new(cx, model, "head", &(sn_linear_layer_opts){.in = WIDTH, .out = DIGITS});
    return model;
}

static sn_tensor *decode(sn_ctx *cx, sn_module *model, sn_tensor *source)
{
    sn_tensor *so_far = starts(cx, source);
    for (int i = 0; i < LENGTH; i++) {
        sn_tensor *logits = sn_forward(cx, model, source, &(sn_forward_opts){.target = so_far});
        sn_tensor *next = sn_argmax(cx, sn_select(cx, logits, 1, -1), SN_DIMS(1), true);
        so_far = sn_concat(cx, SN_TENSORS(so_far, next), 1);
    }
    return sn_slice(cx, so_far, 1, 1, SN_END, 1);
}

int main(void)
{
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *model = new_model(cx);
    sn_dict *rows = sn_dict_new(cx);
    sn_dict_set_tensor(cx, rows, "source", sn_randint(cx, SN_DIMS(16000, LENGTH), DIGITS));
    sn_optim *adamw = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 5e-3});
    sn_trainer_opts run = {.model = model,
                           .optim = adamw,
                           .data = sn_data_rows(cx, rows),
                           .steps = 500,
                           .batch = 32,
                           .clip = 1};
    sn_trainer_fit(cx, sn_trainer_new(cx, &run));

    sn_set_recording(cx, false);
    sn_tensor *source = sn_randint(cx, SN_DIMS(HELD_OUT, LENGTH), DIGITS),
              *answer = decode(cx, model, source);
    sn_tensor *errors =
        sn_sub(cx, sn_cast(cx, answer, SN_F32), sn_cast(cx, reversed(cx, source), SN_F32));
    sn_tensor *right = sn_equal(cx, sn_l2_norm(cx, errors, SN_DIMS(1), false), sn_scalar(cx, 0));
    double share = sn_item(cx, sn_mean(cx, right, SN_ALL_AXES, false));
    sn_tensor_print(
        cx, sn_stack(cx, SN_TENSORS(sn_select(cx, source, 0, 0), sn_select(cx, answer, 0, 0)), 0),
        stdout);

    sn_status status = sn_error(cx);
    if (status == SN_OK)
        printf("reversed %.1f%% of %d held-out sequences\n", 100 * share, HELD_OUT);
    else
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
