/* The stages that search for a pattern: one replaces its matches, and one cuts the text at them. */
#include "text/tokenizer.h"

#include <string.h>

int64_t sn_replace_matches(sn_encoder *enc, int index, sn_chunk text)
{
    const sn_stage *stage = &enc->tokenizer->stages[index];
    sn_buffer *output = &enc->states[index].output;
    int64_t replacement_length = (int64_t)strlen(stage->text);
    int64_t at = 0;
    while (true) {
        sn_match match = sn_next_match(enc, stage->pattern, text, at);
        sn_append_bytes(enc->cx, output, text.bytes + at, match.start - at);
        if (!match.found) {
            sn_pass_output(enc, index, text.ends);
            return match.start;
        }
        sn_append_bytes(enc->cx, output, stage->text, replacement_length);
        if (stage->surrounds) {
            sn_append_bytes(enc->cx, output, text.bytes + match.start, match.end - match.start);
            sn_append_bytes(enc->cx, output, stage->text, replacement_length);
        }
        at = match.end;
    }
}

static void cut(sn_encoder *enc, int index)
{
    sn_feed(enc, index + 1, "", 0, true);
}

/* `is_cut_after` saves the next stage from holding a gap that a cut is known to follow. */
static void pass_gap(sn_encoder *enc, int index, const char *gap, int64_t count, bool is_cut_after)
{
    sn_split_rule rule = enc->tokenizer->stages[index].split;
    sn_stage_state *state = &enc->states[index];
    if (count == 0)
        return;
    if (rule.joins_matches && state->after_match)
        cut(enc, index);
    state->after_match = false;
    if (!rule.drops_gaps)
        sn_feed(enc, index + 1, gap, count, is_cut_after);
}

static void pass_match(sn_encoder *enc, int index, const char *match, int64_t count)
{
    sn_split_rule rule = enc->tokenizer->stages[index].split;
    sn_stage_state *state = &enc->states[index];
    bool is_joined = rule.joins_matches && state->after_match;
    if (rule.cuts_before && !is_joined)
        cut(enc, index);
    state->after_match = true;
    if (!rule.drops_matches)
        sn_feed(enc, index + 1, match, count, rule.cuts_after);
}

int64_t sn_split_at_matches(sn_encoder *enc, int index, sn_chunk text)
{
    const sn_stage *stage = &enc->tokenizer->stages[index];
    int64_t at = 0;
    sn_match match = sn_next_match(enc, stage->pattern, text, at);
    while (match.found) {
        pass_gap(enc, index, text.bytes + at, match.start - at, stage->split.cuts_before);
        pass_match(enc, index, text.bytes + match.start, match.end - match.start);
        at = match.end;
        match = sn_next_match(enc, stage->pattern, text, at);
    }
    pass_gap(enc, index, text.bytes + at, match.start - at, text.ends);
    if (text.ends) {
        cut(enc, index);
        enc->states[index].after_match = false;
    }
    return match.start;
}
