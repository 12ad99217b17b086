/* What --task classify changes in a run: its records have labels, from which the model gets its
 * head. */
#include <sennit/classify.h>

#include "base/trained_inputs.h"
#include "models/records.h"
#include "models/task.h"
#include "run/corpus.h"
#include "run/run.h"

#include <math.h>

#define TIE_BREAK 1e-9 /* less than one record can add to an accuracy */

static void refuse_for_classifier(sn_ctx *cx, const char *flag, bool is_given)
{
    if (is_given)
        sn_fail(cx, SN_ERR_ARGUMENT, "--%s does not go with --task classify", flag);
}

static void check_task(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    const sn_spec *spec = run->blueprint->spec;
    if (sn_run_classifies(run)) {
        refuse_for_classifier(cx, "train-tokens", opts->train_tokens != NULL);
        refuse_for_classifier(cx, "causality-every", opts->causality_every != 0);
        refuse_for_classifier(cx, "activations stream", opts->activations == SN_MEMORY_STREAM);
    } else if (spec->head.classes > 0 || !sn_is_causal(&spec->body)) {
        sn_fail(cx, SN_ERR_ARGUMENT,
                "the model is %s, and predicts no tokens; give --task classify",
                spec->head.classes > 0 ? "a classifier" : "an encoder");
    }
}

/* A classifier that is tuned further keeps its head, if it knows all the labels. */
static void settle_head(sn_ctx *cx, sn_run *run, const char *const *own)
{
    if (own && sn_adopt_labels(cx, run->labelled, own))
        return;
    const char *const *labels = sn_labels_found(run->labelled);
    if (own)
        sn_notice(cx, "note: the model does not know all of these labels, so it gets a new head");
    if (!SN_CHECK(cx, labels[1], SN_ERR_FORMAT,
                  "%s has only one label, and a classifier needs two; --label-field names another "
                  "field",
                  run->opts.data))
        return;
    sn_make_classifier(cx, run->blueprint, labels);
}

static void note_inputs(sn_ctx *cx, const sn_run *run)
{
    sn_dict *config = run->blueprint->config;
    sn_dict_remove_under(config, SN_TEXT_FIELD);
    if (run->opts.text_field)
        sn_dict_set_text(cx, config, SN_TEXT_FIELD, run->opts.text_field);
    sn_dict_set_int(cx, config, SN_TAKES_PAIRS, sn_has_only_pairs(run->labelled) ? 1 : 0);
}

void sn_settle_task(sn_ctx *cx, sn_run *run)
{
    if (!sn_ok(cx))
        return;
    sn_run_opts *opts = &run->opts;
    sn_dict *config = run->blueprint->config;
    const char *const *own = sn_labels_in(cx, config);
    if (own && opts->task == SN_TASK_DEFAULT)
        opts->task = SN_TASK_CLASSIFY;
    check_task(cx, run);
    if (!sn_ok(cx) || !sn_run_classifies(run))
        return;

    opts->seq = sn_int_or(opts->seq, sn_text_length(cx, config));
    sn_dict_set_int(cx, config, SN_TEXT_LENGTH, opts->seq);
    sn_lm_data_opts how = sn_data_opts_of(opts, opts->format);
    sn_module *outline = sn_lm_outline(cx, run->blueprint);
    run->labelled =
        sn_retain(sn_open_labelled(cx, outline, opts->data, &how, run->resuming ? own : NULL));
    if (!run->labelled || run->resuming)
        return;
    settle_head(cx, run, own);
    note_inputs(cx, run);
}

void sn_open_labelled_parts(sn_ctx *cx, sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    double share = opts->val ? 0 : sn_real_value(opts->val_fraction);
    run->train = sn_retain(sn_labelled_data(cx, run->labelled, share, false));
    if (share > 0)
        run->val = sn_retain(sn_labelled_data(cx, run->labelled, share, true));
    if (!opts->val)
        return;
    sn_lm_data_opts how = sn_data_opts_of(opts, sn_format_of_val(opts));
    run->val = sn_retain(sn_lm_data_open(cx, run->outline, opts->val, &how));
}

/* The confusion matrix, in the state of a callback */

/* "counts" is a JSON list of [true class, said class, count], without the zeros. */
static const char *counts_text(sn_ctx *cx, const sn_tensor *confusion)
{
    int64_t classes = sn_tensor_dim(confusion, 0);
    json_t *cells = sn_json_root(cx, json_array());
    for (int64_t i = 0; i < sn_tensor_count(confusion); i++) {
        json_int_t count = llround(((const double *)confusion->data)[i]);
        if (count > 0)
            sn_json_append(cx, cells,
                           json_pack("[I, I, I]", (json_int_t)(i / classes),
                                     (json_int_t)(i % classes), count));
    }
    return sn_json_line(cx, cells);
}

static void on_event(sn_ctx *cx, void *best, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_EVALUATION || !sn_dict_kind(event->results, SN_CONFUSION))
        return;
    double accuracy = sn_dict_real(cx, event->results, "accuracy");
    double score = accuracy + TIE_BREAK / (1 + sn_dict_real(cx, event->results, "loss"));
    sn_trainer_log(cx, trainer, SN_CLASSIFIER_SCORE, score);
    if (sn_dict_kind(best, "score") && score <= sn_dict_real(cx, best, "score"))
        return;
    sn_dict_set_real(cx, best, "score", score);
    sn_dict_set_int(cx, best, "step", sn_trainer_progress(trainer, SN_PROGRESS_STEP));
    sn_dict_set_text(cx, best, "counts",
                     counts_text(cx, sn_dict_tensor(cx, event->results, SN_CONFUSION)));
}

static void save(sn_ctx *cx, void *best, sn_dict *saved)
{
    sn_dict_merge(cx, saved, "", best);
}

static void load(sn_ctx *cx, void *best, const sn_dict *saved)
{
    sn_dict_merge(cx, best, "", saved);
}

sn_callback *sn_confusion_keeper_new(sn_ctx *cx)
{
    static const sn_callback_class type = {
        .name = "confusion", .event = on_event, .save = save, .load = load, .destroy = sn_release};
    return sn_callback_new(cx, &type, sn_retain(sn_dict_new(cx)));
}
