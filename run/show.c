/* --show: the metrics on the progress bar, and a word about names that the run does not log. */
#include "run/run.h"

#include "base/split.h"

#define NORM_PREFIX "grad_norm."
#define CAUSALITY_PREFIX "stats/causality_"

const char *const *sn_shown_metrics(sn_ctx *cx, const sn_run_opts *opts)
{
    return opts->show ? sn_split_names(cx, opts->show, ',') : NULL;
}

typedef struct show_check {
    sn_run *run;
    int64_t first_step, validations; /* of this fit */
    bool done;
} show_check;

/* The name, or a pattern for it if there is one such metric for each parameter or position. */
static const char *listed_name(const char *name)
{
    if (sn_starts_with(name, NORM_PREFIX) && !sn_ends_with(name, ".total"))
        return NORM_PREFIX "PARAMETER";
    bool ends_in_letters = sn_ends_with(name, "_max") || sn_ends_with(name, "_coverage");
    if (sn_starts_with(name, CAUSALITY_PREFIX) && !ends_in_letters)
        return CAUSALITY_PREFIX "POSITION";
    return name;
}

static const char *list_metrics(sn_ctx *cx, const sn_dict *metrics)
{
    const char **names = sn_array(cx, sn_dict_count(metrics) + 1, sizeof *names);
    if (!names)
        return "";
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(metrics); i++) {
        const char *name = listed_name(sn_dict_name(metrics, i));
        if (sn_name_index(names, name) < 0)
            names[count++] = name;
    }
    return sn_join_names(cx, names);
}

/* Has each source of metrics had its turn? A difference first exists at the second. */
static bool has_logged_all(const show_check *check, const sn_trainer *trainer)
{
    const sn_run_opts *opts = &check->run->opts;
    int64_t step = sn_trainer_progress(trainer, SN_PROGRESS_STEP);
    int64_t steps_taken = step - check->first_step;
    bool has_validated = !check->run->val || check->validations >= 2;
    bool has_observed = steps_taken / 2 >= opts->log_every && steps_taken >= opts->causality_every;
    return step >= opts->steps || check->run->out_of_patience || (has_validated && has_observed);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    show_check *check = state;
    if (event->type == SN_EVENT_FIT_BEGIN)
        check->first_step = sn_trainer_progress(trainer, SN_PROGRESS_STEP);
    if (event->type == SN_EVENT_EVALUATION)
        check->validations++;
    if (event->type != SN_EVENT_CHECKPOINT || check->done || !has_logged_all(check, trainer))
        return;
    check->done = true;
    const sn_dict *latest = sn_trainer_latest(trainer);
    for (const char *const *name = sn_shown_metrics(cx, &check->run->opts); *name; name++)
        if (!sn_dict_kind(latest, *name))
            sn_notice(cx, "--show: the run logs no \"%s\"; choose from %s", *name,
                      list_metrics(cx, latest));
}

static void destroy_check(void *object)
{
    show_check *check = object;
    sn_release(check->run);
}

sn_callback *sn_show_check_new(sn_ctx *cx, sn_run *run)
{
    static const sn_callback_class type = {
        .name = "show_check", .event = on_event, .destroy = sn_release, .lead_only = true};
    show_check *check = sn_alloc(cx, sizeof *check, destroy_check);
    if (!check)
        return NULL;
    check->run = sn_retain(run);
    return sn_callback_new(cx, &type, sn_retain(check));
}
