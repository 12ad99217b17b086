/* A training loop without the trainer: a small network learns a sine. */
#include <sennit/sennit.h>

#include <math.h>

enum {
    POINTS = 64,
    STEPS = 1000
};

int main(void)
{
    sn_ctx *cx = sn_ctx_new(NULL);
    float xs[POINTS], ys[POINTS];
    for (int i = 0; i < POINTS; i++)
        ys[i] = sinf(xs[i] = 6.0f * (float)i / POINTS - 3);
    sn_tensor *x = sn_tensor_new(cx, SN_F32, SN_DIMS(POINTS, 1), xs);
    sn_tensor *y = sn_tensor_new(cx, SN_F32, SN_DIMS(POINTS, 1), ys);

    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    sn_linear_layer_new(
        cx, net, "hidden",
        &(sn_linear_layer_opts){.in = 1, .out = 32, .activation = SN_ACTIVATION_GELU});
    sn_linear_layer_new(cx, net, "out", &(sn_linear_layer_opts){.in = 32, .out = 1});
    sn_optim *optim = sn_adamw_new(cx, net, &(sn_adamw_opts){.rate = 0.02});

    sn_scope scope = sn_scope_open(cx);
    for (int step = 1; step <= STEPS && sn_error(cx) == SN_OK; step++) {
        sn_tensor *error = sn_sub(cx, sn_forward(cx, net, x, NULL), y);
        sn_tensor *loss = sn_mean(cx, sn_mul(cx, error, error), SN_ALL_AXES, false);
        sn_backward(cx, loss, NULL);
        sn_clip_grad_norm(cx, net, 1);
        sn_optim_step(cx, optim, sn_schedule_factor(NULL, step - 1, STEPS));
        if (step % 250 == 0)
            printf("step %d: loss %.5f\n", step, sn_item(cx, loss));
        sn_scope_close(cx, scope); /* frees all that this turn made */
    }

    sn_status status = sn_error(cx);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
