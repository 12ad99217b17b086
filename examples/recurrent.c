/* A convolution and an LSTM learn to continue endless waves, a window at a time. The LSTM's
 * state passes from window to window but its gradient does not, which is truncated backpropagation
 * through time. */
#include <sennit/sennit.h>

#include <math.h>

enum {
    WAVES = 8,
    WINDOW = 32,
    KERNEL = 3,
    HISTORY = KERNEL - 1,
    WIDTH = 32,
    STEPS = 300
};

/* So many points of each wave, from `first` on. result: [WAVES, count, 1] */
static sn_tensor *waves(sn_ctx *cx, int first, int count)
{
    float points[WAVES * (HISTORY + WINDOW)];
    for (int wave = 0; wave < WAVES; wave++)
        for (int t = 0; t < count; t++)
            points[wave * count + t] = (float)sin((0.2 + 0.1 * wave) * (first + t));
    return sn_tensor_new(cx, SN_F32, SN_DIMS(WAVES, count, 1), points);
}

int main(void)
{
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_conv_layer_opts conv_opts = {.in = 1, .out = WIDTH, .kernel = KERNEL};
    sn_module *conv = sn_conv_layer_new(cx, model, "conv", &conv_opts);
    sn_recurrent_opts lstm_opts = {.in = WIDTH, .hidden = WIDTH, .layers = 2};
    sn_module *lstm = sn_lstm_new(cx, model, "lstm", &lstm_opts);
    sn_linear_layer_opts head_opts = {.in = WIDTH, .out = 1};
    sn_module *head = sn_linear_layer_new(cx, model, "head", &head_opts);
    sn_optim *optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 0.01});

    sn_tensor *h = sn_zeros(cx, SN_DIMS(lstm_opts.layers, WAVES, WIDTH));
    sn_tensor *c = sn_zeros(cx, SN_DIMS(lstm_opts.layers, WAVES, WIDTH));
    sn_scope scope = sn_scope_open(cx);
    for (int step = 1; step <= STEPS && sn_error(cx) == SN_OK; step++) {
        /* The convolution has no state, so it gets the points before the window too. */
        int first = step * WINDOW;
        sn_tensor *x = sn_forward(cx, conv, waves(cx, first - HISTORY, HISTORY + WINDOW), NULL);
        sn_tensor *next = waves(cx, first + 1, WINDOW);

        sn_recurrent_state state = {.h = h, .c = c};
        sn_tensor *y = sn_recurrent_forward(cx, lstm, x, NULL, &state);
        sn_tensor *loss = sn_mse_loss(cx, sn_forward(cx, head, y, NULL), next, NULL);
        sn_backward(cx, loss, NULL);
        sn_optim_step(cx, optim, sn_schedule_factor(NULL, step - 1, STEPS));
        sn_assign(cx, h, state.h); /* copies the values, and so cuts the gradient */
        sn_assign(cx, c, state.c);

        if (step % 100 == 0)
            printf("step %d: loss %.5f\n", step, sn_item(cx, loss));
        sn_scope_close(cx, scope);
    }

    sn_status status = sn_error(cx);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
