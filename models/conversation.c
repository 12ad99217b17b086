/* A conversation. Every turn renders all the messages anew, since a template may rewrite earlier
 * ones, and the cache is kept for as far as the ids are still the same. */
#include <sennit/generate.h>
#include <sennit/lm.h>
#include <sennit/ops.h>
#include <sennit/records.h>

#include "base/answer_length.h"
#include "base/json.h"
#include "models/codec.h"
#include "models/generate.h"
#include "models/lm.h"
#include "nn/kv_cache.h"
#include "text/tokenizer.h"

#include <string.h>

#define WHAT "conversation"

/* Old turns go once less than this part of the length is left to answer in. */
#define ANSWER_SHARE 4

struct sn_conversation {
    sn_module *model;
    json_t *words; /* a list: the roles and their words in turn */
    size_t fixed;  /* how many of those are the system's, and never go */
    sn_cache *cache;
    sn_tensor *ids; /* i32 [N], of the latest prompt and answer; the cache has seen some */
};

static void destroy_conversation(void *object)
{
    sn_conversation *talk = object;
    sn_release(talk->model);
    sn_release(talk->cache);
    sn_release(talk->ids);
    json_decref(talk->words);
}

static void add_message(sn_ctx *cx, json_t *words, const char *role, const char *text)
{
    sn_json_append(cx, words, json_string(role));
    sn_json_append(cx, words, sn_json_string(cx, text));
}

sn_conversation *sn_conversation_new(sn_ctx *cx, sn_module *model, const char *system)
{
    if (!SN_GIVEN(cx, WHAT, model) || !sn_check_predicts_tokens(cx, model))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_conversation *talk = sn_alloc(cx, sizeof *talk, destroy_conversation);
    if (!talk)
        return NULL;
    talk->model = sn_retain(model);
    talk->words = json_incref(sn_json_root(cx, json_array()));
    if (system)
        add_message(cx, talk->words, "system", system);
    talk->fixed = json_array_size(talk->words);
    const char *const *trial = SN_NAMES("system", system, "user", "");
    sn_chat_prompt(cx, model, system ? trial : SN_NAMES("user", "")); /* so that it fails early */
    return sn_scope_keep(cx, scope, talk);
}

/* The prompt */

static sn_tensor *prompt_of(sn_ctx *cx, sn_module *model, const json_t *words)
{
    size_t count = json_array_size(words);
    const char **messages = sn_array(cx, (int64_t)count + 1, sizeof *messages);
    if (!messages)
        return NULL;
    for (size_t i = 0; i < count; i++)
        messages[i] = json_string_value(json_array_get(words, i));
    return sn_chat_prompt_ids(cx, model, messages);
}

/* Takes the oldest exchanges from `words` until the model has room to answer. */
static sn_tensor *fitting_prompt(sn_ctx *cx, const sn_conversation *talk, json_t *words,
                                 int64_t tokens)
{
    const size_t exchange = 4; /* two roles, and their words */
    int64_t length = sn_lm_max_length(cx, talk->model);
    int64_t room = length - sn_imin(tokens, length / ANSWER_SHARE);
    sn_tensor *prompt = prompt_of(cx, talk->model, words);
    int64_t forgotten = 0;
    while (sn_tensor_count(prompt) > room && json_array_size(words) > talk->fixed + exchange) {
        for (size_t i = 0; i < exchange; i++)
            json_array_remove(words, talk->fixed);
        forgotten++;
        prompt = prompt_of(cx, talk->model, words);
    }
    if (sn_tensor_count(prompt) > length)
        sn_fail(cx, SN_ERR_SHAPE,
                "the message makes a prompt of %s, but the model takes at most %" PRId64,
                sn_counted(cx, sn_tensor_count(prompt), "token"), length);
    if (forgotten > 0 && sn_ok(cx))
        sn_notice(cx, "note: the model takes %s, so it forgets the %s that came first",
                  sn_counted(cx, length, "token"), sn_counted(cx, forgotten, "exchange"));
    return prompt;
}

