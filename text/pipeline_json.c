/* Reading the steps of a tokenizer.json: its normalizer and its pre-tokenizer, which become stages,
 * its post-processor, and its decoder. Each kind is a table of the types that are supported. */
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define MOST_TYPES 16

/* A contraction, letters, a number, other visible characters, or white space. */
#define GPT2_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* What BERT's normalizer removes, and what it makes words of their own. */
#define CONTROL_PATTERN "(?![\\t\\n\\r])[\\p{Cc}\\p{Cf}\\p{Co}\\x{fffd}]"
#define IDEOGRAPH_PATTERN                                                             \
    "[\\x{3400}-\\x{4dbf}\\x{4e00}-\\x{9fff}\\x{f900}-\\x{faff}\\x{20000}-\\x{2a6df}" \
    "\\x{2a700}-\\x{2b81f}\\x{2b920}-\\x{2ceaf}\\x{2f800}-\\x{2fa1f}]"

/* Steps */

typedef struct step_type {
    const char *name;
    void (*read)(sn_tokenizer *tokenizer, sn_fields step); /* NULL if it changes nothing */
} step_type;

/* Appends a step to a list, or if it is a Sequence, those that it has under `key`. */
static void list_steps(sn_fields step, const char *key, sn_fields *list, int *count)
{
    if (!step.object)
        return;
    if (strcmp(sn_field_text(step, "type", ""), "Sequence") != 0) {
        if (*count == SN_MAX_STAGES)
            sn_field_error(step, NULL, "there are more than %d steps", SN_MAX_STAGES);
        else
            list[(*count)++] = step;
        return;
    }
    const json_t *inner = sn_field_list(step, key);
    for (size_t i = 0; i < json_array_size(inner) && sn_ok(step.cx); i++) {
        const char *path = sn_format(step.cx, "%s.%s[%zu]", step.path, key, i);
        list_steps(sn_fields_of(step.cx, json_array_get(inner, i), path), key, list, count);
    }
}

/* `types` ends with {0}. */
static void read_steps(sn_tokenizer *tokenizer, sn_fields root, const char *key,
                       const step_type *types)
{
    const char *names[MOST_TYPES + 1] = {NULL};
    for (int i = 0; types[i].name; i++)
        names[i] = types[i].name;
    sn_fields steps[SN_MAX_STAGES];
    int count = 0;
    list_steps(root, key, steps, &count);
    for (int i = 0; i < count; i++) {
        sn_need_fields(steps[i], SN_NAMES("type"));
        const step_type *type = &types[sn_field_choice(steps[i], "type", names, 0)];
        if (!sn_ok(root.cx))
            return;
        if (type->read)
            type->read(tokenizer, steps[i]);
    }
}

/* Stages */

/* A pattern is a text, or a regular expression. */
typedef struct pattern_source {
    const char *text;
    bool is_regex;
} pattern_source;

static pattern_source regex(const char *text)
{
    return (pattern_source){.text = text, .is_regex = true};
}

static pattern_source pattern_of(sn_fields step)
{
    sn_fields pattern = sn_field_object(step, "pattern");
    if (sn_field(pattern, "Regex"))
        return regex(sn_field_text(pattern, "Regex", ""));
    sn_need_fields(pattern, SN_NAMES("String"));
    return (pattern_source){.text = sn_field_text(pattern, "String", "")};
}

static sn_stage *add_search(sn_tokenizer *tokenizer, sn_fields step, sn_stage_function *run,
                            pattern_source source)
{
    sn_stage *stage = sn_add_stage(step.cx, tokenizer, run);
    if (!stage)
        return NULL;
    stage->pattern = source.is_regex ? sn_compile_regex(step.cx, source.text)
                                     : sn_compile_literal(step.cx, source.text);
    sn_error_within(step.cx, step.path);
    return stage;
}

static void add_replacement(sn_tokenizer *tokenizer, sn_fields step, pattern_source source,
                            const char *replacement)
{
    sn_stage *stage = add_search(tokenizer, step, sn_replace_matches, source);
    if (stage)
        stage->text = sn_keep_text(step.cx, replacement);
}

static void add_split(sn_tokenizer *tokenizer, sn_fields step, pattern_source source,
                      sn_split_rule rule)
{
    sn_stage *stage = add_search(tokenizer, step, sn_split_at_matches, source);
    if (stage)
        stage->split = rule;
}

static void add_prefix(sn_tokenizer *tokenizer, sn_fields step, const char *prefix,
                       sn_prefix_rule rule)
{
    sn_stage *stage = sn_add_stage(step.cx, tokenizer, sn_add_prefix);
    if (!stage)
        return;
    stage->text = sn_keep_text(step.cx, prefix);
    stage->prefix = rule;
}

