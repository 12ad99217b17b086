/* New tokens: their entries in the tokenizer, and their rows in the weights. */
#include "models/new_tokens.h"

#include "base/split.h"
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>

#define CHAT_TOKENS "chat"
#define ROWS_AT_ONCE 1024

/* The weights */

/* table: [vocab, ...], which may be mapped and of any dtype. Returns [1, ...]. */
static sn_tensor *mean_row(sn_ctx *cx, sn_tensor *table)
{
    int64_t vocab = table->shape.at[0];
    sn_tensor *mean = sn_zeros(cx, sn_with_axis(table->shape, 0, 1));
    sn_scope scope = sn_scope_open(cx);
    for (int64_t first = 0; first < vocab; first += ROWS_AT_ONCE) {
        int64_t count = sn_imin(ROWS_AT_ONCE, vocab - first);
        sn_tensor *rows = sn_float_copy(cx, sn_view_slice(cx, table, 0, first, count, 1));
        sn_accumulate(cx, mean, sn_sum(cx, rows, SN_DIMS(0), true), 1 / (double)vocab);
        sn_scope_close(cx, scope);
    }
    return mean;
}

static sn_tensor *with_more_rows(sn_ctx *cx, sn_tensor *table, int64_t vocab)
{
    int64_t old = table->shape.at[0];
    bool can_encode = !sn_is_quantised(table->dtype) || sn_encoder_of(table->dtype);
    sn_tensor *grown =
        sn_empty(cx, can_encode ? table->dtype : SN_F32, sn_with_axis(table->shape, 0, vocab));
    sn_copy_mapped(cx, sn_view_slice(cx, grown, 0, 0, old, 1), table);
    sn_tensor *mean = mean_row(cx, table);
    for (int64_t row = old; row < vocab; row++)
        sn_copy(cx, sn_view_slice(cx, grown, 0, row, 1, 1), mean);
    return grown;
}

void sn_grow_vocab(sn_ctx *cx, sn_blueprint *blueprint, int64_t vocab)
{
    if (!blueprint || vocab <= blueprint->spec->body.embedding.vocab)
        return;
    if (!SN_CHECK(cx, sn_dict_kind(blueprint->config, "arch"), SN_ERR_UNSUPPORTED,
                  "the vocabulary of a model from an xFormers config cannot grow") ||
        !sn_check_range(cx, "model", "vocab", vocab, 1, SN_MAX_VOCAB))
        return;
    sn_scope scope = sn_scope_open(cx);
    for (const char *const *path = SN_NAMES("tokens.weight", "head.weight", "head.bias"); *path;
         path++) {
        if (sn_dict_kind(blueprint->weights, *path) != SN_KIND_TENSOR)
            continue;
        sn_tensor *table = sn_dict_tensor(cx, blueprint->weights, *path);
        if (table)
            sn_dict_set_tensor(cx, blueprint->weights, *path, with_more_rows(cx, table, vocab));
    }
    sn_scope_close(cx, scope);
    blueprint->spec->body.embedding.vocab = vocab;
    sn_dict_set_int(cx, blueprint->config, "vocab", vocab);
}

/* The tokenizer */

static int32_t added_id(const sn_tokenizer *tokenizer, const char *name)
{
    int64_t length = (int64_t)strlen(name);
    for (int32_t id = 0; id < tokenizer->size; id++) {
        const sn_token *token = &tokenizer->tokens[id];
        if (token->is_added && token->name.length == length &&
            memcmp(sn_span_bytes(tokenizer, token->name), name, (size_t)length) == 0)
            return id;
    }
    return SN_NO_TOKEN;
}

/* SN_NO_TOKEN unless the text is one token. */
static int32_t existing_id(sn_ctx *cx, sn_tokenizer *tokenizer, const char *name)
{
    int32_t id = added_id(tokenizer, name);
    if (id != SN_NO_TOKEN)
        return id;
    sn_tensor *ids = sn_encode(cx, tokenizer, name, (int64_t)strlen(name), NULL);
    return sn_tensor_count(ids) == 1 ? (int32_t)sn_item(cx, ids) : SN_NO_TOKEN;
}

