/* Runs the causality probe during training, and logs what it finds. */
#include "callbacks/shared.h"

#define MAX_LOGGED_POSITIONS 64

static bool is_due(const sn_causality_opts *opts, const sn_trainer *trainer)
{
    if (opts->every > 0)
        return sn_step_of(trainer) % opts->every == 0;
    return sn_ends_epoch(trainer) || sn_is_final_step(trainer);
}

static void log_positions(sn_ctx *cx, sn_trainer *trainer, sn_tensor *leaks)
{
    int64_t count = sn_imin(sn_tensor_count(leaks), MAX_LOGGED_POSITIONS);
    for (int64_t i = 0; i < count; i++) {
        double leak = sn_item(cx, sn_select(cx, leaks, 0, i));
        sn_trainer_log(cx, trainer, sn_format(cx, "stats/causality_%" PRId64, i), leak);
    }
}

static void log_result(sn_ctx *cx, sn_trainer *trainer, const sn_dict *result)
{
    int64_t length = sn_dict_int(cx, result, "length");
    int64_t probed = sn_dict_int(cx, result, "probed");
    sn_trainer_log(cx, trainer, "stats/causality_max", sn_dict_real(cx, result, "max_leak"));
    sn_trainer_log(cx, trainer, "stats/causality_coverage", (double)probed / (double)length);
    if (probed == length)
        log_positions(cx, trainer, sn_dict_tensor(cx, result, "leaks"));
    if (!sn_dict_kind(result, "leak_output"))
        return;
    sn_trainer_log(cx, trainer, "stats/causality_leak_output",
                   sn_dict_real(cx, result, "leak_output"));
    sn_trainer_log(cx, trainer, "stats/causality_leak_input",
                   sn_dict_real(cx, result, "leak_input"));
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    const sn_causality_opts *opts = state;
    if (event->type != SN_EVENT_STEP_END || !is_due(opts, trainer))
        return;
    const sn_causality_opts probe = {
        .width = opts->width, .length = opts->length, .seed = opts->seed};
    const sn_dict *result = sn_causality_probe(cx, sn_trainer_model(trainer), &probe);
    log_result(cx, trainer, result);
    sn_trainer_request(trainer, SN_REQUEST_LOG);
    if (opts->stop && !sn_dict_int(cx, result, "causal"))
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

sn_callback *sn_causality_monitor_new_sized(sn_ctx *cx, const sn_causality_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = "causality", .event = on_event, .destroy = sn_release};
    sn_causality_opts *own = sn_alloc(cx, sizeof *own, NULL);
    if (!own || !SN_READ_OPTS(cx, type.name, *own, opts, size) ||
        !sn_check_range(cx, type.name, "every", own->every, 0, INT64_MAX))
        return NULL;
    if (own->matrix)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "causality: matrix is an option of the probe");
    return sn_callback_new(cx, &type, sn_retain(own));
}