/* Normalizers */

static void add_normal_form(sn_tokenizer *tokenizer, sn_fields step, const char *form)
{
    sn_stage *stage = sn_add_stage(step.cx, tokenizer, sn_to_normal_form);
    if (!stage)
        return;
    stage->normal_form = UTF8PROC_STABLE;
    stage->normal_form |= sn_ends_with(form, "C") ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE;
    if (sn_starts_with(form, "NFK"))
        stage->normal_form |= UTF8PROC_COMPAT;
}

static void read_normal_form(sn_tokenizer *tokenizer, sn_fields step)
{
    add_normal_form(tokenizer, step, sn_field_text(step, "type", ""));
}

static void read_lower_case(sn_tokenizer *tokenizer, sn_fields step)
{
    sn_add_stage(step.cx, tokenizer, sn_to_lower_case);
}

static void read_prepend(sn_tokenizer *tokenizer, sn_fields step)
{
    add_prefix(tokenizer, step, sn_field_text(step, "prepend", ""), (sn_prefix_rule){0});
}

static void read_replace(sn_tokenizer *tokenizer, sn_fields step)
{
    add_replacement(tokenizer, step, pattern_of(step), sn_field_text(step, "content", ""));
}

static void read_strip(sn_tokenizer *tokenizer, sn_fields step)
{
    if (sn_field_flag(step, "strip_left", false))
        add_replacement(tokenizer, step, regex("\\A\\s+"), "");
    if (sn_field_flag(step, "strip_right", false))
        add_replacement(tokenizer, step, regex("(?<!\\s)\\s+\\z"), "");
}

static void read_strip_accents(sn_tokenizer *tokenizer, sn_fields step)
{
    add_replacement(tokenizer, step, regex("\\p{M}"), "");
}

static void space_ideographs(sn_tokenizer *tokenizer, sn_fields step)
{
    sn_stage *stage = add_search(tokenizer, step, sn_replace_matches, regex(IDEOGRAPH_PATTERN));
    if (!stage)
        return;
    stage->text = sn_keep_text(step.cx, " ");
    stage->surrounds = true;
}

static void read_bert_normalizer(sn_tokenizer *tokenizer, sn_fields step)
{
    if (sn_field_flag(step, "clean_text", true)) {
        add_replacement(tokenizer, step, regex(CONTROL_PATTERN), "");
        add_replacement(tokenizer, step, regex("(?! )\\s"), " ");
    }
    if (sn_field_flag(step, "handle_chinese_chars", true))
        space_ideographs(tokenizer, step);
    bool lowers = sn_field_flag(step, "lowercase", true);
    if (sn_field_flag(step, "strip_accents", lowers)) {
        add_normal_form(tokenizer, step, "NFD");
        add_replacement(tokenizer, step, regex("\\p{Mn}"), "");
    }
    if (lowers)
        read_lower_case(tokenizer, step);
}

void sn_read_normalizer(sn_tokenizer *tokenizer, sn_fields normalizer)
{
    static const step_type types[] = {
        {.name = "BertNormalizer", .read = read_bert_normalizer},
        {.name = "NFC", .read = read_normal_form},
        {.name = "NFD", .read = read_normal_form},
        {.name = "NFKC", .read = read_normal_form},
        {.name = "NFKD", .read = read_normal_form},
        {.name = "Lowercase", .read = read_lower_case},
        {.name = "Prepend", .read = read_prepend},
        {.name = "Replace", .read = read_replace},
        {.name = "Strip", .read = read_strip},
        {.name = "StripAccents", .read = read_strip_accents},
        {0},
    };
    read_steps(tokenizer, normalizer, "normalizers", types);
}

/* Pre-tokenizers */

enum {
    ISOLATED,
    REMOVED,
    WITH_PREVIOUS,
    WITH_NEXT,
    CONTIGUOUS,
    ONLY_MATCHES
};

static const sn_split_rule split_rules[] = {
    [ISOLATED] = {.cuts_before = true, .cuts_after = true},
    [REMOVED] = {.cuts_before = true, .drops_matches = true},
    [WITH_PREVIOUS] = {.cuts_after = true},
    [WITH_NEXT] = {.cuts_before = true},
    [CONTIGUOUS] = {.cuts_before = true, .joins_matches = true},
    [ONLY_MATCHES] = {.cuts_after = true, .drops_gaps = true},
};

