/* A module, a data source and a callback of one's own, in a run that can be stopped and resumed:
 *
 *     own_callback run 70     stops at step 70
 *     own_callback run        goes on, and prints what an unbroken run would */
#include <sennit/sennit.h>

#include <math.h>
#include <stdlib.h>

/* The callback keeps a moving average of the loss. */

static void smooth(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    double *average = state;
    if (event->type != SN_EVENT_STEP_END)
        return;
    double loss = sn_dict_real(cx, event->results, "loss");
    *average = isnan(*average) ? loss : 0.99 * *average + 0.01 * loss;
    sn_trainer_log(cx, trainer, "train/smooth_loss", *average);
}

static void save_average(sn_ctx *cx, void *state, sn_dict *saved)
{
    sn_dict_set_real(cx, saved, "average", *(double *)state);
}

static void load_average(sn_ctx *cx, void *state, const sn_dict *saved)
{
    *(double *)state = sn_dict_real(cx, saved, "average");
}

/* The data is a sine wave, computed on demand. */

static int64_t wave_length(void *state)
{
    (void)state;
    return 600;
}

static void fetch_wave(sn_ctx *cx, void *state, const int64_t *indices, int64_t count,
                       sn_dict *batch)
{
    (void)state;
    float *x = sn_alloc(cx, 2 * (size_t)count * sizeof *x, NULL);
    for (int64_t i = 0; x && i < count; i++) {
        x[2 * i] = (float)indices[i] / 100 - 3;
        x[2 * i + 1] = sinf(x[2 * i]);
    }
    sn_dict_set_tensor(cx, batch, "pairs", sn_tensor_new(cx, SN_F32, SN_DIMS(count, 2, 1), x));
}

static sn_tensor *squared_error(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch,
                                double *weight, sn_dict *sums)
{
    (void)state, (void)weight, (void)sums;
    sn_tensor *pairs = sn_dict_tensor(cx, batch, "pairs");
    sn_tensor *error = sn_sub(cx, sn_forward(cx, model, sn_select(cx, pairs, 1, 0), NULL),
                              sn_select(cx, pairs, 1, 1));
    return sn_sum(cx, sn_mul(cx, error, error), SN_ALL_AXES, false);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return fputs("usage: own_callback FOLDER [STOP_AFTER]\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    sn_linear_layer_new(
        cx, net, "in",
        &(sn_linear_layer_opts){.in = 1, .out = 32, .activation = SN_ACTIVATION_GELU});
    sn_linear_layer_new(cx, net, "out", &(sn_linear_layer_opts){.in = 32, .out = 1});
    sn_trainer *trainer = sn_trainer_new(
        cx, &(sn_trainer_opts){
                .model = net,
                .optim = sn_adamw_new(cx, net, &(sn_adamw_opts){.rate = 0.03}),
                .data = sn_data_new(
                    cx, &(sn_data_class){.length = wave_length, .fetch = fetch_wave}, NULL),
                .steps = 400,
                .loss = squared_error,
                .stop_after = argc > 2 ? strtol(argv[2], NULL, 10) : 0,
                .resume = argv[1],
            });

    double average = NAN;
    sn_callback_class smoothing = {
        .name = "smooth", .event = smooth, .save = save_average, .load = load_average};
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &smoothing, &average));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, argv[1]));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = argv[1]}));

    sn_status status = sn_trainer_fit(cx, trainer);
    if (status == SN_OK)
        printf("smoothed loss %.17g\n", average);
    else
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
