/* Whether an optimizer holds what trains. It takes its parameters when it is made, and adapters, a
 * thaw or a new layer may change the model after that. */
#include "train/optim/optim.h"

#include "base/strings.h"

#define REMEDY "make the optimizer after adding, merging, freezing or thawing anything"

static const char *address_of(sn_ctx *cx, const sn_tensor *param)
{
    return sn_format(cx, "%p", (const void *)param);
}

/* The tracked ones of `params` that are not among `others`, under any name. */
static const sn_dict *tracked_outside(sn_ctx *cx, const sn_dict *params, const sn_dict *others)
{
    sn_dict *addresses = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(others); i++)
        sn_dict_set_int(cx, addresses, address_of(cx, sn_dict_tensor_at(others, i)), 1);

    sn_dict *outside = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (sn_is_tracked(param) && !sn_dict_kind(addresses, address_of(cx, param)))
            sn_dict_set_tensor(cx, outside, sn_dict_name(params, i), param);
    }
    return outside;
}

int64_t sn_count_tracked(const sn_dict *params)
{
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (sn_is_tracked(sn_dict_tensor_at(params, i)))
            count++;
    return count;
}

/* "head.weight", or "head.weight and 3 more". */
static const char *some_names(sn_ctx *cx, const sn_dict *params)
{
    int64_t others = sn_dict_count(params) - 1;
    if (others == 0)
        return sn_dict_name(params, 0);
    return sn_format(cx, "%s and %" PRId64 " more", sn_dict_name(params, 0), others);
}

/* Refuses an optimizer that can change none of `params`. */
static bool check_changes_any(sn_ctx *cx, const char *what, const sn_dict *params,
                              const sn_dict *left_out)
{
    int64_t tracked = sn_count_tracked(params);
    if (tracked == 0)
        sn_fail(cx, SN_ERR_STATE, "%s: nothing trains, for every parameter is frozen", what);
    if (sn_ok(cx) && sn_dict_count(left_out) == tracked)
        sn_fail(cx, SN_ERR_STATE,
                "%s: the optimizer holds nothing of what trains (%s); it was made for another "
                "model, or too early: " REMEDY,
                what, some_names(cx, left_out));
    return sn_ok(cx);
}

static void notice_left_out(sn_ctx *cx, sn_optim *optim, const sn_dict *left_out)
{
    if (sn_dict_count(left_out) == 0 || optim->told_of_left_out)
        return;
    sn_notice(cx,
              "note: the optimizer does not hold %s, and leaves that as it is, though it is not "
              "frozen; unless that is meant, " REMEDY,
              some_names(cx, left_out));
    optim->told_of_left_out = true;
}

/* A loop of one's own may share a module between several optimizers, so a part is no error. */
void sn_check_optim_alone(sn_ctx *cx, sn_optim *optim)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *params = sn_module_params(cx, optim->module);
    const sn_dict *left_out = tracked_outside(cx, params, optim->params);
    if (check_changes_any(cx, "step", params, left_out))
        notice_left_out(cx, optim, left_out);
    sn_scope_close(cx, scope);
}

void sn_check_optim_of_model(sn_ctx *cx, sn_optim *optim, const sn_dict *params)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *left_out = tracked_outside(cx, params, optim->params);
    check_changes_any(cx, "fit", params, left_out);

    const sn_dict *missed = tracked_outside(cx, sn_module_params(cx, optim->module), optim->params);
    if (sn_dict_count(missed) > 0)
        sn_fail(cx, SN_ERR_STATE, "fit: the optimizer does not hold all that trains (%s); " REMEDY,
                some_names(cx, missed));
    notice_left_out(cx, optim, left_out);

    const sn_dict *foreign = tracked_outside(cx, optim->params, params);
    if (sn_dict_count(foreign) > 0)
        sn_notice(cx,
                  "note: the optimizer holds more than the trainer's model (%s), and no checkpoint "
                  "will have that",
                  some_names(cx, foreign));
    sn_scope_close(cx, scope);
}
