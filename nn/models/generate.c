#include <sennit/generate.h>

#include "nn/models/lm.h"
#include "nn/models/sample.h"

static void continue_ids(sn_ctx *cx, sn_module *model, int32_t *ids, int64_t *length, int64_t end,
                         int64_t seq, const sn_generate_opts *o)
{
    sn_scope scope = sn_scope_open(cx);
    for (bool more = true; more && *length < end; sn_scope_close(cx, scope)) {
        int64_t seen = sn_least(*length, seq);
        sn_tensor *context = sn_tensor_new(cx, SN_I32, SN_DIMS(1, seen), ids + *length - seen);
        sn_tensor *logits = context ? sn_lm_next_logits(cx, model, context) : NULL;
        int32_t id = sn_sample(cx, sn_floats(logits), sn_tensor_count(logits), o, sn_draw_key(cx));
        ids[(*length)++] = id;
        more = sn_ok(cx) && (!o->on_token || o->on_token(o->state, id));
    }
}

sn_tensor *sn_generate_sized(sn_ctx *cx, sn_module *model, sn_tensor *prompt,
                             const sn_generate_opts *opts, size_t size)
{
    const char *what = "generate";
    sn_generate_opts o;
    int64_t given = sn_tensor_count(prompt), length = given;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !SN_GIVEN(cx, what, model) ||
        !sn_check_sampling(cx, &o) || !sn_check_range(cx, what, "tokens", o.tokens, 1, INT32_MAX) ||
        !SN_SHAPED(cx, what, prompt, SN_I32, SN_DIMS(given)) ||
        !SN_CHECK(cx, given > 0, SN_ERR_ARGUMENT, "%s: the prompt is empty", what))
        return NULL;
    int64_t seq = sn_dict_int(cx, sn_module_config(cx, model), "seq");
    if (!SN_CHECK(cx, o.slide || given <= seq, SN_ERR_SHAPE,
                  "%s: the prompt has %" PRId64 " tokens, but the model takes at most %" PRId64
                  " unless its window slides",
                  what, given, seq))
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    int64_t end = o.slide ? given + o.tokens : sn_least(given + o.tokens, seq + 1);
    int32_t *ids = sn_array(cx, end, sizeof *ids);
    if (sn_tensor_read(cx, prompt, SN_I32, ids, given) != SN_OK)
        return sn_scope_keep(cx, scope, NULL);
    bool recording = sn_set_recording(cx, false), training = sn_set_training(cx, false);
    continue_ids(cx, model, ids, &length, end, seq, &o);
    sn_set_recording(cx, recording);
    sn_set_training(cx, training);
    return sn_scope_keep(cx, scope,
                         sn_tensor_new(cx, SN_I32, SN_DIMS(length - given), ids + given));
}
