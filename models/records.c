/* Text for a model: its tokenizer, its chat prompts, and records in its ids. */
#include "models/records.h"

#include "base/prompt_style.h"
#include "data/records.h"
#include "models/formats/hub.h"
#include "models/lm.h"
#include "text/tokenizer.h"

#include <string.h>

#define TRAINED_ON SN_ORIGIN_PREFIX "trained_on"
#define RUN_OF_1_0 SN_ORIGIN_PREFIX "run_of_1_0"
#define NOTED_DATA "notes.data"

/* What it was trained on */

static const char *const kind_names[] = {
    [SN_DATA_TEXT] = "text", [SN_DATA_RECORDS] = "records", [SN_DATA_IDS] = "ids"};

void sn_set_trained_on(sn_ctx *cx, sn_dict *config, sn_data_kind kind)
{
    sn_dict_set_text(cx, config, TRAINED_ON, kind_names[kind]);
}

void sn_infer_trained_on(sn_ctx *cx, sn_dict *config, const sn_dict *checkpoint)
{
    if (sn_dict_kind(config, TRAINED_ON) || sn_dict_kind(checkpoint, NOTED_DATA) != SN_KIND_TEXT)
        return;
    const char *path = sn_dict_text(cx, checkpoint, NOTED_DATA);
    if (!path)
        return;
    sn_set_trained_on(cx, config, sn_kind_by_name(path));
    if (sn_kind_by_name(path) == SN_DATA_RECORDS)
        sn_dict_set_int(cx, config, RUN_OF_1_0, 1);
}

bool sn_was_trained_on(sn_ctx *cx, const sn_dict *config, sn_data_kind kind)
{
    if (sn_dict_kind(config, TRAINED_ON) != SN_KIND_TEXT)
        return false;
    const char *own = sn_dict_text(cx, config, TRAINED_ON);
    return own && strcmp(own, kind_names[kind]) == 0;
}

bool sn_is_run_of_1_0(const sn_dict *config)
{
    return sn_dict_kind(config, RUN_OF_1_0) != SN_KIND_ABSENT;
}

void sn_forget_run_of_1_0(sn_dict *config)
{
    sn_dict_remove_under(config, RUN_OF_1_0);
}

void sn_set_prompt_style(sn_ctx *cx, sn_dict *config, const sn_records *records)
{
    sn_dict_remove_under(config, SN_PROMPT_STYLE);
    if (records && sn_records_chats(records) == 0)
        sn_dict_set_text(cx, config, SN_PROMPT_STYLE, SN_STYLE_PLAIN);
    else if (records && sn_records_chats(records) == sn_records_used(records))
        sn_dict_set_text(cx, config, SN_PROMPT_STYLE, SN_STYLE_CHAT);
}

void sn_announce_other_style(sn_ctx *cx, const sn_dict *config, int64_t chats, int64_t count)
{
    if (sn_dict_kind(config, SN_PROMPT_STYLE) == SN_KIND_TEXT && sn_ok(cx))
        sn_announce_style(cx, sn_dict_text(cx, config, SN_PROMPT_STYLE), chats, count);
}

/* Its tokenizer */

static bool carries_tokenizer(const sn_dict *config)
{
    return sn_dict_kind(config, SN_FILES "tokenizer.json") != SN_KIND_ABSENT;
}

static bool was_imported(const sn_dict *config)
{
    return sn_dict_kind(config, SN_FILES SN_HUB_CONFIG) != SN_KIND_ABSENT;
}

int64_t sn_default_seq(sn_ctx *cx, const sn_dict *config)
{
    int64_t own = sn_dict_int(cx, config, "seq");
    return was_imported(config) ? sn_imin(own, SN_LONGEST_DEFAULT_SEQ) : own;
}

bool sn_lm_has_text(sn_ctx *cx, sn_module *model)
{
    const sn_dict *config = sn_module_config(cx, model);
    if (carries_tokenizer(config))
        return true;
    bool has_foreign_ids = was_imported(config) || sn_was_trained_on(cx, config, SN_DATA_IDS);
    return !has_foreign_ids || sn_dict_int(cx, config, "vocab") == SN_BYTE_VALUES;
}

/* What a language model parsed when it was built. A module of one's own has only its config. */
static sn_codec parsed_codec(const sn_module *model)
{
    const sn_lm *lm = sn_lm_state(model);
    return lm ? lm->codec : (sn_codec){0};
}

sn_tokenizer *sn_lm_tokenizer_or_bytes(sn_ctx *cx, sn_module *model)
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

static void refuse_text(sn_ctx *cx, const sn_dict *config)
{
    const char *cause = "it was trained on a file of ids";
    const char *folder = "an exported folder of it";
    if (was_imported(config)) {
        cause = "it was imported without one";
        folder = "the folder that it came from";
    }
    sn_fail(cx, SN_ERR_STATE,
            "the model has no tokenizer, so it cannot take text: %s, and its %s are not bytes; "
            "give it ids (a .npy or .bin file, or --ids), or add its tokenizer.json to %s",
            cause, sn_counted(cx, sn_dict_int(cx, config, "vocab"), "id"), folder);
}

