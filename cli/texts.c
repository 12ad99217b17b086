/* Running a model on portions of texts, and counting those that were cut. */
#include "cli/texts.h"

#include "base/trained_inputs.h"
#include "base/utf8.h"

#include <math.h>

text_job open_text_job(sn_ctx *cx, args *call, const text_options *options)
{
    sn_lm_open_opts how = {.seq = options->seq, .base = options->base, .weights = options->weights};
    return (text_job){.call = call, .model = open_model(cx, call, how, 0), .seq = options->seq};
}

const float *run_on_texts(sn_ctx *cx, text_job *job, text_function *function, sn_texts texts)
{
    sn_texts_opts opts = {.seq = job->seq, .cut = &job->cut};
    sn_tensor *rows = function(cx, job->model, texts, &opts, sizeof opts);
    job->count += texts.count;
    int64_t count = sn_tensor_count(rows);
    float *values = sn_array(cx, count, sizeof *values);
    sn_tensor_read(cx, rows, SN_F32, values, count);
    for (int64_t i = 0; i < count && sn_ok(cx); i++)
        if (!isfinite(values[i]))
            sn_fail(cx, SN_ERR_NUMERIC, "%s gives results that are not finite",
                    job->call->operands[0]);
    return sn_ok(cx) ? values : NULL;
}

void announce_trained_field(sn_ctx *cx, sn_module *model, const char *given)
{
    const sn_dict *config = sn_module_config(cx, model);
    if (!given && sn_dict_kind(config, SN_TEXT_FIELD))
        sn_notice(cx, "note: the model was trained with --text-field %s, which is not given now",
                  sn_printable(cx, sn_dict_text(cx, config, SN_TEXT_FIELD)));
}

void announce_cut_texts(sn_ctx *cx, const text_job *job)
{
    if (job->cut > 0)
        sn_notice(cx, "note: %s of %s %s too long, and cut; --seq sets the length",
                  sn_count_text(cx, job->cut), sn_counted(cx, job->count, "text"),
                  job->cut == 1 ? "was" : "were");
}