/* One that the template writes is a control token, which the words of a message never become. */
static void add_missing_tokens(sn_ctx *cx, sn_blueprint *blueprint, const char *const *names)
{
    const sn_tensor *file = sn_carried_file(cx, blueprint->config, "tokenizer.json");
    json_t *root = sn_json_parse_to_rewrite(cx, file->data, sn_bytes_of(file));
    json_t *added = json_object_get(root, "added_tokens");
    if (!json_is_array(added))
        added = sn_json_set(cx, root, "added_tokens", json_array());

    int64_t old_size = sn_tokenizer_size(blueprint->codec.tokenizer);
    int64_t size = old_size;
    for (int i = 0; names[i]; i++) {
        bool is_repeat = sn_name_index(names, names[i]) < i;
        if (is_repeat || strcmp(names[i], CHAT_TOKENS) == 0 ||
            existing_id(cx, blueprint->codec.tokenizer, names[i]) != SN_NO_TOKEN)
            continue;
        bool is_control = sn_template_mentions(blueprint->codec.chat, names[i]);
        sn_append_added_token(cx, added, names[i], size, is_control);
        size++;
    }
    if (size == old_size)
        return;
    sn_dict_set_tensor(cx, blueprint->config, SN_FILES "tokenizer.json",
                       sn_document_text(cx, (sn_tokenizer_document){.root = root}));
    sn_parse_codec(cx, blueprint);
    sn_grow_vocab(cx, blueprint, size);
    sn_dict_set_int(cx, blueprint->config, SN_KNOWN_IDS, size);
    sn_stop_at_turn_end(cx, blueprint->config, blueprint->codec);
    if (sn_rank(cx, SN_GROUP_WORLD) == 0)
        sn_notice(cx, "the tokenizer gets %s, from id %" PRId64 " on",
                  sn_counted(cx, size - old_size, "new token"), old_size);
}

/* Choosing. is_chosen: [the tokenizer's size] */

static void choose_chat_tokens(sn_ctx *cx, sn_codec codec, bool *is_chosen)
{
    if (!sn_check_chat_template(cx, codec.chat))
        return;
    const sn_tokenizer *tokenizer = codec.tokenizer;
    int32_t turn_end = sn_turn_end_id(cx, tokenizer, codec.chat);
    bool has_one = false;
    for (int32_t id = 0; id < tokenizer->size; id++) {
        sn_span name = tokenizer->tokens[id].name;
        if (!tokenizer->tokens[id].is_added)
            continue;
        const char *text = sn_format(cx, "%.*s", name.length, sn_span_bytes(tokenizer, name));
        bool is_space = text[strspn(text, " \t\n")] == '\0';
        if (id == turn_end || (!is_space && sn_template_mentions(codec.chat, text))) {
            is_chosen[id] = true;
            has_one = true;
        }
    }
    if (!has_one)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "the chat template writes no token of its own; list its markers to make them "
                "tokens, as in '<|im_start|>,<|im_end|>'");
}

static sn_tensor *chosen_ids(sn_ctx *cx, const sn_blueprint *blueprint, const char *const *names)
{
    sn_tokenizer *tokenizer = blueprint->codec.tokenizer;
    int64_t size = sn_tokenizer_size(tokenizer);
    bool *is_chosen = sn_array(cx, size, sizeof *is_chosen);
    int32_t *ids = sn_array(cx, size, sizeof *ids);
    for (const char *const *name = names; *name && sn_ok(cx); name++) {
        if (strcmp(*name, CHAT_TOKENS) == 0) {
            choose_chat_tokens(cx, blueprint->codec, is_chosen);
            continue;
        }
        int32_t id = existing_id(cx, tokenizer, *name);
        if (id != SN_NO_TOKEN)
            is_chosen[id] = true;
    }
    int64_t count = 0;
    for (int32_t id = 0; id < size && sn_ok(cx); id++)
        if (is_chosen[id])
            ids[count++] = id;
    return sn_tensor_new(cx, SN_I32, SN_DIMS(count), ids);
}

sn_tensor *sn_provide_tokens(sn_ctx *cx, sn_blueprint *blueprint, const char *list)
{
    if (!blueprint->codec.tokenizer)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "the model has no tokenizer to find them in");
    if (!sn_is_utf8(list))
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "the list is not UTF-8");
    const char *const *names = sn_split_names(cx, list, ',');
    if (!names[0] || sn_name_index(names, "") >= 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "a token in the list is empty");
    add_missing_tokens(cx, blueprint, names);
    return sn_ok(cx) ? chosen_ids(cx, blueprint, names) : NULL;
}
