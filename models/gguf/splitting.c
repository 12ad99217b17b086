/* A GGUF file does not say how its byte-level tokenizer splits text into words. It gives a name,
 * for which llama.cpp has the patterns built in. */
#include "models/gguf/gguf.h"

#include <string.h>

#define LLAMA3_WITH(digits)                                              \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define TEKKEN                                                \
    LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}" \
               "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

typedef struct splitting {
    const char *const *names; /* the first is written */
    const char *pattern;      /* NULL for GPT-2's */
    bool splits_digits;       /* before that */
    bool ignores_merges;
    bool has_nfc; /* in the tokenizers of these models, though llama.cpp applies none */
} splitting;

static const splitting splittings[] = {
    {.names = SN_NAMES("gpt-2", "phi-2")},
    {.names = SN_NAMES("olmo", "mpt"), .has_nfc = true},
    {.names = SN_NAMES("smollm", "starcoder"), .splits_digits = true},
    {.names = SN_NAMES("llama-bpe", "llama3", "llama-v3"),
     .pattern = LLAMA3_WITH("\\p{N}{1,3}"),
     .ignores_merges = true},
    {.names = SN_NAMES("smaug-bpe", "dbrx"), .pattern = LLAMA3_WITH("\\p{N}{1,3}")},
    {.names = SN_NAMES("qwen2", "deepseek-r1-qwen"),
     .pattern = LLAMA3_WITH("\\p{N}"),
     .has_nfc = true},
    {.names = SN_NAMES("tekken"), .pattern = TEKKEN, .ignores_merges = true},
};

#define SPLITTINGS_END (splittings + SN_LENGTH(splittings))

static json_t *pre_tokenizer_of(sn_ctx *cx, const splitting *row)
{
    json_t *sequence =
        sn_json_root(cx, json_pack("{s:s, s:[]}", "type", "Sequence", "pretokenizers"));
    json_t *steps = json_object_get(sequence, "pretokenizers");
    if (row->splits_digits)
        sn_json_append(cx, steps,
                       json_pack("{s:s, s:b}", "type", "Digits", "individual_digits", true));
    if (row->pattern)
        sn_json_append(cx, steps,
                       json_pack("{s:s, s:{s:s}, s:s, s:b}", "type", "Split", "pattern", "Regex",
                                 row->pattern, "behavior", "Isolated", "invert", false));
    sn_json_append(cx, steps,
                   json_pack("{s:s, s:b, s:b, s:b}", "type", "ByteLevel", "add_prefix_space", false,
                             "trim_offsets", true, "use_regex", row->pattern == NULL));
    return sequence;
}

void sn_gguf_apply_splitting(sn_ctx *cx, const char *name, json_t *tokenizer_json)
{
    for (const splitting *row = splittings; row < SPLITTINGS_END; row++) {
        if (sn_name_index(row->names, name) < 0)
            continue;
        if (row->has_nfc)
            sn_json_set(cx, tokenizer_json, "normalizer", json_pack("{s:s}", "type", "NFC"));
        sn_json_set(cx, tokenizer_json, "pre_tokenizer", json_incref(pre_tokenizer_of(cx, row)));
        sn_json_set(cx, json_object_get(tokenizer_json, "model"), "ignore_merges",
                    json_boolean(row->ignores_merges));
        return;
    }
    sn_fail(cx, SN_ERR_UNSUPPORTED,
            SN_GGUF_TOKENIZER "pre is \"%s\", whose way of splitting text is not known; use the "
                              "model's Hugging Face folder",
            name);
}

/* Appends all that decides what a step of a tokenizer.json does, or each step of a sequence. */
static void describe(sn_ctx *cx, const json_t *step, const char *list_key, sn_buffer *out)
{
    const char *type = json_string_value(json_object_get(step, "type"));
    const json_t *inner = json_object_get(step, list_key);
    for (size_t i = 0; i < json_array_size(inner); i++)
        describe(cx, json_array_get(inner, i), list_key, out);
    if (!type || inner)
        return;
    sn_append(cx, out, "%s", type);
    for (const char *const *key = SN_NAMES("pattern", "behavior"); *key; key++)
        if (json_object_get(step, *key))
            sn_append(cx, out, " %s", sn_json_line(cx, json_object_get(step, *key)));
    for (const char *const *key = SN_NAMES("invert", "individual_digits", "add_prefix_space"); *key;
         key++)
        if (json_is_true(json_object_get(step, *key)))
            sn_append(cx, out, " %s", *key);
    sn_append(cx, out, "%s\n",
              json_is_false(json_object_get(step, "use_regex")) ? " no regex" : "");
}

static const char *description(sn_ctx *cx, const json_t *step, const char *list_key)
{
    sn_buffer *out = sn_buffer_new(cx);
    describe(cx, step, list_key, out);
    return out ? out->text : "";
}

const char *sn_gguf_splitting_of(sn_ctx *cx, const json_t *tokenizer_json)
{
    const char *normalizer =
        description(cx, json_object_get(tokenizer_json, "normalizer"), "normalizers");
    bool has_nfc = strcmp(normalizer, "NFC\n") == 0;
    if (*normalizer && !has_nfc)
        return NULL;
    const char *own =
        description(cx, json_object_get(tokenizer_json, "pre_tokenizer"), "pretokenizers");
    const json_t *model = json_object_get(tokenizer_json, "model");
    bool ignores_merges = json_is_true(json_object_get(model, "ignore_merges"));
    const char *name = NULL;
    for (const splitting *row = splittings; row < SPLITTINGS_END; row++) {
        bool fits = row->ignores_merges == ignores_merges &&
                    strcmp(description(cx, pre_tokenizer_of(cx, row), "pretokenizers"), own) == 0;
        if (fits && (!name || row->has_nfc == has_nfc))
            name = row->names[0];
    }
    return name;
}
