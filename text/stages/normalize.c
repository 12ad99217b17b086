/* The stages that work on characters: UTF-8, Unicode's normal forms, lower case, and a prefix. */
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define MOST_MARKS 1024 /* in a row; sorting them takes time in their square */
#define FIRST_HAN 0x4e00
#define LAST_HAN 0x9fff
#define DOTTED_CAPITAL_I 0x130
#define DOTTED_SMALL_I "i\xcc\x87"

static int64_t skip_ascii(sn_chunk text, int64_t at)
{
    while (at < text.count && sn_is_ascii(text.bytes[at]))
        at++;
    return at;
}

/* A byte that belongs to no character ends its segment, and goes to BPE as a word. */
int64_t sn_split_off_stray_bytes(sn_encoder *enc, int index, sn_chunk text)
{
    int64_t start = 0;
    int64_t at = skip_ascii(text, 0);
    while (at < text.count) {
        int length = sn_utf8_length(text.bytes + at, text.count - at);
        if (length == 0) {
            if (!text.ends && text.count - at < SN_LONGEST_CHARACTER)
                break;
            sn_feed(enc, index + 1, text.bytes + start, at - start, true);
            sn_feed(enc, enc->tokenizer->stage_count - 1, text.bytes + at, 1, true);
            start = at + 1;
        }
        at = skip_ascii(text, at + sn_imax(length, 1));
    }
    sn_feed(enc, index + 1, text.bytes + start, at - start, text.ends);
    return at;
}

/* Normal forms */

/* No normal form changes such a character by itself, or joins it to the one before. */
static bool is_stable(int32_t code)
{
    return code < 0x80 || (code >= FIRST_HAN && code <= LAST_HAN);
}

/* Is it a combining mark, or does it decompose into those alone? */
static bool is_mark(int32_t code)
{
    utf8proc_int32_t parts[32];
    utf8proc_decompose_char(code, parts, SN_LENGTH(parts), UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT,
                            NULL);
    return utf8proc_get_property(parts[0])->combining_class != 0;
}

/* Where the characters that are not stable end. */
static int64_t skip_unstable(sn_ctx *cx, sn_chunk text, int64_t at)
{
    int64_t marks = 0;
    while (at < text.count) {
        sn_character next = sn_character_at(text.bytes + at, text.count - at);
        if (is_stable(next.code))
            break;
        marks = is_mark(next.code) ? marks + 1 : 0;
        if (marks > MOST_MARKS)
            sn_fail(cx, SN_ERR_RANGE, "the text has more than %d combining marks in a row",
                    MOST_MARKS);
        at += next.length;
    }
    return at;
}

static void append_normalized(sn_ctx *cx, sn_buffer *output, const char *bytes, int64_t count,
                              int form)
{
    if (!sn_ok(cx))
        return;
    utf8proc_uint8_t *normal = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)bytes, count, &normal, (utf8proc_option_t)form);
    if (SN_CHECK(cx, length >= 0, SN_ERR_MEMORY, "utf8proc: %s", utf8proc_errmsg(length)))
        sn_append_bytes(cx, output, normal, length);
    free(normal);
}

/* Only a run of unstable characters, with the stable one before it, can change. */
int64_t sn_to_normal_form(sn_encoder *enc, int index, sn_chunk text)
{
    sn_buffer *output = &enc->states[index].output;
    int form = enc->tokenizer->stages[index].normal_form;
    int64_t copied = 0;
    int64_t run = 0; /* the start of the last stable character */
    int64_t at = 0;
    while (at < text.count) {
        int64_t end = skip_ascii(text, at);
        if (end > at) {
            run = end - 1;
            at = end;
            continue;
        }
        end = skip_unstable(enc->cx, text, at);
        if (end == at) {
            run = at;
            at += sn_character_at(text.bytes + at, text.count - at).length;
            continue;
        }
        if (end == text.count && !text.ends)
            break;
        sn_append_bytes(enc->cx, output, text.bytes + copied, run - copied);
        append_normalized(enc->cx, output, text.bytes + run, end - run, form);
        copied = end;
        at = end;
    }
    int64_t taken = text.ends ? text.count : run;
    sn_append_bytes(enc->cx, output, text.bytes + copied, taken - copied);
    sn_pass_output(enc, index, text.ends);
    return taken;
}

int64_t sn_to_lower_case(sn_encoder *enc, int index, sn_chunk text)
{
    sn_buffer *output = &enc->states[index].output;
    for (int64_t at = 0; at < text.count;) {
        sn_character next = sn_character_at(text.bytes + at, text.count - at);
        if (next.code == DOTTED_CAPITAL_I) /* the one letter that becomes two */
            sn_append(enc->cx, output, DOTTED_SMALL_I);
        else
            sn_append_character(enc->cx, output, utf8proc_tolower(next.code));
        at += next.length;
    }
    sn_pass_output(enc, index, text.ends);
    return text.count;
}

/* A prefix */

static bool needs_prefix(const sn_encoder *enc, int index, sn_chunk text)
{
    const sn_stage *stage = &enc->tokenizer->stages[index];
    const sn_stage_state *state = &enc->states[index];
    if (state->in_segment || enc->continues)
        return false;
    if (stage->prefix.only_at_start && (enc->has_emitted || state->offset > 0))
        return false;
    size_t length = strlen(stage->text);
    bool is_present = (size_t)text.count >= length && memcmp(text.bytes, stage->text, length) == 0;
    return !(stage->prefix.unless_present && is_present);
}

int64_t sn_add_prefix(sn_encoder *enc, int index, sn_chunk text)
{
    const char *prefix = enc->tokenizer->stages[index].text;
    if (needs_prefix(enc, index, text))
        sn_feed(enc, index + 1, prefix, (int64_t)strlen(prefix), false);
    sn_feed(enc, index + 1, text.bytes, text.count, text.ends);
    return text.count;
}
