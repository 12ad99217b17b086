/* A layer of one's own in a stock language model, which trains and then generates. */
#include <sennit/sennit.h>

#include <string.h>

enum {
    WIDTH = 32,
    SEQ = 32
};

/* A token shift: y[t] = x[t] + gain * x[t - 1]. x, y: [B, T, WIDTH] */
static sn_tensor *shift_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)state;
    (void)opts;
    sn_tensor *start = sn_zeros(cx, SN_DIMS(sn_tensor_dim(x, 0), 1, WIDTH));
    sn_tensor *earlier = sn_slice(cx, sn_concat(cx, SN_TENSORS(start, x), 1), 1, 0, -1, 1);
    return sn_add(cx, x, sn_mul(cx, earlier, sn_module_param(cx, self, "gain")));
}

static sn_module *model_with_shift(sn_ctx *cx)
{
    sn_lm_opts shape = {.layers = 2, .width = WIDTH, .heads = 2, .seq = SEQ};
    sn_module *model = sn_lm_new(cx, &shape);
    sn_module_class type = {.forward = shift_forward};
    sn_module *shift = sn_module_new(cx, NULL, "shift", &type, NULL);
    sn_param_new(cx, shift, "gain", SN_DIMS(WIDTH), NULL); /* zeros: it starts as the identity */
    sn_lm_insert_layer(cx, model, 1, "shift", shift);
    return model;
}

static sn_tensor *ids_of(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text)
{
    return sn_encode(cx, tokenizer, text, (int64_t)strlen(text), NULL);
}

int main(void)
{
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *model = model_with_shift(cx);
    const sn_tokenizer *bytes = sn_lm_tokenizer(cx, model);
    sn_tensor *text = ids_of(cx, bytes, "A sennit is a braid of plaited cord.");
    sn_trainer_opts training = {
        .model = model,
        .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 0.01}),
        .data = sn_data_windows(cx, text, &(sn_data_opts){.seq = SEQ}),
        .steps = 200,
    };
    sn_trainer_fit(cx, sn_trainer_new(cx, &training));

    sn_tensor *prompt = ids_of(cx, bytes, "A sennit");
    sn_tensor *added = NULL;
    sn_generate_opts how = {.tokens = 22, .greedy = true};
    sn_generate(cx, model, SN_TENSORS(prompt), &added, &how);
    const char *completion = sn_decode(cx, bytes, added, NULL);

    sn_tensor *states =
        sn_lm_hidden_states(cx, model, sn_reshape(cx, prompt, SN_DIMS(1, -1)), NULL);
    sn_tensor *norms = sn_l2_norm(cx, states, SN_DIMS(1, 2, 3), false); /* [layers + 1] */

    sn_status status = sn_error(cx);
    if (status == SN_OK) {
        printf("A sennit%s\nnorms of the hidden states: ", completion);
        sn_tensor_print(cx, norms, stdout);
    } else {
        fprintf(stderr, "%s\n", sn_error_message(cx));
    }
    sn_ctx_free(cx);
    return status != SN_OK;
}
