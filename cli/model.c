/* Opening the model that a command names, and its tokenizer. */
#include "cli/cli.h"

sn_module *open_model(sn_ctx *cx, args *call, sn_lm_open_opts opts, int64_t segment)
{
    const char *flag_text = sn_format(cx, "--seq %" PRId64, opts.seq);
    if (opts.weights == SN_WEIGHTS_DEFAULT)
        opts.weights = SN_WEIGHTS_STORED;
    sn_module *model = sn_lm_open(cx, call->operands[0], &opts);
    if (opts.seq != 0 && sn_error(cx) == SN_ERR_RANGE) {
        sn_error_within(cx, flag_text);
        call->misused = true;
    }
    if (!model)
        return NULL;
    sn_lm_set_segment(cx, model, segment);
    blame_flags(cx, call);
    return sn_ok(cx) ? model : NULL;
}

sn_tokenizer *model_tokenizer(sn_ctx *cx, sn_module *model, bool for_text)
{
    if (!sn_ok(cx))
        return NULL;
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, model);
    if (!for_text && sn_error(cx) == SN_ERR_STATE)
        sn_error_clear(cx);
    return tokenizer;
}