/* With "invert", the behaviour is that of the gaps. */
static sn_split_rule rule_of(sn_fields step)
{
    static const int inverses[] = {
        [ISOLATED] = ISOLATED,       [REMOVED] = ONLY_MATCHES,  [WITH_PREVIOUS] = WITH_NEXT,
        [WITH_NEXT] = WITH_PREVIOUS, [CONTIGUOUS] = CONTIGUOUS,
    };
    const char *const *names =
        SN_NAMES("Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous");
    int behaviour = sn_field_choice(step, "behavior", names, ISOLATED);
    return split_rules[sn_field_flag(step, "invert", false) ? inverses[behaviour] : behaviour];
}

static void read_split(sn_tokenizer *tokenizer, sn_fields step)
{
    add_split(tokenizer, step, pattern_of(step), rule_of(step));
}

/* Its letters for bytes are undone in the vocabulary, so here it only prefixes and splits. */
static void read_byte_level(sn_tokenizer *tokenizer, sn_fields step)
{
    if (sn_field_flag(step, "add_prefix_space", false))
        add_prefix(tokenizer, step, " ", (sn_prefix_rule){.unless_present = true});
    if (sn_field_flag(step, "use_regex", true))
        add_split(tokenizer, step, regex(GPT2_PATTERN), split_rules[ISOLATED]);
}

static void read_digits(sn_tokenizer *tokenizer, sn_fields step)
{
    bool singly = sn_field_flag(step, "individual_digits", false);
    add_split(tokenizer, step, regex("\\p{N}"), split_rules[singly ? ISOLATED : CONTIGUOUS]);
}

static void read_punctuation(sn_tokenizer *tokenizer, sn_fields step)
{
    add_split(tokenizer, step, regex("[\\p{P}$+<=>^`|~]"), rule_of(step));
}

static void read_whitespace_split(sn_tokenizer *tokenizer, sn_fields step)
{
    add_split(tokenizer, step, regex("\\s"), split_rules[REMOVED]);
}

static void read_bert_pre_tokenizer(sn_tokenizer *tokenizer, sn_fields step)
{
    read_whitespace_split(tokenizer, step);
    read_punctuation(tokenizer, step);
}

enum {
    ALWAYS,
    FIRST,
    NEVER
};

/* Older files have "add_prefix_space" in its place. */
static int prepend_scheme(sn_fields metaspace)
{
    if (!sn_field_flag(metaspace, "add_prefix_space", true))
        return NEVER;
    return sn_field_choice(metaspace, "prepend_scheme", SN_NAMES("always", "first", "never"),
                           ALWAYS);
}

static const char *space_mark(sn_fields metaspace)
{
    const char *mark = sn_field_text(metaspace, "replacement", "");
    int64_t length = (int64_t)strlen(mark);
    if (length == 0 || sn_utf8_length(mark, length) != length)
        sn_field_error(metaspace, "replacement", "it must be one character");
    return mark;
}

static void read_metaspace(sn_tokenizer *tokenizer, sn_fields step)
{
    const char *mark = space_mark(step);
    int scheme = prepend_scheme(step);
    add_replacement(tokenizer, step, (pattern_source){.text = " "}, mark);
    if (scheme != NEVER)
        add_prefix(tokenizer, step, mark,
                   (sn_prefix_rule){.unless_present = true, .only_at_start = scheme == FIRST});
    if (sn_field_flag(step, "split", true))
        add_split(tokenizer, step, (pattern_source){.text = mark}, split_rules[WITH_NEXT]);
}

bool sn_has_byte_level(sn_fields pre_tokenizer)
{
    sn_fields steps[SN_MAX_STAGES];
    int count = 0;
    list_steps(pre_tokenizer, "pretokenizers", steps, &count);
    for (int i = 0; i < count; i++) {
        if (strcmp(sn_field_text(steps[i], "type", ""), "ByteLevel") != 0)
            continue;
        if (i + 1 < count)
            sn_field_error(steps[i + 1], NULL, "a step after ByteLevel is not supported");
        return true;
    }
    return false;
}

void sn_read_pre_tokenizer(sn_tokenizer *tokenizer, sn_fields pre_tokenizer)
{
    static const step_type types[] = {
        {.name = "BertPreTokenizer", .read = read_bert_pre_tokenizer},
        {.name = "ByteLevel", .read = read_byte_level},
        {.name = "Digits", .read = read_digits},
        {.name = "Metaspace", .read = read_metaspace},
        {.name = "Punctuation", .read = read_punctuation},
        {.name = "Split", .read = read_split},
        {.name = "WhitespaceSplit", .read = read_whitespace_split},
        {0},
    };
    read_steps(tokenizer, pre_tokenizer, "pretokenizers", types);
}

