/* The errors that several callbacks raise. */
#include "callbacks/shared.h"

void sn_require_validation(sn_ctx *cx, const sn_trainer *trainer, const char *what)
{
    if (sn_trainer_progress(trainer, SN_PROGRESS_VAL_SAMPLES) == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: the trainer has no data to validate on", what);
}

/* These two families of metrics would crowd the rest out of a message. */
static bool is_one_of_many(const char *name)
{
    return sn_starts_with(name, "grad_norm.") || sn_starts_with(name, "stats/causality_");
}

void sn_unknown_monitor(sn_ctx *cx, const sn_trainer *trainer, const char *what,
                        const char *monitor)
{
    const sn_dict *known = sn_trainer_latest(trainer);
    const char **names = sn_array(cx, sn_dict_count(known) + 1, sizeof *names);
    if (!names)
        return;
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(known); i++) {
        const char *name = sn_dict_name(known, i);
        if (!is_one_of_many(name))
            names[count++] = name;
    }
    sn_fail(cx, SN_ERR_ARGUMENT, "%s: there is no metric \"%s\"; use %s", what, monitor,
            sn_join_names(cx, names));
}
