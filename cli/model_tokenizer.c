/* A model's tokenizer, for the commands that can also work on bare ids. */
#include "cli/cli.h"

sn_tokenizer *model_tokenizer(sn_ctx *cx, sn_module *model, bool for_text)
{
    if (!sn_ok(cx))
        return NULL;
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, model);
    if (!for_text && sn_error(cx) == SN_ERR_STATE)
        sn_error_clear(cx);
    return tokenizer;
}
