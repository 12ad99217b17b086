/* A model of one's own on a numeric series, with the trainer and the causality monitor.
 *
 *     forecaster [FILE [COLUMN]]
 *
 * It predicts the next value in a column of a CSV, TSV or .npy file, by default its last column of
 * numbers. With no file, it predicts the next reading of a sensor that sees two waves. */
#include <sennit/sennit.h>

#include <math.h>

enum {
    READINGS = 4000,
    SEQ = 32,
    WIDTH = 32
};

#define TRAINED 0.9 /* the share of the series; its end is held out */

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
    sn_tensor *targets = sn_dict_tensor(cx, batch, "targets");
    *weight = (double)sn_tensor_count(targets);
    return sn_mse_loss(cx, predicted, targets, &(sn_loss_opts){.reduction = SN_REDUCE_SUM});
}

/* The score to beat: that of repeating the last value, on the targets of the same windows. */
static double repeating_error(sn_ctx *cx, sn_data *data)
{
    double total = 0;
    for (int64_t i = 0; i < sn_data_length(data); i++) {
        sn_scope scope = sn_scope_open(cx);
        sn_dict *window = sn_data_fetch(cx, data, &i, 1);
        sn_tensor *inputs = sn_dict_tensor(cx, window, "inputs");
        total += sn_item(cx, sn_mse_loss(cx, inputs, sn_dict_tensor(cx, window, "targets"), NULL));
        sn_scope_close(cx, scope);
    }
    return total / (double)sn_data_length(data);
}

/* One column as [N, 1], with mean 0 and variance 1 over the part that is trained on. */
static sn_tensor *standardised_column(sn_ctx *cx, const char *path, const char *column)
{
    const char *wanted[] = {column, NULL};
    const char *const *names;
    sn_tensor *table = sn_table_open(
        cx, path, &(sn_table_opts){.columns = column ? wanted : NULL, .names = &names});
    if (!table)
        return NULL;
    int64_t rows = sn_tensor_dim(table, 0);
    printf("%s: %lld values\n", names[sn_tensor_dim(table, 1) - 1], (long long)rows);

    sn_tensor *series = sn_slice(cx, table, 1, -1, SN_END, 1);
    sn_tensor *trained = sn_slice(cx, series, 0, 0, (int64_t)(TRAINED * (double)rows), 1);
    sn_tensor *mean = sn_mean(cx, trained, SN_ALL_AXES, false);
    sn_tensor *variance =
        sn_mse_loss(cx, trained, sn_expand(cx, mean, sn_tensor_shape(trained)), NULL);
    if (sn_item(cx, variance) == 0)
        sn_fail(cx, SN_ERR_NUMERIC, "%s: the part to train on does not vary", path);
    return sn_div(cx, sn_sub(cx, series, mean), sn_sqrt(cx, variance));
}

static sn_tensor *two_waves(sn_ctx *cx)
{
    static float readings[READINGS];
    for (int t = 0; t < READINGS; t++)
        readings[t] = sinf(0.7f * (float)t) + 0.5f * sinf(0.23f * (float)t);
    return sn_tensor_wrap(cx, SN_F32, SN_DIMS(READINGS, 1), readings, NULL);
}

int main(int argc, char **argv)
{
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.notices = stderr});
    sn_tensor *series = argc > 1 ? standardised_column(cx, argv[1], argv[2]) : two_waves(cx);

    /* A short series gets shorter windows, so that its end still fills one. */
    double held_out = (1 - TRAINED) * (double)sn_tensor_dim(series, 0);
    int64_t seq = (int64_t)fmax(2, fmin(SEQ, held_out - 1));
    sn_data *val = sn_data_windows(cx, series, &(sn_data_opts){.seq = seq, .from = TRAINED});
    sn_module *model = forecaster_new(cx);
    sn_trainer *trainer = sn_trainer_new(
        cx,
        &(sn_trainer_opts){.model = model,
                           .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 0.005}),
                           .data = sn_data_windows(
                               cx, series, &(sn_data_opts){.seq = seq, .stride = 1, .to = TRAINED}),
                           .val = val,
                           .steps = 300,
                           .loss = squared_error});
    bool leaked = false;
    sn_causality_opts watch = {.width = 1, .every = 100, .stop = true, .stopped = &leaked};
    sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, &watch));

    sn_trainer_fit(cx, trainer);
    if (leaked)
        sn_fail(cx, SN_ERR_STATE, "the model sees the future, so it has no score");
    double error = sn_dict_real(cx, sn_trainer_latest(trainer), "val/loss");
    if (sn_error(cx) == SN_OK)
        printf("held-out squared error %.4f (repeating the last value: %.4f), no leak\n", error,
               repeating_error(cx, val));

    sn_status status = sn_error(cx);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
