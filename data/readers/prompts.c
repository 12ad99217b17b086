/* From records, or from lines of text, to the prompts that ask for their answers. */
#include "data/readers/record.h"
#include "text/tokenizer.h"

#include <string.h>

/* An object, which keeps its tensors. */
typedef struct prompt_list {
    sn_records_codec codec;
    sn_tensor **at;
    int64_t count, capacity;
    int64_t chats;
} prompt_list;

static void destroy_prompts(void *object)
{
    prompt_list *list = object;
    for (int64_t i = 0; i < list->count; i++)
        sn_release(list->at[i]);
    sn_release(list->at);
}

static sn_tensor *prompt_of(sn_ctx *cx, const sn_parsed_record *record, sn_records_codec codec)
{
    if (record->kind == SN_RECORD_INCOMPLETE)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "its prompt is empty");
    if (record->kind != SN_RECORD_CHAT) {
        const char *text = record->kind == SN_RECORD_TEXT ? record->completion : record->prompt;
        sn_encode_opts opts = {.start = true};
        return sn_encode(cx, codec.tokenizer, text, (int64_t)strlen(text), &opts);
    }
    size_t last = json_array_size(record->messages) - 1;
    if (sn_has_role(json_array_get(record->messages, last), "assistant"))
        json_array_remove(record->messages, last);
    return sn_encode_chat_prompt(cx, codec.tokenizer, sn_chat_of_record(cx, record, codec));
}

static void add_prompt(sn_ctx *cx, void *state, const sn_parsed_record *record)
{
    prompt_list *list = state;
    sn_tensor *ids = prompt_of(cx, record, list->codec);
    if (sn_tensor_count(ids) == 0)
        sn_fail(cx, SN_ERR_FORMAT, "its prompt is empty");
    if (!sn_ok(cx) ||
        !sn_reserve(cx, &list->at, &list->capacity, list->count + 1, sizeof(sn_tensor *)))
        return;
    list->at[list->count] = sn_retain(ids);
    list->count++;
    if (record->kind == SN_RECORD_CHAT)
        list->chats++;
}

sn_prompts sn_encode_prompts(sn_ctx *cx, const char *path, sn_records_codec codec, sn_reading opts)
{
    prompt_list *list = sn_alloc(cx, sizeof *list, destroy_prompts);
    if (!list)
        return (sn_prompts){0};
    list->codec = codec;
    opts.prompts_only = true;
    sn_findings found = sn_read_records(cx, path, codec, opts, add_prompt, list);
    if (!sn_ok(cx))
        return (sn_prompts){0};
    if (opts.format != SN_FORMAT_TEXT)
        sn_notice(cx, "%s: %s (%s%s)%s", path, sn_counted(cx, list->count, "prompt"),
                  sn_list_keys(cx, found.shapes),
                  list->chats > 0 ? "; through the chat template" : "",
                  sn_unread_remark(cx, &found));
    return (sn_prompts){.ids = {.count = list->count, .at = list->at}, .chats = list->chats};
}
