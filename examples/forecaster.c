/* A model of one's own on a numeric series, with the trainer and the causality monitor. It predicts
 * the next reading of a sensor that sees two waves. */
#include <sennit/sennit.h>

#include <math.h>

enum {
    READINGS = 4000,
    SEQ = 32,
    WIDTH = 32
};

/* [B, T, 1] to the same. The blocks take any sequence of vectors when they have no vocabulary. */
static sn_module *forecaster_new(sn_ctx *cx)
{
    sn_blocks_opts blocks = {
        .layers = 2,
        .width = WIDTH,
        .attention = &(sn_attention_layer_opts){.heads = 2, .rotary = 8, .causal = true},
        .mlp = &(sn_mlp_layer_opts){.activation = SN_ACTIVATION_GELU},
        .pre_norm = true,
    };
    sn_module *model = sn_sequential_new(cx, NULL, NULL);
    sn_linear_layer_new(cx, model, "in", &(sn_linear_layer_opts){.in = 1, .out = WIDTH});
    sn_transformer_new(cx, model, "body", &blocks, 1);
    sn_linear_layer_new(cx, model, "out",
                        &(sn_linear_layer_opts){.in = WIDTH, .out = 1, .deviation = SN_ZERO});
    return model;
}

static sn_tensor *squared_error(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch,
                                double *weight, sn_dict *sums)
{
    (void)state, (void)sums;
    sn_tensor *predicted = sn_forward(cx, model, sn_dict_tensor(cx, batch, "inputs"), NULL);
    sn_tensor *error = sn_sub(cx, predicted, sn_dict_tensor(cx, batch, "targets"));
    *weight = (double)sn_tensor_count(error);
    return sn_sum(cx, sn_mul(cx, error, error), SN_ALL_AXES, false);
}

int main(void)
{
    static float readings[READINGS];
    for (int t = 0; t < READINGS; t++)
        readings[t] = sinf(0.7f * (float)t) + 0.5f * sinf(0.23f * (float)t);

    sn_ctx *cx = sn_ctx_new(NULL);
    sn_tensor *series = sn_tensor_wrap(cx, SN_F32, SN_DIMS(READINGS, 1), readings, NULL);
    sn_module *model = forecaster_new(cx);
    sn_trainer *trainer = sn_trainer_new(
        cx, &(sn_trainer_opts){
                .model = model,
                .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 0.005}),
                .data = sn_data_windows(cx, series,
                                        &(sn_data_opts){.seq = SEQ, .stride = 1, .to = 0.9}),
                .val = sn_data_windows(cx, series, &(sn_data_opts){.seq = SEQ, .from = 0.9}),
                .steps = 300,
                .loss = squared_error});
    sn_trainer_add(
        cx, trainer,
        sn_causality_monitor_new(cx, &(sn_causality_opts){.width = 1, .every = 100, .stop = true}));

    const sn_dict *latest = sn_trainer_latest(trainer);
    if (sn_trainer_fit(cx, trainer) == SN_OK)
        printf("held-out squared error %.4f, largest leak %g\n",
               sn_dict_real(cx, latest, "val/loss"),
               sn_dict_real(cx, latest, "stats/causality_max"));

    sn_status status = sn_error(cx);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
