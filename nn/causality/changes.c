/* Does an output move when later inputs change, or those of another row? This needs no gradient, so
 * it sees through detach, comparisons, argmax, saturation and wrong backward rules. */
#include "nn/causality/probe.h"

#include <math.h>

#define ROWS 3
#define NUDGE 1e-3
#define REPLAYS 12           /* of each input; a tossed coin passes them once in 16 million times */
#define TRAINING_ROW_DRAWS 4 /* a model may mix its rows in only some steps */

static const sn_leak no_leak = {.output = SN_NO_TOKEN, .input = SN_NO_TOKEN};

/* One input and its output, in one mode. */
typedef struct trial {
    const sn_probe *probe;
    sn_mode mode;
    int64_t tokens;
    sn_tensor *input, *output;
} trial;

static sn_tensor *output_of(sn_ctx *cx, const trial *base, sn_tensor *input)
{
    return sn_run_probed(cx, base->probe, base->probe->module, input, NULL, base->mode);
}

/* How the watched outputs for this input differ from the base's. */
static sn_difference difference_for(sn_ctx *cx, const trial *base, sn_tensor *input,
                                    sn_tokens watched)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *output = output_of(cx, base, input);
    sn_difference difference =
        sn_compare_tokens(cx, base->probe, base->output, output, watched, base->tokens);
    sn_scope_close(cx, scope);
    return difference;
}

static bool moves(sn_ctx *cx, const trial *base, sn_tensor *input, sn_tokens watched)
{
    return difference_for(cx, base, input, watched).token != SN_NO_TOKEN;
}

/* Rounding may tip a comparison that was on its edge. Then the change goes when both inputs are
 * nudged alike, and a leak stays. Ids cannot be nudged. */
static bool survives_a_nudge(sn_ctx *cx, const trial *base, sn_tensor *changed, sn_tokens watched)
{
    if (base->input->dtype != SN_F32)
        return true;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *factors = sn_uniform(cx, base->input->shape, 1 - NUDGE, 1 + NUDGE);
    trial nudged = *base;
    nudged.input = sn_mul(cx, base->input, factors);
    nudged.output = output_of(cx, base, nudged.input);
    bool survives = moves(cx, &nudged, sn_mul(cx, changed, factors), watched);
    sn_scope_close(cx, scope);
    return survives;
}

/* The changed tokens, cut back to the fewest from the first on that still move the output. */
static sn_tokens narrow(sn_ctx *cx, const trial *base, sn_tensor *other, sn_tokens changed,
                        int64_t output)
{
    sn_tokens only_output = {.first = output, .end = output + 1};
    int64_t too_few = changed.first;
    while (changed.end - too_few > 1 && sn_ok(cx)) {
        sn_scope scope = sn_scope_open(cx);
        sn_tokens half = {.first = changed.first, .end = (too_few + changed.end) / 2};
        if (moves(cx, base, sn_splice(cx, base->input, other, half, base->tokens), only_output))
            changed = half;
        else
            too_few = half.end;
        sn_scope_close(cx, scope);
    }
    return changed;
}

/* In training mode each try has its own random numbers, so that it may take another branch. */
static trial with_new_draws(sn_ctx *cx, const trial *base)
{
    trial redrawn = *base;
    if (base->mode.training) {
        redrawn.mode.random = sn_draw_key(cx);
        redrawn.output = output_of(cx, &redrawn, base->input);
    }
    return redrawn;
}

/* Changes some tokens, and fills in the leak if a watched output moves. Only then does it leave
 * anything in the current scope. */
static bool try_change(sn_ctx *cx, const trial *first, sn_tokens changed, sn_tokens watched,
                       sn_leak *leak)
{
    sn_scope scope = sn_scope_open(cx);
    const trial redrawn = with_new_draws(cx, first);
    const trial *base = &redrawn;
    sn_tensor *other = sn_draw_other_input(cx, base->probe, base->input);
    sn_tensor *input = sn_splice(cx, base->input, other, changed, base->tokens);
    sn_difference difference = difference_for(cx, base, input, watched);
    if (difference.token == SN_NO_TOKEN || !survives_a_nudge(cx, base, input, watched)) {
        sn_scope_close(cx, scope);
        return false;
    }
    changed = narrow(cx, base, other, changed, difference.token);
    *leak = (sn_leak){.output = difference.token,
                      .input = changed.end - 1,
                      .base = base->input,
                      .changed = sn_splice(cx, base->input, other, changed, base->tokens),
                      .watched = watched,
                      .mode = base->mode,
                      .change = difference.size};
    return true;
}

/* Cuts the first row after each output in turn, with new values beyond every cut. */
static bool try_later_inputs(sn_ctx *cx, const trial *base, sn_leak *leak)
{
    int64_t length = base->probe->length;
    for (int64_t output = 0; output < length - 1 && sn_ok(cx); output++) {
        sn_tokens earlier = {.first = 0, .end = output + 1};
        sn_tokens later = {.first = output + 1, .end = length};
        if (sn_is_probed(base->probe, output) && try_change(cx, base, later, earlier, leak))
            return true;
    }
    return false;
}

