#include "callbacks/shared.h"

#define MOST_KEYS 64

static bool is_due(const sn_causality_opts *o, const sn_trainer *trainer)
{
    int64_t step = sn_step_of(trainer);
    if (o->every)
        return step % o->every == 0;
    return step % sn_trainer_progress(trainer, SN_PROGRESS_STEPS_PER_EPOCH) == 0 ||
           step == sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    const sn_causality_opts *o = state;
    if (event->type != SN_EVENT_STEP_END || !is_due(o, trainer))
        return;
    const sn_dict *result = sn_causality_probe(
        cx, sn_trainer_model(trainer),
        &(sn_causality_opts){.width = o->width, .length = o->length, .seed = o->seed});
    sn_tensor *leaks = sn_dict_tensor(cx, result, "leaks");
    sn_trainer_log(cx, trainer, "stats/causality_max", sn_dict_real(cx, result, "max_leak"));
    sn_trainer_log(cx, trainer, "stats/causality_coverage",
                   sn_dict_real(cx, result, "probed") / sn_dict_real(cx, result, "length"));
    for (int64_t i = 0; i < sn_imin(sn_tensor_count(leaks), MOST_KEYS) &&
                        sn_tensor_count(leaks) == sn_dict_int(cx, result, "probed");
         i++)
        sn_trainer_log(cx, trainer, sn_format(cx, "stats/causality_%" PRId64, i),
                       sn_item(cx, sn_select(cx, leaks, 0, i)));
    if (sn_dict_kind(result, "leak_output")) {
        sn_trainer_log(cx, trainer, "stats/causality_leak_output",
                       sn_dict_real(cx, result, "leak_output"));
        sn_trainer_log(cx, trainer, "stats/causality_leak_input",
                       sn_dict_real(cx, result, "leak_input"));
    }
    sn_trainer_request(trainer, SN_REQUEST_LOG);
    if (o->stop && !sn_dict_int(cx, result, "causal"))
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

sn_callback *sn_causality_monitor_new_sized(sn_ctx *cx, const sn_causality_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = "causality", .event = on_event, .destroy = sn_release};
    sn_causality_opts *o = sn_alloc(cx, sizeof *o, NULL);
    if (!o || !SN_READ_OPTS(cx, type.name, *o, opts, size) ||
        !sn_check_range(cx, type.name, "every", o->every, 0, INT64_MAX) ||
        !SN_CHECK(cx, !o->matrix, SN_ERR_ARGUMENT, "causality: matrix is an option of the probe"))
        return NULL;
    return sn_callback_new(cx, &type, sn_retain(o));
}
