#include "base/dims.h"
#include "callbacks/shared.h"

#include <math.h>

static double statistic(const sn_norm_tracker_opts *o, double squares, int64_t count)
{
    return o->mean_square ? squares / (double)sn_imax(count, 1) : sqrt(squares);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_STEP_END || !sn_trainer_progress(trainer, SN_PROGRESS_LOGGING))
        return;
    const sn_dict *params = sn_trainer_params(trainer), *norms = sn_trainer_grad_norms(trainer);
    double squares = 0;
    int64_t total = 0;
    for (int64_t i = 0; i < sn_dict_count(norms); i++) {
        const char *name = sn_dict_name(norms, i);
        double norm = sn_dict_real(cx, norms, name);
        sn_dims shape = sn_tensor_whole_shape(sn_dict_tensor(cx, params, name));
        int64_t count = sn_product(shape, 0, shape.rank);
        sn_trainer_log(cx, trainer, sn_format(cx, "grad_norm.%s", name),
                       statistic(state, norm * norm, count));
        squares += norm * norm;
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
