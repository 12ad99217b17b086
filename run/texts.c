/* Reading a file of texts in portions, so that it may be of any size. */
#include <sennit/classify.h>

#include "base/options.h"
#include "data/readers/record.h"
#include "run/corpus.h"

#include <string.h>

#define PORTION_TEXTS 4096
#define PORTION_BYTES (1 << 24)

/* An object, which keeps its texts. */
typedef struct portion {
    sn_texts_fn *take;
    void *state;
    char *texts[PORTION_TEXTS];
    char *pairs[PORTION_TEXTS];
    int64_t count;
    size_t bytes;
} portion;

static void empty_portion(void *object)
{
    portion *held = object;
    for (int64_t i = 0; i < held->count; i++) {
        sn_release(held->texts[i]);
        sn_release(held->pairs[i]);
    }
    held->count = 0;
    held->bytes = 0;
}

static void hand_over(sn_ctx *cx, portion *held)
{
    if (!sn_ok(cx) || held->count == 0)
        return;
    sn_scope scope = sn_scope_open(cx);
    sn_texts texts = {.count = held->count,
                      .at = (const char *const *)held->texts,
                      .pairs = (const char *const *)held->pairs};
    held->take(cx, held->state, texts);
    sn_scope_close(cx, scope);
    empty_portion(held);
}

static void add_text(sn_ctx *cx, void *state, const sn_parsed_record *record)
{
    portion *held = state;
    held->texts[held->count] = sn_keep_text(cx, record->prompt);
    held->pairs[held->count] = sn_keep_text(cx, record->pair);
    held->count++;
    held->bytes += strlen(record->prompt) + (record->pair ? strlen(record->pair) : 0);
    if (held->count == PORTION_TEXTS || held->bytes >= PORTION_BYTES)
        hand_over(cx, held);
}

sn_status sn_texts_read_sized(sn_ctx *cx, const char *path, sn_texts_fn *take, void *state,
                              const sn_lm_data_opts *opts, size_t size)
{
    const char *what = "texts";
    sn_lm_data_opts given;
    if (!SN_READ_OPTS(cx, what, given, opts, size) || !SN_GIVEN(cx, what, path) ||
        !SN_GIVEN(cx, what, take))
        return sn_error(cx);
    bool has_other_options = given.seq || given.chat || given.system || given.prompt_field ||
                             given.completion_field || given.messages_field || given.label_field;
    if (has_other_options)
        return sn_fail(cx, SN_ERR_ARGUMENT, "%s: only format, text_field and pair_field apply",
                       what);
    sn_scope scope = sn_scope_open(cx);
    sn_reading reading = sn_reading_of_lines(cx, path, given);
    reading.labelled = true;
    reading.prompts_only = true;
    portion *held = sn_alloc(cx, sizeof *held, empty_portion);
    if (held) {
        held->take = take;
        held->state = state;
        sn_findings found =
            sn_read_records(cx, path, (sn_records_codec){0}, reading, add_text, held);
        hand_over(cx, held);
        if (sn_ok(cx) && reading.format != SN_FORMAT_TEXT)
            sn_notice(cx, "%s: %s (%s)%s", path, sn_counted(cx, found.rows, "record"),
                      sn_list_keys(cx, found.shapes), sn_unread_remark(cx, &found));
    }
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
