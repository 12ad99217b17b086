/* From records to ids, some of which are scored, and the account of what became of the file. */
#include <sennit/ops.h>

#include "data/readers/record.h"
#include "data/records.h"
#include "text/tokenizer.h"

#include <string.h>

typedef struct record_encoder {
    sn_records_codec codec;
    sn_records *records;
    bool has_answer, answer_has_ended; /* in the present record */
    json_t *dropped;                   /* see sn_check_nothing_dropped() */
    int64_t trailing_spaces;
    int64_t cut_before_answer; /* and so left out */
} record_encoder;

/* One record */

static void add_ids(sn_ctx *cx, const record_encoder *enc, sn_tensor *ids, bool scored)
{
    int64_t vocab = enc->codec.vocab;
    for (int64_t id = vocab; vocab > 0 && id < enc->codec.tokenizer->size; id++)
        if (sn_has_id(ids, (int32_t)id))
            sn_fail(cx, SN_ERR_RANGE,
                    "it has the token %" PRId64 ", but the model's vocabulary only %" PRId64 " ids",
                    id, vocab);
    sn_records_add(cx, enc->records, ids, scored);
}

static bool is_white_token(const sn_tokenizer *tokenizer, int32_t id)
{
    sn_span span = tokenizer->tokens[id].text;
    const char *text = sn_span_bytes(tokenizer, span);
    for (int32_t i = 0; i < span.length; i++)
        if (text[i] != ' ' && text[i] != '\n')
            return false;
    return span.length > 0;
}

/* The last id but for white space, or SN_NO_TOKEN. */
static int32_t last_visible_id(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *ids)
{
    const sn_tensor *packed = sn_packed(cx, ids);
    for (int64_t i = sn_tensor_count(packed) - 1; i >= 0; i--) {
        int32_t id = ((const int32_t *)packed->data)[i];
        if (!is_white_token(tokenizer, id))
            return id;
    }
    return SN_NO_TOKEN;
}

static void add_end_token(sn_ctx *cx, const record_encoder *enc)
{
    if (enc->codec.end_ids)
        sn_records_add(cx, enc->records, sn_slice(cx, enc->codec.end_ids, 0, 0, 1, 1), true);
}

/* A text is a completion with no prompt. The completion goes on from the prompt, so a tokenizer
 * that puts a space before a text puts none between them. */
static void add_pair(sn_ctx *cx, record_encoder *enc, const char *prompt, const char *completion)
{
    const sn_tokenizer *tokenizer = enc->codec.tokenizer;
    int64_t prompt_length = (int64_t)strlen(prompt);
    int64_t completion_length = (int64_t)strlen(completion);
    sn_encoder *parts = sn_encoder_new(cx, tokenizer, prompt_length + completion_length);
    sn_tensor *given = sn_encode_part(parts, prompt, prompt_length, NULL);
    sn_tensor *scored = sn_encode_part(parts, completion, completion_length, NULL);
    if (prompt_length > 0)
        given = sn_with_start(cx, tokenizer, given);
    else
        scored = sn_with_start(cx, tokenizer, scored);
    add_ids(cx, enc, given, false);
    add_ids(cx, enc, scored, true);

    int32_t last_id = last_visible_id(cx, tokenizer, scored);
    bool has_own_end = !tokenizer->is_bytes && sn_has_id(enc->codec.end_ids, last_id);
    if (!has_own_end || enc->codec.as_in_1_0)
        add_end_token(cx, enc);
    if (!tokenizer->is_bytes && sn_ends_with(prompt, " "))
        enc->trailing_spaces++;
}

static void add_chat_part(sn_ctx *cx, void *state, sn_tensor *ids, bool is_answer)
{
    record_encoder *enc = state;
    add_ids(cx, enc, ids, is_answer);
    if (!is_answer)
        return;
    const sn_tokenizer *tokenizer = enc->codec.tokenizer;
    int32_t last_id = last_visible_id(cx, tokenizer, ids);
    enc->has_answer = true;
    enc->answer_has_ended = last_id != SN_NO_TOKEN && (tokenizer->tokens[last_id].is_added ||
                                                       sn_has_id(enc->codec.end_ids, last_id));
}

/* If the template ends an answer with no token of its own, the model's end token follows. */
static void add_chat(sn_ctx *cx, record_encoder *enc, const sn_parsed_record *record)
{
    sn_chat chat = sn_chat_of_record(cx, record, enc->codec);
    enc->has_answer = false;
    sn_encode_chat(cx, enc->codec.tokenizer, chat, add_chat_part, enc);
    bool lacks_end = enc->has_answer && !enc->answer_has_ended && !enc->codec.tokenizer->is_bytes;
    if (lacks_end && !enc->codec.as_in_1_0)
        add_end_token(cx, enc);
    if (enc->has_answer)
        sn_check_nothing_dropped(cx, chat, enc->dropped);
}

static sn_sample_kind kind_of_chat(const sn_parsed_record *record)
{
    int64_t answers = 0;
    for (size_t i = 0; i < json_array_size(record->messages); i++) {
        const json_t *message = json_array_get(record->messages, i);
        if (json_object_get(message, "tool_calls"))
            return SN_SAMPLE_TOOL_CALL;
        if (sn_has_role(message, "assistant"))
            answers++;
    }
    return answers > 1 ? SN_SAMPLE_LONG_CHAT : SN_SAMPLE_CHAT;
}

