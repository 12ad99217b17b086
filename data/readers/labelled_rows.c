/* The shapes of records for a classifier: a text or a pair of texts, and a label. */
#include "base/utf8.h"
#include "data/readers/record.h"

#include <string.h>

#define LONGEST_LABEL 200 /* bytes */
#define BLANKS " \t\r\n"

/* A row has the first of each list that fits. */
static const char *const pair_keys[][2] = {
    {"text", "text_pair"},      {"sentence1", "sentence2"}, {"premise", "hypothesis"},
    {"question1", "question2"}, {"question", "sentence"},   {"text1", "text2"},
    {"text_a", "text_b"},
};
#define TEXT_KEYS                                                                                 \
    SN_NAMES("text", "sentence", "content", "message", "review", "comment", "tweet", "utterance", \
             "query", "question", "body", "description", "input", "prompt")
#define LABEL_KEYS \
    SN_NAMES("label", "labels", "category", "class", "intent", "sentiment", "topic", "target")

typedef struct keys {
    const char *text, *pair, *label; /* NULL for one that the row lacks */
} keys;

static const char *first_present(const json_t *object, const char *const *names)
{
    for (; *names; names++) {
        const json_t *value = json_object_get(object, *names);
        if (value && !json_is_null(value))
            return *names;
    }
    return NULL;
}

/* A field that is null counts as empty, if no other has a value. */
static const char *find_key(const json_t *object, const char *named, const char *const *usual)
{
    const char *const *names = named ? SN_NAMES(named) : usual;
    const char *key = first_present(object, names);
    for (; !key && *names; names++)
        if (json_object_get(object, *names))
            key = *names;
    return key;
}

static keys find_keys(const json_t *object, const sn_reading *opts)
{
    keys found = {.text = find_key(object, opts->text, TEXT_KEYS),
                  .pair = find_key(object, opts->pair, SN_NAMES(NULL)),
                  .label = find_key(object, opts->label, LABEL_KEYS)};
    for (int i = 0; i < SN_LENGTH(pair_keys) && !opts->text && !opts->pair; i++) {
        if (first_present(object, SN_NAMES(pair_keys[i][0])) &&
            first_present(object, SN_NAMES(pair_keys[i][1]))) {
            found.text = pair_keys[i][0];
            found.pair = pair_keys[i][1];
            break;
        }
    }
    return found;
}

static bool is_complete(keys found, const sn_reading *opts)
{
    return found.text && (found.pair || !opts->pair) && (found.label || opts->prompts_only);
}

int sn_count_labelled_keys(const json_t *object, const sn_reading *opts)
{
    keys found = find_keys(object, opts);
    if (!is_complete(found, opts))
        return 0;
    return found.label || found.pair ? 2 : 1;
}

void sn_refuse_labelled(sn_ctx *cx, json_t *object, const sn_reading *opts, const char *noun)
{
    keys found = find_keys(object, opts);
    const char *what = "label";
    const char *named = opts->label;
    if (!found.text) {
        what = "text";
        named = opts->text;
    } else if (opts->pair && !found.pair) {
        what = "pair";
        named = opts->pair;
    }
    sn_fail(cx, SN_ERR_FORMAT,
            "its %ss are %s, but a record needs \"%s\"; --%s-field names another", noun,
            sn_list_keys(cx, object), named ? named : what, what);
}

static const char *trimmed(sn_ctx *cx, const char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    return sn_format(cx, "%.*s", (int)length, text);
}

/* A whole number is one label, whether a program wrote it as 1, "1" or 1.0. */
static const char *label_of(sn_ctx *cx, const json_t *value, const char *key)
{
    if (json_is_array(value) || json_is_object(value))
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" is %s, but a record has one label: a name or a number",
                key, sn_json_kind(value));
    const char *label = trimmed(cx, sn_words_of(cx, value, key));
    if (strlen(label) > LONGEST_LABEL)
        sn_fail(cx, SN_ERR_FORMAT, "its label has more than %d bytes; --label-field names another",
                LONGEST_LABEL);
    double number;
    if (!sn_ends_with(label, ".0") || !sn_parse_real(label, &number))
        return label;
    return sn_format(cx, "%.*s", (int)strlen(label) - 2, label);
}

/* An empty cell is "". */
static const char *take_text(sn_ctx *cx, sn_row *row, const char *key)
{
    const json_t *value = sn_take_field(cx, row, key);
    return value ? sn_words_of(cx, value, key) : "";
}

sn_parsed_record sn_labelled_record_of(sn_ctx *cx, sn_row *row, const sn_reading *opts)
{
    keys found = find_keys(row->is_of_sheet ? row->columns : row->fields, opts);
    sn_parsed_record record = {.kind = SN_RECORD_INCOMPLETE, .prompt = "", .completion = ""};
    if (!is_complete(found, opts)) {
        sn_refuse_labelled(cx, row->fields, opts, "field");
        return record;
    }
    record.prompt = take_text(cx, row, found.text);
    record.shape = found.text;
    if (found.pair) {
        record.pair = take_text(cx, row, found.pair);
        record.shape = sn_format(cx, "%s, %s", found.text, found.pair);
    }
    if (!opts->prompts_only) {
        const json_t *label = sn_take_field(cx, row, found.label);
        record.completion = label ? label_of(cx, label, found.label) : "";
        record.shape = sn_format(cx, "%s and %s", record.shape, found.label);
    }
    if (opts->prompts_only || (*record.prompt != '\0' && *record.completion != '\0'))
        record.kind = SN_RECORD_LABELLED;
    return record;
}
