/* Building a tokenizer, and finding a token by its spelling. */
#include "text/tokenizer.h"

#include "base/gzip.h"
#include "base/utf8.h"

#include <string.h>

/* Latin-1 */
#define DELETE 0x7f
#define NO_BREAK_SPACE 0xa0
#define SOFT_HYPHEN 0xad

/* A byte that is visible in Latin-1 stands for itself. The others are numbered from 256. */
int sn_byte_letter(int byte)
{
    const int low_count = ' ' + 1;
    if (byte < low_count)
        return SN_BYTE_VALUES + byte;
    if (byte >= DELETE && byte <= NO_BREAK_SPACE)
        return SN_BYTE_VALUES + low_count + (byte - DELETE);
    if (byte == SOFT_HYPHEN)
        return SN_LETTER_LIMIT - 1;
    return byte;
}

static void destroy_tokenizer(void *object)
{
    sn_tokenizer *tokenizer = object;
    sn_release(tokenizer->tokens);
    sn_release(tokenizer->bytes);
    sn_release(tokenizer->bpe.merges);
    sn_release(tokenizer->bpe.by_spelling);
    sn_release(tokenizer->bpe.junctions);
    for (int i = 0; i < tokenizer->stage_count; i++) {
        sn_release(tokenizer->stages[i].added);
        sn_release(tokenizer->stages[i].added_with_special);
        sn_release(tokenizer->stages[i].text);
        pcre2_code_free(tokenizer->stages[i].pattern.code);
    }
}

sn_tokenizer *sn_tokenizer_new(sn_ctx *cx)
{
    sn_tokenizer *tokenizer = sn_alloc(cx, sizeof *tokenizer, destroy_tokenizer);
    if (!tokenizer)
        return NULL;
    for (int byte = 0; byte < SN_BYTE_VALUES; byte++)
        tokenizer->bpe.byte_ids[byte] = SN_NO_TOKEN;
    tokenizer->bpe.unknown_id = SN_NO_TOKEN;
    sn_scope scope = sn_scope_open(cx);
    tokenizer->bytes = sn_retain(sn_buffer_new(cx));
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? tokenizer : NULL;
}

sn_span sn_keep_span(sn_ctx *cx, sn_tokenizer *tokenizer, const char *bytes, int64_t count)
{
    int64_t start = tokenizer->bytes->length;
    if (!SN_CHECK(cx, start + count <= INT32_MAX, SN_ERR_RANGE,
                  "the tokens have over 2 GiB of text"))
        return (sn_span){0};
    sn_append_bytes(cx, tokenizer->bytes, bytes, count);
    return (sn_span){.start = (int32_t)start, .length = sn_ok(cx) ? (int32_t)count : 0};
}

sn_token *sn_make_token(sn_ctx *cx, sn_tokenizer *tokenizer, int64_t id)
{
    if (!sn_reserve(cx, &tokenizer->tokens, &tokenizer->capacity, id + 1, sizeof(sn_token)))
        return NULL;
    tokenizer->size = sn_imax(tokenizer->size, id + 1);
    return &tokenizer->tokens[id];
}

sn_stage *sn_add_stage(sn_ctx *cx, sn_tokenizer *tokenizer, sn_stage_function *run)
{
    if (!SN_CHECK(cx, tokenizer->stage_count < SN_MAX_STAGES, SN_ERR_FORMAT,
                  "the tokenizer has more than %d stages", SN_MAX_STAGES))
        return NULL;
    sn_stage *stage = &tokenizer->stages[tokenizer->stage_count];
    tokenizer->stage_count++;
    stage->run = run;
    return stage;
}

/* Spellings */

/* The slot that has this spelling, or the empty one where it would go. */
static int32_t *spelling_slot(const sn_tokenizer *tokenizer, const char *bytes, int64_t count)
{
    const sn_bpe *bpe = &tokenizer->bpe;
    for (uint64_t at = sn_hash_bytes(bytes, count);; at++) {
        int32_t *slot = &bpe->by_spelling[at & bpe->spelling_mask];
        if (*slot == 0)
            return slot;
        sn_span spelling = tokenizer->tokens[*slot - 1].spelling;
        if (spelling.length == count &&
            memcmp(sn_span_bytes(tokenizer, spelling), bytes, (size_t)count) == 0)
            return slot;
    }
}

