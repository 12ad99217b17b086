/* Text for a model: its tokenizer, its chat prompts, and records in its ids. */
#include "data/jsonl.h"
#include "models/lm.h"

/* What a language model parsed when it was built. A module of one's own has only its config. */
static sn_codec parsed_codec(const sn_module *model)
{
    const sn_lm *lm = sn_lm_state(model);
    return lm ? lm->codec : (sn_codec){0};
}

sn_tokenizer *sn_lm_tokenizer(sn_ctx *cx, sn_module *model)
{
    const sn_dict *config = sn_module_config(cx, model);
    if (!config)
        return NULL;
    /* Another context gets a tokenizer of its own, which may outlive the model's context. */
    sn_tokenizer *tokenizer = parsed_codec(model).tokenizer;
    if (tokenizer && sn_block_of(tokenizer)->owner == cx)
        return sn_scope_adopt(cx, sn_retain(tokenizer));
    tokenizer = sn_tokenizer_of_config(cx, config);
    return tokenizer ? tokenizer : sn_tokenizer_open(cx, NULL);
}

static const sn_chat_template *chat_template_of(sn_ctx *cx, sn_module *model)
{
    const sn_chat_template *chat = parsed_codec(model).chat;
    return chat ? chat : sn_chat_of_config(cx, sn_module_config(cx, model));
}

const char *sn_chat_prompt(sn_ctx *cx, sn_module *model, const char *const *messages)
{
    return sn_chat_render_prompt(cx, chat_template_of(cx, model), messages);
}

static void announce_losses(sn_ctx *cx, const char *path, const sn_records *records, int64_t seq)
{
    int64_t all = sn_records_count(records, SN_RECORDS_ALL);
    int64_t cut = sn_records_count(records, SN_RECORDS_CUT);
    int64_t unscored = sn_records_count(records, SN_RECORDS_UNSCORED);
    if (cut > 0)
        sn_notice(cx,
                  "%s: %" PRId64 " of %" PRId64 " records are too long, and are cut to %" PRId64
                  " tokens",
                  path, cut, all, seq);
    if (unscored > 0)
        sn_notice(cx, "%s: %" PRId64 " of %" PRId64 " records have nothing to score", path,
                  unscored, all);
}

sn_records *sn_records_open_sized(sn_ctx *cx, sn_module *model, const char *path,
                                  const sn_records_opts *opts, size_t size)
{
    const char *what = "records";
    sn_records_opts given;
    if (!SN_READ_OPTS(cx, what, given, opts, size) || !SN_GIVEN(cx, what, model) ||
        !SN_GIVEN(cx, what, path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *config = sn_module_config(cx, model);
    int64_t longest = sn_dict_int(cx, config, "seq");
    sn_check_range(cx, what, "seq", given.seq, 0, longest);
    given.seq = sn_int_or(given.seq, longest);

    sn_records_codec codec = {.tokenizer = sn_lm_tokenizer(cx, model),
                              .chat = chat_template_of(cx, model)};
    sn_tensor *end_ids = sn_end_ids(cx, config);
    if (end_ids)
        codec.end_id = sn_slice(cx, end_ids, 0, 0, 1, 1);
    sn_records *records = sn_jsonl_read(cx, path, codec, given);
    announce_losses(cx, path, records, given.seq);
    return sn_scope_keep(cx, scope, records);
}
