#include "callbacks/shared.h"

#include <math.h>

static double statistic(const sn_grad_norms_opts *o, double squares, int64_t count)
{
    return o->mean_square ? squares / (double)sn_most(count, 1) : sqrt(squares);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_GRADIENTS || !sn_trainer_progress(trainer, SN_PROGRESS_LOGGING))
        return;
    const sn_dict *params = sn_trainer_params(trainer);
    double squares = 0;
    int64_t count = 0;
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < sn_dict_count(params); i++, sn_scope_close(cx, scope)) {
        sn_tensor *grad = sn_tensor_grad(sn_dict_tensor_at(params, i));
        if (!grad)
            continue;
        double norm = sn_item(cx, sn_l2_norm(cx, grad, SN_ALL_AXES, true));
        sn_trainer_log(cx, trainer, sn_format(cx, "grad_norm.%s", sn_dict_name(params, i)),
                       statistic(state, norm * norm, sn_tensor_count(grad)));
        squares += norm * norm;
        count += sn_tensor_count(grad);
    }
    sn_trainer_log(cx, trainer, "grad_norm.total", statistic(state, squares, count));
}

sn_callback *sn_grad_norms_new_sized(sn_ctx *cx, const sn_grad_norms_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = "grad_norms", .event = on_event, .destroy = sn_release};
    sn_grad_norms_opts *o = sn_alloc(cx, sizeof *o, NULL);
    return o && SN_READ_OPTS(cx, type.name, *o, opts, size)
               ? sn_callback_new(cx, &type, sn_retain(o))
               : NULL;
}
