/* Finding added tokens in a text: the leftmost, and of those the longest. */
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

/* The set */

static void destroy_set(void *object)
{
    sn_added_set *set = object;
    for (int64_t i = 0; i < set->count; i++)
        sn_release((char *)set->tokens[i].pattern);
}

sn_added_set *sn_added_set_new(sn_ctx *cx, int64_t capacity)
{
    return sn_alloc(cx, sizeof(sn_added_set) + (size_t)capacity * sizeof(sn_added_token),
                    destroy_set);
}

void sn_add_to_set(sn_added_set *set, sn_added_token token)
{
    sn_retain((char *)token.pattern);
    set->tokens[set->count] = token;
    set->count++;
    set->starts_with[(unsigned char)token.pattern[0]] = true;
    set->longest = sn_imax(set->longest, token.length);
    if (token.lstrip)
        set->any_lstrip = true;
}

static int compare_patterns(const void *left, const void *right)
{
    const sn_added_token *a = left;
    const sn_added_token *b = right;
    int order = strcmp(a->pattern, b->pattern);
    return order != 0 ? order : a->id - b->id;
}

void sn_sort_added_set(sn_added_set *set)
{
    qsort(set->tokens, (size_t)set->count, sizeof *set->tokens, compare_patterns);
}

/* Among tokens that agree in their first `depth` bytes, the first whose next is at least `byte`. */
static int64_t first_from(const sn_added_set *set, int64_t low, int64_t high, int64_t depth,
                          int byte)
{
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if ((unsigned char)set->tokens[middle].pattern[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The longest token that the text starts with, or NULL. */
static const sn_added_token *longest_at(const sn_added_set *set, const char *text, int64_t count)
{
    const sn_added_token *longest = NULL;
    int64_t low = 0;
    int64_t high = set->count;
    for (int64_t depth = 0; depth < count && text[depth] != '\0'; depth++) {
        int byte = (unsigned char)text[depth];
        low = first_from(set, low, high, depth, byte);
        high = first_from(set, low, high, depth, byte + 1);
        if (low == high)
            break;
        if (set->tokens[low].length == depth + 1)
            longest = &set->tokens[low];
    }
    return longest;
}

/* The characters around a token */

static int64_t start_of_last_character(const char *text, int64_t end)
{
    int64_t start = end - 1;
    while (start > 0 && end - start < SN_LONGEST_CHARACTER && sn_continues_character(text[start]))
        start--;
    return start;
}

/* Where the white space that ends at `end` starts, but not before `floor`. */
static int64_t before_space(const char *text, int64_t floor, int64_t end)
{
    while (end > floor) {
        int64_t start = sn_imax(start_of_last_character(text, end), floor);
        sn_character last = sn_character_at(text + start, end - start);
        if (last.length != end - start || !sn_is_white_space(last.code))
            break;
        end = start;
    }
    return end;
}

static int64_t after_space(const char *text, int64_t start, int64_t end)
{
    while (start < end) {
        sn_character next = sn_character_at(text + start, end - start);
        if (!sn_is_white_space(next.code))
            break;
        start += next.length;
    }
    return start;
}

static bool follows_word(const sn_stage_state *state, const char *text, int64_t at)
{
    if (at == 0)
        return state->in_segment && state->after_word;
    int64_t start = start_of_last_character(text, at);
    return sn_is_word_character(sn_character_at(text + start, at - start).code);
}

/* The stage. It comes first, and again for the tokens that are matched in normalized text. */

static bool follows_normalizer(int index)
{
    return index > 0;
}

static bool is_kept_plain(const sn_encoder *enc, int index, int64_t at, int64_t length)
{
    if (enc->all_plain)
        return true;
    if (!enc->is_plain)
        return false;
    if (follows_normalizer(index)) /* which loses the offsets */
        return true;
    const bool *is_plain = enc->is_plain + (enc->states[0].offset - enc->part_offset) + at;
    for (int64_t i = 0; i < length; i++)
        if (is_plain[i])
            return true;
    return false;
}

static bool counts_here(const sn_encoder *enc, int index, sn_chunk text, int64_t at,
                        const sn_added_token *token)
{
    if (token->special && is_kept_plain(enc, index, at, token->length))
        return false;
    if (!token->single_word)
        return true;
    int64_t end = at + token->length;
    sn_character next = sn_character_at(text.bytes + end, text.count - end);
    return !follows_word(&enc->states[index], text.bytes, at) && !sn_is_word_character(next.code);
}

/* Passes on the text between tokens, without the space that the token before it takes. */
static void pass_gap(sn_encoder *enc, int index, const char *text, int64_t start, int64_t end,
                     bool ends)
{
    sn_stage_state *state = &enc->states[index];
    if (state->strips_space)
        start = after_space(text, start, end);
    if (start < end)
        state->strips_space = false;
    sn_feed(enc, index + 1, text + start, end - start, ends);
}

static void emit_token(sn_encoder *enc, int index, const sn_added_token *token)
{
    sn_emit_id(enc, token->id);
    enc->states[index].strips_space = token->rstrip;
    enc->has_emitted = true;
    enc->ended_in_text = false;
    enc->continues = false;
}

/* A token that starts before here lies whole in the text, with the character after it. */
static int64_t end_of_search(const sn_added_set *set, sn_chunk text)
{
    if (text.ends)
        return text.count;
    int64_t end = text.count - set->longest - SN_LONGEST_CHARACTER;
    return end > 0 ? start_of_last_character(text.bytes, end) : 0;
}

/* In a text with plain bytes, the first stage must find the special tokens of the later one too. */
static const sn_added_set *set_for(const sn_encoder *enc, int index)
{
    const sn_stage *stage = &enc->tokenizer->stages[index];
    return enc->is_plain && stage->added_with_special ? stage->added_with_special : stage->added;
}

int64_t sn_find_added_tokens(sn_encoder *enc, int index, sn_chunk text)
{
    const sn_added_set *set = set_for(enc, index);
    sn_stage_state *state = &enc->states[index];
    int64_t search_end = end_of_search(set, text);
    int64_t gap = 0; /* where the text that has not been passed on starts */
    int64_t at = 0;
    while (at < search_end) {
        const sn_added_token *token = NULL;
        if (set->starts_with[(unsigned char)text.bytes[at]])
            token = longest_at(set, text.bytes + at, text.count - at);
        if (token && counts_here(enc, index, text, at, token)) {
            int64_t gap_end = token->lstrip ? before_space(text.bytes, gap, at) : at;
            pass_gap(enc, index, text.bytes, gap, gap_end, true);
            emit_token(enc, index, token);
            gap = at + token->length;
        }
        at += token ? token->length : 1;
    }

    if (!text.ends && set->any_lstrip) /* a token may yet come to take it */
        at = before_space(text.bytes, gap, at);
    pass_gap(enc, index, text.bytes, gap, at, text.ends);
    state->after_word = follows_word(state, text.bytes, at);
    if (text.ends && follows_normalizer(index))
        state->strips_space = false;
    return at;
}