static void end_record(sn_ctx *cx, record_encoder *enc, sn_sample_kind kind)
{
    int64_t used = sn_records_used(enc->records);
    int64_t cut = sn_records_count(enc->records, SN_RECORDS_CUT);
    sn_records_end(cx, enc->records, kind);
    bool was_cut = sn_records_count(enc->records, SN_RECORDS_CUT) > cut;
    if (was_cut && sn_records_used(enc->records) == used)
        enc->cut_before_answer++;
}

static void add_record(sn_ctx *cx, void *state, const sn_parsed_record *record)
{
    record_encoder *enc = state;
    sn_sample_kind kind = record->kind == SN_RECORD_TEXT ? SN_SAMPLE_TEXT : SN_SAMPLE_PAIR;
    if (record->kind == SN_RECORD_TEXT || record->kind == SN_RECORD_PAIR)
        add_pair(cx, enc, record->prompt, record->completion);
    if (record->kind == SN_RECORD_CHAT) {
        add_chat(cx, enc, record);
        kind = kind_of_chat(record);
    }
    end_record(cx, enc, kind);
}

/* The account */

static void add_reason(sn_ctx *cx, sn_buffer *reasons, int64_t count, const char *reason)
{
    if (reasons && count > 0)
        sn_append(cx, reasons, "%s%s %s", reasons->length > 0 ? ", " : "", sn_count_text(cx, count),
                  reason);
}

static const char *reasons_left_out(sn_ctx *cx, const record_encoder *enc, const sn_findings *found)
{
    int64_t unscored = sn_records_count(enc->records, SN_RECORDS_UNSCORED);
    int64_t explained = found->rejected + found->incomplete + enc->cut_before_answer;
    sn_buffer *reasons = sn_buffer_new(cx);
    add_reason(cx, reasons, found->rejected, "labelled false");
    add_reason(cx, reasons, found->incomplete, "with an empty cell");
    add_reason(cx, reasons, enc->cut_before_answer, "with a prompt that fills --seq");
    add_reason(cx, reasons, unscored - explained, "with nothing to score");
    return reasons ? reasons->text : "";
}

static void announce(sn_ctx *cx, const char *path, const record_encoder *enc,
                     const sn_findings *found, int64_t seq)
{
    const sn_records *records = enc->records;
    int64_t used = sn_records_used(records);
    sn_buffer *line = sn_buffer_new(cx);
    sn_append(cx, line, "%s: %s (%s%s): %s used", path, sn_counted(cx, found->rows, "record"),
              sn_list_keys(cx, found->shapes),
              sn_records_chats(records) > 0 ? "; through the chat template" : "",
              sn_count_text(cx, used));
    int64_t cut = sn_records_count(records, SN_RECORDS_CUT) - enc->cut_before_answer;
    if (cut > 0)
        sn_append(cx, line, ", %s of them cut to %s", sn_count_text(cx, cut),
                  sn_counted(cx, seq, "token"));
    if (used < found->rows)
        sn_append(cx, line, ", %s left out (%s)", sn_count_text(cx, found->rows - used),
                  reasons_left_out(cx, enc, found));
    sn_append(cx, line, "%s", sn_unread_remark(cx, found));
    if (!sn_ok(cx))
        return;
    sn_notice(cx, "%s", line->text);

    if (found->preferences > 0 || found->rejected > 0)
        sn_notice(cx, "note: only the preferred answers of %s are learnt", path);
    if (json_object_size(enc->dropped) > 0)
        sn_notice(cx, "note: the chat template leaves out of %s: %s", path,
                  sn_list_keys(cx, enc->dropped));
    if (enc->trailing_spaces > 0)
        sn_notice(
            cx,
            "note: in %s of %s the prompt ends with a space; tokens start with theirs, so the "
            "model does better if it starts the completion",
            sn_counted(cx, enc->trailing_spaces, "record"), path);
}

sn_records *sn_encode_records(sn_ctx *cx, const char *path, sn_records_codec codec, sn_reading opts)
{
    sn_scope scope = sn_scope_open(cx);
    record_encoder enc = {.codec = codec,
                          .records = sn_records_new(cx, opts.seq, codec.as_in_1_0),
                          .dropped = sn_json_root(cx, json_object())};
    sn_findings found = sn_read_records(cx, path, codec, opts, add_record, &enc);
    if (sn_ok(cx) && sn_records_count(enc.records, SN_RECORDS_UNSCORED) == found.rows) {
        bool were_cut = sn_records_count(enc.records, SN_RECORDS_CUT) > 0;
        sn_fail(cx, SN_ERR_FORMAT,
                "%s: it has no record with a token to score in its first %" PRId64 " (%s)%s", path,
                opts.seq, reasons_left_out(cx, &enc, &found),
                were_cut ? "; give a larger --seq, or shorter prompts" : "");
    }
    if (sn_ok(cx))
        announce(cx, path, &enc, &found, opts.seq);
    return sn_scope_keep(cx, scope, enc.records);
}
