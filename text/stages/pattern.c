/* The patterns of a tokenizer.json. They are written for Oniguruma, and run here on PCRE2. */
#include "text/tokenizer.h"

#include <ctype.h>
#include <string.h>

/* A search may take this many steps, and so many more for each byte. */
#define BASE_STEPS 1000000
#define STEPS_PER_BYTE 16

static sn_pattern compile(sn_ctx *cx, const char *source, uint32_t options)
{
    if (!sn_ok(cx))
        return (sn_pattern){0};
    int error;
    size_t error_offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options | PCRE2_UTF,
                                     &error, &error_offset, NULL);
    if (!code) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(error, cause, sizeof cause);
        sn_fail(cx, SN_ERR_FORMAT, "PCRE2, which must be 10.40 or later, refuses the pattern: %s",
                cause);
        return (sn_pattern){0};
    }
    uint32_t lookbehind = 0;
    uint32_t matches_empty = 0;
    pcre2_pattern_info(code, PCRE2_INFO_MAXLOOKBEHIND, &lookbehind);
    pcre2_pattern_info(code, PCRE2_INFO_MATCHEMPTY, &matches_empty);
    if (matches_empty)
        sn_fail(cx, SN_ERR_FORMAT, "a pattern that can match nothing is not supported");
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD); /* or it is just slower */
    return (sn_pattern){.code = code, .looks_behind = lookbehind > 0};
}

sn_pattern sn_compile_literal(sn_ctx *cx, const char *text)
{
    return compile(cx, text, PCRE2_LITERAL);
}

static void refuse_syntax(sn_ctx *cx, const char *at)
{
    sn_fail(cx, SN_ERR_FORMAT, "\"%.2s\" in a pattern is not supported", at);
}

/* PCRE2's own \s has one character more. The other classes here differ more than that. */
static void translate_escape(sn_ctx *cx, sn_buffer *out, const char *at)
{
    if (at[1] == 's')
        sn_append(cx, out, "\\p{White_Space}");
    else if (at[1] == 'S')
        sn_append(cx, out, "\\P{White_Space}");
    else if (strchr("wWbBhHvVCGKQ", at[1]))
        refuse_syntax(cx, at);
    else
        sn_append_bytes(cx, out, at, 2);
}

/* Nested and intersected classes, and {n,m}+, which there is no possessive repeat. */
static bool means_something_else(const char *source, const char *at, bool in_class)
{
    if (in_class)
        return *at == '[' || sn_starts_with(at, "&&");
    return sn_starts_with(at, "}+") && at > source && isdigit((unsigned char)at[-1]);
}

sn_pattern sn_compile_regex(sn_ctx *cx, const char *source)
{
    sn_buffer *translated = sn_buffer_new(cx);
    bool in_class = false;
    bool has_line_start = false;
    for (const char *at = source; *at; at++) {
        if (*at == '\\' && at[1]) {
            translate_escape(cx, translated, at);
            at++;
            continue;
        }
        if (means_something_else(source, at, in_class))
            refuse_syntax(cx, at);
        if (*at == '[' || *at == ']')
            in_class = *at == '[';
        if (*at == '^' && !in_class)
            has_line_start = true;
        sn_append_bytes(cx, translated, at, 1);
    }
    sn_pattern pattern =
        compile(cx, translated ? translated->text : "", PCRE2_UCP | PCRE2_MULTILINE);
    if (has_line_start)
        pattern.looks_behind = true;
    return pattern;
}

sn_match sn_next_match(sn_encoder *enc, sn_pattern pattern, sn_chunk text, int64_t from)
{
    sn_match none = {.start = text.count};
    if (!text.ends && pattern.looks_behind)
        return (sn_match){.start = from};
    if (from == text.count)
        return none;

    /* The text is known to be UTF-8. Otherwise PCRE2 would check all the rest for every match. */
    uint32_t options = PCRE2_NO_UTF_CHECK | (text.ends ? 0 : PCRE2_PARTIAL_HARD);
    int64_t steps = BASE_STEPS + STEPS_PER_BYTE * text.count;
    pcre2_set_match_limit(enc->limits, (uint32_t)sn_imin(steps, UINT32_MAX));
    int result = pcre2_match(pattern.code, (PCRE2_SPTR)text.bytes, (size_t)text.count, (size_t)from,
                             options, enc->match, enc->limits);
    const size_t *bounds = pcre2_get_ovector_pointer(enc->match);
    if (result >= 0 && bounds[1] > bounds[0])
        return (sn_match){.start = (int64_t)bounds[0], .end = (int64_t)bounds[1], .found = true};
    if (result == PCRE2_ERROR_PARTIAL)
        return (sn_match){.start = (int64_t)bounds[0]};
    if (result != PCRE2_ERROR_NOMATCH)
        sn_fail(enc->cx, SN_ERR_RANGE, "PCRE2 gave up on the tokenizer's pattern, with error %d",
                result);
    return none;
}
