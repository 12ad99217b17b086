/* The values of a template, which behave as Python's do. They never change, but for namespaces, and
 * all live in an arena until the rendering ends. */
#ifndef SN_TEXT_JINJA_VALUE_H
#define SN_TEXT_JINJA_VALUE_H

#include "text/jinja/jinja.h"

/* A code point. One that came from a user's words has this bit too, and keeps it through every
 * operation, which is how the words can be told from the markup in the end. */
typedef int32_t jinja_char;
#define JINJA_WORDS (1 << 30)

static inline int32_t jinja_code(jinja_char character)
{
    return character & ~JINJA_WORDS;
}

typedef struct jinja_text {
    const jinja_char *at;
    int64_t count;
} jinja_text;

typedef enum jinja_kind {
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOL,
    JINJA_INT,
    JINJA_REAL,
    JINJA_TEXT,
    JINJA_LIST,
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_FUNCTION, /* a built-in function, or a method that has not been called */
    JINJA_MACRO,
} jinja_kind;

/* Python's types that are a list or a text here, but for a difference or two. */
typedef enum jinja_variety {
    JINJA_PLAIN,
    JINJA_TUPLE,
    JINJA_GENERATOR, /* true even if it is empty, and has no length */
    JINJA_MARKUP,    /* from `safe`; it would escape what is added to it */
} jinja_variety;

typedef struct jinja_value jinja_value;

typedef struct jinja_list {
    jinja_value *at;
    int64_t count, capacity;
} jinja_list;

typedef struct jinja_dict {
    jinja_list keys, values;
    int64_t message; /* its number among the messages, from 1; or 0 */
} jinja_dict;

struct jinja_value {
    jinja_kind kind;
    jinja_variety variety;
    union {
        const char *name; /* of what is undefined, or of a function */
        int64_t integer;  /* of a bool too */
        double real;
        jinja_text text;
        jinja_list list;
        jinja_dict *dict; /* of a namespace too */
        struct {
            const jinja_list *items;
            int64_t index;
        } loop;
        struct {
            const struct jinja_node *node;
            struct jinja_scope *scope;
        } macro;
    };
};

/* What parsing and rendering work with: the arena, the limits, and the line that errors give. */
typedef struct jinja {
    sn_ctx *cx;
    struct jinja_block *blocks;
    int64_t bytes, steps, depth;
    int line;
    struct tm now;
} jinja;

/* arena.c */

jinja *sn_jinja_new(sn_ctx *cx); /* an object */

/* Zeroed memory, or NULL under an error. */
void *sn_jinja_alloc(jinja *j, int64_t count, size_t each);

/* These give the line, and return an undefined value for the caller to pass on. */
jinja_value sn_jinja_fail(jinja *j, const char *format, ...) SN_PRINTF(2, 3);
jinja_value sn_jinja_refuse(jinja *j, const char *what, const char *name); /* as not supported */

/* Count work and nesting against their limits. They are false under an error. Each descent that
 * succeeds is ended with `j->depth--`. */
bool sn_jinja_spend(jinja *j, int64_t steps);
bool sn_jinja_spend_on_text(jinja *j, int64_t characters);
bool sn_jinja_descend(jinja *j);

/* text.c */

typedef struct jinja_builder {
    jinja_char *at;
    int64_t count, capacity;
} jinja_builder;

void sn_jinja_put(jinja *j, jinja_builder *out, jinja_text text);
void sn_jinja_put_char(jinja *j, jinja_builder *out, jinja_char character);

/* `origin` is JINJA_WORDS or 0. Bytes that are no UTF-8 become U+FFFD. */
void sn_jinja_put_bytes(jinja *j, jinja_builder *out, const char *bytes, int64_t count,
                        int32_t origin);
void sn_jinja_put_string(jinja *j, jinja_builder *out, const char *string);

jinja_value sn_jinja_built(jinja_builder built);
jinja_value sn_jinja_string(jinja *j, const char *string);
const char *sn_jinja_utf8(jinja *j, jinja_text text); /* only the start of a long one */

bool sn_jinja_text_is(jinja_text text, const char *ascii);
int sn_jinja_compare_texts(jinja *j, jinja_text a, jinja_text b);
int64_t sn_jinja_find(jinja *j, jinja_text text, jinja_text part, int64_t from); /* -1 if absent */
bool sn_jinja_is_space(jinja_char character);

static inline jinja_text jinja_part(jinja_text text, int64_t start, int64_t end)
{
    return start < end ? (jinja_text){.at = text.at + start, .count = end - start}
                       : (jinja_text){0};
}