void sn_read_post_processor(sn_tokenizer *tokenizer, sn_fields processor)
{
    static const step_type types[] = {
        {.name = "ByteLevel"},
        {.name = "TemplateProcessing", .read = sn_read_template_processing},
        {.name = "BertProcessing", .read = sn_read_bert_processing},
        {.name = "RobertaProcessing", .read = sn_read_roberta_processing},
        {0},
    };
    read_steps(tokenizer, processor, "processors", types);
}

/* Decoders. They are applied to each token once, here. */

static void replace_in_tokens(sn_ctx *cx, sn_tokenizer *tokenizer, const char *from, const char *to)
{
    size_t from_length = strlen(from);
    sn_buffer *changed = sn_buffer_new(cx);
    for (int64_t id = 0; id < tokenizer->size && from_length > 0 && sn_ok(cx); id++) {
        sn_token *token = &tokenizer->tokens[id];
        const char *rest = sn_span_bytes(tokenizer, token->text);
        const char *end = rest + token->text.length;
        const char *found = memmem(rest, (size_t)(end - rest), from, from_length);
        if (!found)
            continue;
        changed->length = 0;
        while (found) {
            sn_append(cx, changed, "%.*s%s", (int)(found - rest), rest, to);
            rest = found + from_length;
            found = memmem(rest, (size_t)(end - rest), from, from_length);
        }
        sn_append_bytes(cx, changed, rest, end - rest);
        token->text = sn_keep_span(cx, tokenizer, changed->text, changed->length);
    }
}

static void decode_replace(sn_tokenizer *tokenizer, sn_fields step)
{
    pattern_source pattern = pattern_of(step);
    if (pattern.is_regex)
        sn_field_error(step, "pattern", "a Regex is not supported here");
    replace_in_tokens(step.cx, tokenizer, pattern.text, sn_field_text(step, "content", ""));
}

static void decode_metaspace(sn_tokenizer *tokenizer, sn_fields step)
{
    replace_in_tokens(step.cx, tokenizer, space_mark(step), " ");
    tokenizer->strips_first_space = prepend_scheme(step) != NEVER;
}

static void decode_byte_fallback(sn_tokenizer *tokenizer, sn_fields step)
{
    for (int value = 0; value < SN_BYTE_VALUES; value++) {
        char name[8];
        int length = sn_print(name, sizeof name, "<0x%02X>", value);
        int32_t id = sn_find_spelling(tokenizer, name, length);
        char byte = (char)value;
        if (id != SN_NO_TOKEN)
            tokenizer->tokens[id].text = sn_keep_span(step.cx, tokenizer, &byte, 1);
    }
}

static void decode_strip(sn_tokenizer *tokenizer, sn_fields step)
{
    sn_field_choice(step, "content", SN_NAMES(" "), 0);
    sn_refuse_fields(step, SN_NAMES("stop"));
    tokenizer->strips_first_space = sn_field_int(step, "start", 0, 1, 0) == 1;
}

/* A token gets a space before it, unless it continues a word or, with "cleanup", is punctuation. */
static void decode_word_piece(sn_tokenizer *tokenizer, sn_fields step)
{
    const char *prefix = sn_field_text(step, "prefix", "##");
    bool cleans = sn_field_flag(step, "cleanup", true);
    const char *const *unspaced = SN_NAMES("[.?!,]*", "n't*", "'[ms]*", "'[vr]e*");
    sn_scope scope = sn_scope_open(step.cx);
    for (int64_t id = 0; id < tokenizer->size && sn_ok(step.cx); id++) {
        sn_token *token = &tokenizer->tokens[id];
        const char *text =
            sn_format(step.cx, " %.*s", token->text.length, sn_span_bytes(tokenizer, token->text));
        if (sn_starts_with(text + 1, prefix))
            text += 1 + strlen(prefix);
        else if (cleans && sn_matches_any(unspaced, text + 1))
            text++;
        token->text = sn_keep_span(step.cx, tokenizer, text, (int64_t)strlen(text));
        sn_scope_close(step.cx, scope);
    }
    tokenizer->strips_first_space = true;
}

void sn_read_decoder(sn_tokenizer *tokenizer, sn_fields decoder)
{
    static const step_type types[] = {
        {.name = "ByteFallback", .read = decode_byte_fallback},
        {.name = "Fuse"},
        {.name = "Metaspace", .read = decode_metaspace},
        {.name = "Replace", .read = decode_replace},
        {.name = "Strip", .read = decode_strip},
        {.name = "WordPiece", .read = decode_word_piece},
        {0},
    };
    read_steps(tokenizer, decoder, "decoders", types);
}
