/* Logs the norm of each parameter's gradient, and of all together, as they were before clipping. */
#include "base/dims.h"
#include "callbacks/shared.h"

#include <math.h>

static double statistic(const sn_norm_tracker_opts *opts, double squares, int64_t count)
{
    return opts->mean_square ? squares / (double)sn_imax(count, 1) : sqrt(squares);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    const sn_norm_tracker_opts *opts = state;
    if (event->type != SN_EVENT_STEP_END || !sn_trainer_progress(trainer, SN_PROGRESS_LOGGING))
        return;
    const sn_dict *params = sn_trainer_params(trainer);
    const sn_dict *norms = sn_trainer_grad_norms(trainer);
    double total_squares = 0;
    int64_t total_count = 0;
    for (int64_t i = 0; i < sn_dict_count(norms); i++) {
        const char *path = sn_dict_name(norms, i);
        double norm = sn_dict_real(cx, norms, path);
        sn_dims shape = sn_tensor_whole_shape(sn_dict_tensor(cx, params, path));
        int64_t count = sn_product(shape, 0, shape.rank);
        const char *name = sn_format(cx, "grad_norm.%s", path);
        sn_trainer_log(cx, trainer, name, statistic(opts, norm * norm, count));
        total_squares += norm * norm;
        total_count += count;
    }
    sn_trainer_log(cx, trainer, "grad_norm.total", statistic(opts, total_squares, total_count));
}

sn_callback *sn_norm_tracker_new_sized(sn_ctx *cx, const sn_norm_tracker_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = "norm_tracker", .event = on_event, .destroy = sn_release};
    sn_norm_tracker_opts *own = sn_alloc(cx, sizeof *own, NULL);
    if (!own || !SN_READ_OPTS(cx, type.name, *own, opts, size))
        return NULL;
    return sn_callback_new(cx, &type, sn_retain(own));
}