sn_tokenizer *sn_lm_tokenizer(sn_ctx *cx, sn_module *model)
{
    const sn_dict *config = sn_module_config(cx, model);
    if (!config)
        return NULL;
    if (!sn_lm_has_text(cx, model))
        refuse_text(cx, config);
    else if (!carries_tokenizer(config) && sn_was_trained_on(cx, config, SN_DATA_IDS))
        sn_notice(cx, "note: the model has no tokenizer, and was trained on a file of ids; text is "
                      "taken byte for byte, which is right only if those ids were bytes");
    return sn_lm_tokenizer_or_bytes(cx, model);
}

void sn_check_tokenizer_fits(sn_ctx *cx, sn_module *model, const sn_tokenizer *tokenizer)
{
    const sn_dict *config = sn_module_config(cx, model);
    if (!tokenizer || !carries_tokenizer(config))
        return;
    int64_t rows = sn_dict_int(cx, config, "vocab");
    /* Gemma 3's has an added token, for images, that its text models lack. */
    bool lacks_a_word = false;
    for (int64_t id = rows; id < tokenizer->size; id++)
        if (tokenizer->tokens[id].made_by_bpe)
            lacks_a_word = true;
    if (lacks_a_word)
        sn_fail(cx, SN_ERR_SHAPE,
                "the model's tokenizer has %" PRId64 " ids, but its vocabulary only %" PRId64
                "; give it the tokenizer.json that belongs to its weights",
                sn_tokenizer_size(tokenizer), rows);
}

/* Chats and records */

static const sn_chat_template *chat_template_of(sn_ctx *cx, sn_module *model)
{
    sn_codec codec = parsed_codec(model);
    return codec.chat ? codec.chat
                      : sn_chat_of_config(cx, sn_module_config(cx, model), codec.tokenizer);
}

static const char *chat_date_of(sn_ctx *cx, sn_module *model)
{
    const sn_dict *config = sn_module_config(cx, model);
    return sn_dict_kind(config, SN_CHAT_DATE) ? sn_dict_text(cx, config, SN_CHAT_DATE) : NULL;
}

/* messages: roles and their words in turn, ending with NULL */
static sn_chat chat_of(sn_ctx *cx, sn_module *model, const char *const *messages)
{
    if (!SN_GIVEN(cx, "chat", messages))
        return (sn_chat){0};
    json_t *list = sn_json_root(cx, json_array());
    for (; messages[0]; messages += 2) {
        if (!sn_check_role(cx, SN_ERR_ARGUMENT, messages[0]) || !SN_GIVEN(cx, "chat", messages[1]))
            break;
        sn_add_message(cx, list, messages[0], messages[1]);
    }
    return (sn_chat){
        .template = chat_template_of(cx, model), .messages = list, .date = chat_date_of(cx, model)};
}

const char *sn_chat_prompt(sn_ctx *cx, sn_module *model, const char *const *messages)
{
    sn_scope scope = sn_scope_open(cx);
    sn_rendering prompt = sn_render_chat(cx, chat_of(cx, model, messages), true);
    const char *text = sn_scope_keep(cx, scope, sn_ok(cx) ? (char *)prompt.text : NULL);
    return text ? text : "";
}

sn_tensor *sn_chat_prompt_ids(sn_ctx *cx, sn_module *model, const char *const *messages)
{
    sn_scope scope = sn_scope_open(cx);
    sn_chat chat = chat_of(cx, model, messages);
    return sn_scope_keep(cx, scope, sn_encode_chat_prompt(cx, sn_lm_tokenizer(cx, model), chat));
}

sn_records_codec sn_records_codec_of(sn_ctx *cx, sn_module *model, const sn_tokenizer *tokenizer)
{
    const sn_dict *config = sn_module_config(cx, model);
    return (sn_records_codec){.tokenizer = tokenizer,
                              .chat = chat_template_of(cx, model),
                              .date = chat_date_of(cx, model),
                              .end_ids = sn_end_ids(cx, config),
                              .vocab =
                                  carries_tokenizer(config) ? sn_dict_int(cx, config, "vocab") : 0};
}

sn_records *sn_records_open_sized(sn_ctx *cx, sn_module *model, const char *path,
                                  const sn_records_opts *opts, size_t size)
{
    const char *what = "records";
    sn_records_opts given;
    if (!SN_READ_OPTS(cx, what, given, opts, size) || !SN_GIVEN(cx, what, model) ||
        !SN_GIVEN(cx, what, path) || !sn_check_predicts_tokens(cx, model))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *config = sn_module_config(cx, model);
    sn_check_range(cx, what, "seq", given.seq, 0,
                   sn_imin(sn_lm_max_length(cx, model), SN_MAX_WIDTH));
    sn_check_range(cx, what, "format", given.format, 0, SN_FORMAT_TSV);
    sn_reading reading = {.seq = sn_int_or(given.seq, sn_default_seq(cx, config)),
                          .text = given.text,
                          .prompt = given.prompt,
                          .completion = given.completion,
                          .messages = given.messages,
                          .system = given.system,
                          .format = given.format,
                          .chat = given.chat};
    sn_records_codec codec = sn_records_codec_of(cx, model, sn_lm_tokenizer(cx, model));
    return sn_scope_keep(cx, scope, sn_encode_records(cx, path, codec, reading));
}
