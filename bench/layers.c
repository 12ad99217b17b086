/* layers lstm|gru|conv THREADS SECONDS [--profile]: times a training step of a recurrent or a
 * convolutional model, as torch_layers.py does, and prints one JSON line. */
#include "base/os.h"
#include "base/strings.h"
#include "bench/measure.h"
#include "bench/program.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define USAGE "layers lstm|gru|conv THREADS SECONDS [--profile]"

#define BATCH 32
#define STEPS 128
#define WIDTH 128
#define KERNEL 3
#define CONV_LAYERS 6 /* whose dilations double, from 1 */

#define WARMUP 2
#define MIN_TIMED 3
#define MAX_TIMED 4096

/* x + relu(convolution of x), where `conv` is a layer. */
static sn_tensor *residual_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                   const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *y = sn_forward(cx, sn_module_child(cx, self, "conv"), x, opts);
    return sn_add(cx, x, sn_relu(cx, y));
}

static sn_module *conv_stack(sn_ctx *cx)
{
    static const sn_module_class residual = {.forward = residual_forward};
    sn_module *stack = sn_sequential_new(cx, NULL, NULL);
    sn_conv_layer_opts opts = {.in = WIDTH, .out = WIDTH, .kernel = KERNEL, .causal = true};
    for (int i = 0; i < CONV_LAYERS; i++) {
        opts.dilation = 1 << i;
        sn_module *block = sn_module_new(cx, stack, sn_format(cx, "%d", i), &residual, NULL);
        sn_conv_layer_new(cx, block, "conv", &opts);
    }
    return stack;
}

static sn_module *make_model(sn_ctx *cx, const char *name)
{
    sn_recurrent_opts opts = {.in = WIDTH, .hidden = WIDTH, .layers = 2};
    if (strcmp(name, "lstm") == 0)
        return sn_lstm_new(cx, NULL, NULL, &opts);
    if (strcmp(name, "gru") == 0)
        return sn_gru_new(cx, NULL, NULL, &opts);
    if (strcmp(name, "conv") == 0)
        return conv_stack(cx);
    exit_with_usage(USAGE);
}

typedef struct training {
    sn_module *model;
    sn_optim *optim;
    sn_tensor *x, *target; /* [BATCH, STEPS, WIDTH] */
} training;

static void train_step(sn_ctx *cx, const training *run)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = sn_forward(cx, run->model, run->x, NULL);
    sn_backward(cx, sn_mse_loss(cx, y, run->target, NULL), NULL);
    sn_optim_step(cx, run->optim, 1);
    sn_scope_close(cx, scope);
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static void time_steps(sn_ctx *cx, const training *run, double seconds)
{
    static double wall[MAX_TIMED];
    static double cpu[MAX_TIMED];
    double deadline = sn_seconds() + seconds;
    int64_t count = 0;
    while (count < MIN_TIMED || (count < MAX_TIMED && sn_seconds() < deadline)) {
        double began = sn_seconds();
        double cpu_began = cpu_seconds();
        train_step(cx, run);
        wall[count] = sn_seconds() - began;
        cpu[count] = cpu_seconds() - cpu_began;
        count++;
    }
    json_t *line = sn_json_root(cx, json_object());
    sn_json_set(cx, line, "step_ms", rounded_json(1e3 * median(wall, count), 3));
    sn_json_set(cx, line, "cpu_ms", rounded_json(1e3 * median(cpu, count), 3));
    sn_json_set(cx, line, "kernels", sn_json_string(cx, sn_ctx_kernels(cx)));
    const char *text = sn_json_line(cx, line);
    if (text)
        puts(text);
}

int main(int argc, char **argv)
{
    bool profiled = argc == 5 && strcmp(argv[4], "--profile") == 0;
    if (argc != 4 && !profiled)
        exit_with_usage(USAGE);
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = strtol(argv[2], NULL, 10)});
    training run = {.model = make_model(cx, argv[1])};
    run.optim = sn_adamw_new(cx, run.model, &(sn_adamw_opts){.rate = 1e-4, .weight_decay = 0.01});
    run.x = sn_normal(cx, SN_DIMS(BATCH, STEPS, WIDTH), 1);
    run.target = sn_normal(cx, SN_DIMS(BATCH, STEPS, WIDTH), 1);
    for (int i = 0; i < WARMUP; i++)
        train_step(cx, &run);

    if (profiled)
        sn_profile_begin(cx);
    time_steps(cx, &run, strtod(argv[3], NULL));
    if (profiled)
        sn_profile_end(cx, stderr);
    return finish(cx);
}