/* value.c */

static inline jinja_value jinja_undefined(const char *name)
{
    return (jinja_value){.kind = JINJA_UNDEFINED, .name = name};
}

static inline jinja_value jinja_none(void)
{
    return (jinja_value){.kind = JINJA_NONE};
}

static inline jinja_value jinja_bool(bool truth)
{
    return (jinja_value){.kind = JINJA_BOOL, .integer = truth ? 1 : 0};
}

static inline jinja_value jinja_int(int64_t integer)
{
    return (jinja_value){.kind = JINJA_INT, .integer = integer};
}

static inline jinja_value jinja_real(double real)
{
    return (jinja_value){.kind = JINJA_REAL, .real = real};
}

static inline jinja_value jinja_of_text(jinja_text text)
{
    return (jinja_value){.kind = JINJA_TEXT, .text = text};
}

static inline jinja_value jinja_of_list(jinja_list list, jinja_variety variety)
{
    return (jinja_value){.kind = JINJA_LIST, .variety = variety, .list = list};
}

static inline bool jinja_is_whole(jinja_value value)
{
    return value.kind == JINJA_INT || value.kind == JINJA_BOOL;
}

static inline bool jinja_is_number(jinja_value value)
{
    return jinja_is_whole(value) || value.kind == JINJA_REAL;
}

static inline double jinja_number(jinja_value value)
{
    return value.kind == JINJA_REAL ? value.real : (double)value.integer;
}

/* "a string", or for an undefined value "the undefined x". */
const char *sn_jinja_describe(jinja *j, jinja_value value);

void sn_jinja_append(jinja *j, jinja_list *list, jinja_value item);

jinja_value sn_jinja_new_dict(jinja *j, jinja_kind kind);
jinja_value *sn_jinja_entry(jinja *j, const jinja_dict *dict, jinja_value key); /* or NULL */
void sn_jinja_set(jinja *j, jinja_value dict, jinja_value key, jinja_value value);
jinja_list sn_jinja_pairs(jinja *j, const jinja_dict *dict);

jinja_value sn_jinja_of_json(jinja *j, const json_t *json, int32_t origin);

bool sn_jinja_truth(jinja_value value);
bool sn_jinja_equal(jinja *j, jinja_value a, jinja_value b);
jinja_list sn_jinja_items(jinja *j, jinja_value value); /* as a loop sees them */

/* access.c: x.name, x[key] and x[start:stop:step], whose absent bounds are none */

jinja_value sn_jinja_attribute(jinja *j, jinja_value value, const char *name);
jinja_value sn_jinja_item(jinja *j, jinja_value value, jinja_value key);
jinja_value sn_jinja_slice(jinja *j, jinja_value value, jinja_value start, jinja_value stop,
                           jinja_value step);

/* operators.c: by their symbols, with "in" and "not in" */

jinja_value sn_jinja_operate(jinja *j, const char *symbol, jinja_value left, jinja_value right);

/* print.c */

jinja_text sn_jinja_str(jinja *j, jinja_value value); /* as Python's str() */

typedef struct jinja_json_style {
    jinja_value indent; /* none for one line; or a text for each level */
    jinja_text comma, colon;
    bool only_ascii, sorts_keys;
} jinja_json_style;

jinja_value sn_jinja_to_json(jinja *j, jinja_value value, const jinja_json_style *style);

/* The built-ins */

/* The arguments of a call. The keywords belong to the last of the values. */
typedef struct jinja_call {
    const char *name;
    jinja_list values;
    const char **keywords; /* [values.count]; NULL for a positional one */
} jinja_call;

/* functions.c. Sets bound[i] to the argument of the parameter i, and leaves it as it is if there is
 * none. `parameters` ends with NULL. */
bool sn_jinja_bind(jinja *j, const jinja_call *call, const char *const *parameters,
                   jinja_value *bound);
bool sn_jinja_is_function(const char *name);
jinja_value sn_jinja_call_function(jinja *j, const jinja_call *call);

/* methods.c */
jinja_value sn_jinja_call_method(jinja *j, jinja_value self, const jinja_call *call);
jinja_value sn_jinja_join(jinja *j, jinja_list items, jinja_text between);

jinja_value sn_jinja_filter(jinja *j, jinja_value value, const jinja_call *call); /* filters.c */
bool sn_jinja_test(jinja *j, jinja_value value, const jinja_call *call);          /* tests.c */

#endif
