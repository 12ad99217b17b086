/* Building a tokenizer: its vocabulary, its pre-tokenizer and its fingerprint. */
#include "text/tokenizer.h"

#include "base/gzip.h"

/* GPT-2's pattern: a contraction, letters, a number, other visible characters, or white space.
 * PCRE2's own \s has one character more than the reference's. Where digits are split off first, a
 * digit ends the text for the pieces before it. */
#define SPACE "\\p{White_Space}"
#define LETTER "\\p{L}"
#define DIGIT "\\p{N}"
#define PATTERN(number, not_a_word)                                                        \
    "'s|'t|'re|'ve|'m|'ll|'d| ?" LETTER "+|" number "| ?[^" SPACE LETTER DIGIT "]+|" SPACE \
    "+(?![^" not_a_word "])|" SPACE "+"

static const char *const patterns[] = {
    [SN_DIGITS_AS_WORDS] = PATTERN(" ?" DIGIT "+", SPACE),
    [SN_DIGITS_IN_RUNS] = PATTERN(DIGIT "+", SPACE DIGIT),
    [SN_DIGITS_SINGLY] = PATTERN(DIGIT, SPACE DIGIT),
};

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
    sn_release(tokenizer->merges);
    sn_release(tokenizer->added);
    pcre2_code_free(tokenizer->pattern);
}

sn_tokenizer *sn_tokenizer_new(sn_ctx *cx)
{
    sn_tokenizer *tokenizer = sn_alloc(cx, sizeof *tokenizer, destroy_tokenizer);
    if (!tokenizer)
        return NULL;
    for (int byte = 0; byte < SN_BYTE_VALUES; byte++)
        tokenizer->byte_ids[byte] = SN_NO_TOKEN;
    sn_scope scope = sn_scope_open(cx);
    tokenizer->bytes = sn_retain(sn_buffer_new(cx));
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? tokenizer : NULL;
}

void sn_set_token(sn_ctx *cx, sn_tokenizer *tokenizer, int64_t id, const char *bytes,
                  int64_t length)
{
    if (!sn_reserve(cx, &tokenizer->tokens, &tokenizer->capacity, id + 1, sizeof(sn_token)))
        return;
    sn_token *token = &tokenizer->tokens[id];
    token->name_start = (int32_t)tokenizer->bytes->length;
    token->name_length = (int32_t)length;
    if (!token->made_by_bpe) {
        token->start = token->name_start;
        token->length = token->name_length;
    }
    tokenizer->size = sn_imax(tokenizer->size, id + 1);
    sn_append_bytes(cx, tokenizer->bytes, bytes, length);
}

static bool has_only_bytes(const sn_tokenizer *tokenizer)
{
    if (tokenizer->size != SN_BYTE_VALUES || tokenizer->added_count > 0)
        return false;
    for (int byte = 0; byte < SN_BYTE_VALUES; byte++)
        if (tokenizer->byte_ids[byte] != byte)
            return false;
    return true;
}

/* The CRC-32 of the names in the order of their ids, with a NUL after each. */
static uint32_t fingerprint_of(const sn_tokenizer *tokenizer)
{
    uint32_t crc = 0;
    for (int64_t id = 0; id < tokenizer->size; id++) {
        crc = sn_crc32(crc, sn_token_name(tokenizer, id), tokenizer->tokens[id].name_length);
        crc = sn_crc32(crc, "", 1);
    }
    return crc;
}

static pcre2_code *compile_pattern(sn_ctx *cx, const char *source)
{
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED;
    int error;
    size_t error_offset;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options, &error,
                                        &error_offset, NULL);
    if (!pattern)
        return SN_REFUSE(
            cx, SN_ERR_UNSUPPORTED,
            "PCRE2 gave error %d for the pattern; it must be 10.40 or later, with Unicode", error);
    pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE); /* where it cannot, matching is slower */
    return pattern;
}

void sn_tokenizer_finish(sn_ctx *cx, sn_tokenizer *tokenizer, sn_digit_rule digits)
{
    if (!sn_ok(cx))
        return;
    tokenizer->fingerprint = fingerprint_of(tokenizer);
    tokenizer->is_bytes = has_only_bytes(tokenizer);
    if (!tokenizer->is_bytes)
        tokenizer->pattern = compile_pattern(cx, patterns[digits]);
}

sn_tokenizer *sn_byte_tokenizer_new(sn_ctx *cx)
{
    sn_tokenizer *tokenizer = sn_tokenizer_new(cx);
    if (!tokenizer)
        return NULL;
    for (int id = 0; id < SN_BYTE_VALUES; id++) {
        char byte = (char)id;
        sn_set_token(cx, tokenizer, id, &byte, 1);
        tokenizer->byte_ids[id] = id;
    }
    sn_tokenizer_finish(cx, tokenizer, SN_DIGITS_AS_WORDS);
    return sn_ok(cx) ? tokenizer : NULL;
}

int64_t sn_tokenizer_size(const sn_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->size : 0;
}
