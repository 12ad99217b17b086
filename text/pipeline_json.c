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

static void read_normal_form(sn_tokenizer *tokenizer, sn_fields step)
{
    const char *form = sn_field_text(step, "type", "");
    sn_stage *stage = sn_add_stage(step.cx, tokenizer, sn_to_normal_form);
    if (!stage)
        return;
    stage->normal_form = UTF8PROC_STABLE;
    stage->normal_form |= sn_ends_with(form, "C") ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE;
    if (sn_starts_with(form, "NFK"))
        stage->normal_form |= UTF8PROC_COMPAT;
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

void sn_read_normalizer(sn_tokenizer *tokenizer, sn_fields normalizer)
{
    static const step_type types[] = {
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

/* Post-processors. Only what they put before a text is kept: a prompt must not be ended, and a
 * record gets the model's own end token. */

static void add_start_id(sn_tokenizer *tokenizer, sn_fields step, const json_t *id)
{
    int64_t value = json_integer_value(id);
    if (!json_is_integer(id) || value < 0 || value >= tokenizer->size)
        sn_field_error(step, NULL, "its start token has no id of the vocabulary");
    else if (tokenizer->start_count == SN_MAX_START_IDS)
        sn_field_error(step, NULL, "it has more than %d start tokens", SN_MAX_START_IDS);
    else
        tokenizer->start_ids[tokenizer->start_count++] = (int32_t)value;
}

static void read_template(sn_tokenizer *tokenizer, sn_fields step)
{
    const json_t *pieces = sn_field_list(step, "single");
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        sn_fields piece = sn_fields_of(step.cx, json_array_get(pieces, i), step.path);
        if (!sn_field(piece, "SpecialToken"))
            return;
        const char *name = sn_field_text(sn_field_object(piece, "SpecialToken"), "id", "");
        sn_fields token = sn_field_object(sn_field_object(step, "special_tokens"), name);
        sn_need_fields(token, SN_NAMES("ids"));
        const json_t *ids = sn_field_list(token, "ids");
        for (size_t j = 0; j < json_array_size(ids); j++)
            add_start_id(tokenizer, step, json_array_get(ids, j));
    }
}

static void read_class_token(sn_tokenizer *tokenizer, sn_fields step)
{
    add_start_id(tokenizer, step, json_array_get(sn_field_list(step, "cls"), 1));
}

void sn_read_post_processor(sn_tokenizer *tokenizer, sn_fields processor)
{
    static const step_type types[] = {
        {.name = "ByteLevel"},
        {.name = "TemplateProcessing", .read = read_template},
        {.name = "BertProcessing", .read = read_class_token},
        {.name = "RobertaProcessing", .read = read_class_token},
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

void sn_read_decoder(sn_tokenizer *tokenizer, sn_fields decoder)
{
    static const step_type types[] = {
        {.name = "ByteFallback", .read = decode_byte_fallback},
        {.name = "Fuse"},
        {.name = "Metaspace", .read = decode_metaspace},
        {.name = "Replace", .read = decode_replace},
        {.name = "Strip", .read = decode_strip},
        {0},
    };
    read_steps(tokenizer, decoder, "decoders", types);
}