/* Changes the first row, and then the last. */
static bool try_other_rows(sn_ctx *cx, const trial *base, sn_leak *leak)
{
    int64_t length = base->probe->length;
    sn_tokens first_row = {.first = 0, .end = length};
    sn_tokens after_it = {.first = length, .end = base->tokens};
    sn_tokens last_row = {.first = base->tokens - length, .end = base->tokens};
    sn_tokens before_it = {.first = 0, .end = last_row.first};
    int draws = base->mode.training ? TRAINING_ROW_DRAWS : 1;
    for (int i = 0; i < draws; i++)
        if (try_change(cx, base, first_row, after_it, leak) ||
            try_change(cx, base, last_row, before_it, leak))
            return true;
    return false;
}

static bool has_nan(sn_ctx *cx, sn_tensor *output)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *values = sn_ok(cx) ? sn_copy_as(cx, output, SN_F32) : NULL;
    int32_t found = 0;
    for (int64_t i = 0; i < sn_tensor_count(values); i++)
        if (isnan(sn_floats(values)[i]))
            found = 1;
    sn_all_reduce(cx, SN_GROUP_TENSOR, &found, 1, SN_I32, SN_COMBINE_MAX);
    sn_scope_close(cx, scope);
    return found != 0;
}

/* Is false if nothing can be learnt from this trial: the module does not take that many rows, or
 * does not repeat itself. */
static bool begin_trial(sn_ctx *cx, trial *base, int64_t rows, sn_change_result *result)
{
    base->tokens = rows * base->probe->length;
    base->input = sn_draw_input(cx, base->probe, rows);
    base->output = output_of(cx, base, base->input);
    if (sn_error(cx) == SN_ERR_SHAPE || sn_error(cx) == SN_ERR_ARGUMENT)
        sn_error_clear(cx);
    if (!base->output)
        return false;
    sn_tokens all = {.first = 0, .end = base->tokens};
    if (moves(cx, base, base->input, all)) {
        result->unrepeatable = true;
        return false;
    }
    if (has_nan(cx, base->output))
        result->has_nan = true;
    if (moves(cx, base, sn_draw_other_input(cx, base->probe, base->input), all))
        result->responds = true;
    return sn_ok(cx);
}

/* One row is cheapest. A module that needs more, as a norm over the batch does, gets them. */
static bool finds_leak(sn_ctx *cx, const sn_probe *probe, sn_mode mode, sn_change_result *result)
{
    trial single = {.probe = probe, .mode = mode};
    trial batch = single;
    bool takes_one_row = begin_trial(cx, &single, 1, result);
    if (takes_one_row && try_later_inputs(cx, &single, &result->leak))
        return true;
    if (!sn_ok(cx) || !begin_trial(cx, &batch, ROWS, result))
        return false;
    result->probed_rows = true;
    if (try_other_rows(cx, &batch, &result->leak))
        return true;
    return !takes_one_row && try_later_inputs(cx, &batch, &result->leak);
}

static trial trial_of_leak(sn_ctx *cx, const sn_probe *probe, const sn_leak *leak, sn_mode mode)
{
    int64_t rows = leak->base->shape.at[0];
    trial base = {
        .probe = probe, .mode = mode, .tokens = rows * probe->length, .input = leak->base};
    base.output = output_of(cx, &base, base.input);
    return base;
}

/* Does the leak's output stay for the same input, and move for the changed one, every time? A
 * module with randomness of its own may have repeated itself until now by chance. */
static bool replays(sn_ctx *cx, const sn_probe *probe, const sn_leak *leak, sn_mode mode)
{
    trial base = trial_of_leak(cx, probe, leak, mode);
    sn_tokens only_output = {.first = leak->output, .end = leak->output + 1};
    for (int i = 0; i < REPLAYS; i++)
        if (moves(cx, &base, leak->base, only_output))
            return false;
    for (int i = 0; i < REPLAYS; i++)
        if (!moves(cx, &base, leak->changed, only_output))
            return false;
    return true;
}

static bool proves_leak(sn_ctx *cx, const sn_probe *probe, sn_mode mode, sn_change_result *result)
{
    if (!sn_ok(cx) || !finds_leak(cx, probe, mode, result) || !sn_ok(cx))
        return false;
    if (replays(cx, probe, &result->leak, result->leak.mode))
        return true;
    result->unrepeatable = true;
    result->leak = no_leak;
    return false;
}

sn_change_result sn_probe_changes(sn_ctx *cx, const sn_probe *probe)
{
    sn_change_result result = {.leak = no_leak};
    sn_mode training = probe->evaluation;
    training.training = true;
    bool was_recording = sn_set_recording(cx, false);
    bool leaks_in_evaluation = proves_leak(cx, probe, probe->evaluation, &result);
    bool leaks_in_training = !leaks_in_evaluation && proves_leak(cx, probe, training, &result);

    /* Training mode has other inputs, so it may find what evaluation missed by chance. */
    if (leaks_in_training && replays(cx, probe, &result.leak, probe->evaluation))
        result.leak.mode = probe->evaluation;
    sn_set_recording(cx, was_recording);
    return result;
}