int32_t sn_find_spelling(const sn_tokenizer *tokenizer, const char *bytes, int64_t count)
{
    return *spelling_slot(tokenizer, bytes, count) - 1;
}

void sn_index_spellings(sn_ctx *cx, sn_tokenizer *tokenizer)
{
    sn_bpe *bpe = &tokenizer->bpe;
    int64_t slots = 2; /* a power of two, of which more than half stay empty */
    while (slots <= 2 * tokenizer->size)
        slots *= 2;
    bpe->spelling_mask = (uint64_t)slots - 1;
    bpe->by_spelling = sn_retain(sn_array(cx, slots, sizeof *bpe->by_spelling));
    for (int32_t id = 0; id < tokenizer->size && sn_ok(cx); id++) {
        sn_span spelling = tokenizer->tokens[id].spelling;
        if (spelling.length == 0)
            continue;
        const char *bytes = sn_span_bytes(tokenizer, spelling);
        *spelling_slot(tokenizer, bytes, spelling.length) = id + 1;
        bpe->longest_spelling = (int32_t)sn_imax(bpe->longest_spelling, spelling.length);
        if (spelling.length == 1) {
            bpe->byte_ids[(unsigned char)bytes[0]] = id;
            tokenizer->tokens[id].made_by_bpe = true;
        }
    }
}

sn_leaf sn_wide_leaf(const sn_tokenizer *tokenizer, const char *text, int64_t count)
{
    int length = sn_utf8_length(text, count);
    if (length == 0)
        return (sn_leaf){.id = SN_NO_TOKEN, .length = 1};
    return (sn_leaf){.id = sn_find_spelling(tokenizer, text, length), .length = length};
}

/* Finishing */

static bool changes_text(const sn_stage *stage)
{
    if (stage->added)
        return stage->added->count > 0;
    return stage->run == sn_to_normal_form || stage->run == sn_to_lower_case ||
           stage->run == sn_add_prefix || stage->run == sn_replace_matches ||
           stage->split.drops_gaps || stage->split.drops_matches;
}

static bool has_only_bytes(const sn_tokenizer *tokenizer)
{
    if (tokenizer->size != SN_BYTE_VALUES)
        return false;
    for (int i = 0; i < tokenizer->stage_count; i++)
        if (changes_text(&tokenizer->stages[i]))
            return false;
    for (int byte = 0; byte < SN_BYTE_VALUES; byte++)
        if (tokenizer->bpe.byte_ids[byte] != byte)
            return false;
    return true;
}

/* The CRC-32 of the names in the order of their ids, with a NUL after each. */
static uint32_t fingerprint_of(const sn_tokenizer *tokenizer)
{
    uint32_t crc = 0;
    for (int64_t id = 0; id < tokenizer->size; id++) {
        sn_span name = tokenizer->tokens[id].name;
        crc = sn_crc32(crc, sn_span_bytes(tokenizer, name), name.length);
        crc = sn_crc32(crc, "", 1);
    }
    return crc;
}

void sn_tokenizer_finish(sn_ctx *cx, sn_tokenizer *tokenizer)
{
    if (!sn_ok(cx))
        return;
    tokenizer->fingerprint = fingerprint_of(tokenizer);
    tokenizer->is_bytes = has_only_bytes(tokenizer);
}

sn_tokenizer *sn_byte_tokenizer_new(sn_ctx *cx)
{
    sn_tokenizer *tokenizer = sn_tokenizer_new(cx);
    for (int id = 0; id < SN_BYTE_VALUES; id++) {
        sn_token *token = tokenizer ? sn_make_token(cx, tokenizer, id) : NULL;
        if (!token)
            return NULL;
        char byte = (char)id;
        token->name = sn_keep_span(cx, tokenizer, &byte, 1);
        token->text = token->name;
        tokenizer->bpe.byte_ids[id] = id;
    }
    sn_tokenizer_finish(cx, tokenizer);
    return sn_ok(cx) ? tokenizer : NULL;
}

int64_t sn_tokenizer_size(const sn_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->size : 0;
}
