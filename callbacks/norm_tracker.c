#include "callbacks/shared.h"

#include <math.h>

static int64_t elements_in(sn_dims shape)
{
    int64_t count = 1;
    for (int64_t i = 0; i < shape.rank; i++)
        count *= shape.at[i];
    return count;
}

static double statistic(const sn_norm_tracker_opts *o, double squares, int64_t count)
{
    return o->mean_square ? squares / (double)sn_most(count, 1) : sqrt(squares);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_STEP_END || !sn_trainer_progress(trainer, SN_PROGRESS_LOGGING))
        return;
    const sn_dict *params = sn_trainer_params(trainer);
    double *norms = sn_array(cx, sn_dict_count(params), sizeof *norms), squares = 0;
    sn_tensor_read(cx, sn_trainer_grad_norms(trainer), SN_F64, norms, sn_dict_count(params));
    int64_t total = 0;
    for (int64_t i = 0; i < sn_dict_count(params) && sn_ok(cx); i++) {
        if (!sn_tensor_grad(sn_dict_tensor_at(params, i)))
            continue;
        int64_t count = elements_in(sn_tensor_whole_shape(sn_dict_tensor_at(params, i)));
        sn_trainer_log(cx, trainer, sn_format(cx, "grad_norm.%s", sn_dict_name(params, i)),
                       statistic(state, norms[i] * norms[i], count));
        squares += norms[i] * norms[i];
        total += count;
    }
    sn_trainer_log(cx, trainer, "grad_norm.total", statistic(state, squares, total));
}

sn_callback *sn_norm_tracker_new_sized(sn_ctx *cx, const sn_norm_tracker_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = "norm_tracker", .event = on_event, .destroy = sn_release};
    sn_norm_tracker_opts *o = sn_alloc(cx, sizeof *o, NULL);
    return o && SN_READ_OPTS(cx, type.name, *o, opts, size)
               ? sn_callback_new(cx, &type, sn_retain(o))
               : NULL;
}