/* The prompt's last id is always given anew, for its logits. */
static void rewind_to_prompt(sn_ctx *cx, sn_conversation *talk, const sn_tensor *prompt)
{
    if (!talk->ids) {
        SN_HOLD(talk->cache, sn_cache_new(cx, 1));
        return;
    }
    const int32_t *before = talk->ids->data;
    const int32_t *now = prompt->data;
    int64_t most = sn_imin(talk->cache->lengths[0], sn_tensor_count(prompt) - 1);
    int64_t same = 0;
    while (same < most && before[same] == now[same])
        same++;
    sn_cache_rewind(talk->cache, 0, same);
}

/* The answer */

typedef struct listener {
    sn_generate_opts given;
    sn_buffer *answer;
} listener;

static bool pass_token(sn_ctx *cx, void *state, int64_t row, int32_t id)
{
    const listener *to = state;
    return !to->given.on_token || to->given.on_token(cx, to->given.state, row, id);
}

static bool gather_text(sn_ctx *cx, void *state, int64_t row, const char *text, int64_t count)
{
    const listener *to = state;
    sn_append_bytes(cx, to->answer, text, count);
    return !to->given.on_text || to->given.on_text(cx, to->given.state, row, text, count);
}

static void announce_if_cut(sn_ctx *cx, const sn_conversation *talk, sn_tensor *end_ids)
{
    int64_t length = sn_lm_max_length(cx, talk->model);
    if (!sn_ok(cx) || sn_tensor_count(talk->ids) <= length)
        return;
    if (!end_ids)
        end_ids = sn_end_ids(cx, sn_module_config(cx, talk->model));
    int32_t last_id = (int32_t)sn_item(cx, sn_select(cx, talk->ids, 0, -1));
    if (!sn_has_id(end_ids, last_id))
        sn_notice(cx, "note: the answer was cut, for the model takes %s",
                  sn_counted(cx, length, "token"));
}

static const char *answer(sn_ctx *cx, sn_conversation *talk, sn_tensor *prompt,
                          sn_generate_opts opts)
{
    listener to = {.given = opts, .answer = sn_buffer_new(cx)};
    opts.on_token = pass_token;
    opts.on_text = gather_text;
    opts.state = &to;
    rewind_to_prompt(cx, talk, prompt);
    sn_tensor *new_ids = sn_generate_on(cx, talk->model, prompt, opts, talk->cache);
    SN_HOLD(talk->ids, sn_concat(cx, SN_TENSORS(prompt, new_ids), 0)); /* NULL after an error */
    announce_if_cut(cx, talk, opts.end_ids);
    return sn_ok(cx) ? sn_format(cx, "%s", to.answer->text) : "";
}

const char *sn_conversation_say_sized(sn_ctx *cx, sn_conversation *talk, const char *text,
                                      const sn_generate_opts *opts, size_t size)
{
    sn_generate_opts given;
    if (!SN_READ_OPTS(cx, WHAT, given, opts, size) || !SN_GIVEN(cx, WHAT, talk) ||
        !SN_GIVEN(cx, WHAT, text) ||
        !SN_CHECK(cx, !given.slide, SN_ERR_ARGUMENT,
                  WHAT ": it forgets old turns, and cannot slide"))
        return "";
    given.tokens = sn_int_or(given.tokens, SN_DEFAULT_ANSWER_TOKENS);
    sn_scope scope = sn_scope_open(cx);
    json_t *words = sn_json_root(cx, json_copy(talk->words));
    add_message(cx, words, "user", text);
    sn_tensor *prompt = fitting_prompt(cx, talk, words, given.tokens);
    const char *said = sn_ok(cx) ? answer(cx, talk, prompt, given) : "";
    add_message(cx, words, "assistant", said);
    if (sn_ok(cx)) {
        json_decref(talk->words);
        talk->words = json_incref(words);
    }
    said = sn_scope_keep(cx, scope, sn_ok(cx) ? (char *)said : NULL);
    return said ? said : "";
}
