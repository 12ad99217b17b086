/* The part of Jinja that chat templates use, as transformers runs it: with trim_blocks,
 * lstrip_blocks, break and continue, and its own `generation` block, tojson, raise_exception() and
 * strftime_now(). A template can reach nothing but its variables. Whatever else Jinja has is an
 * error that names it, with its line. */
#ifndef SN_TEXT_JINJA_JINJA_H
#define SN_TEXT_JINJA_JINJA_H

#include "base/json.h"

#include <time.h>

#define SN_JINJA_MAX_SOURCE_BYTES (1 << 20)
#define SN_JINJA_MAX_DEPTH 200
#define SN_JINJA_MAX_STEPS 20000000
#define SN_JINJA_MAX_CHARACTERS (1 << 25) /* of the output, and of any string */
#define SN_JINJA_MAX_MIB 1024             /* of all the values that one rendering makes */

/* An object, which any context may render. */
typedef struct sn_template sn_template;

sn_template *sn_template_parse(sn_ctx *cx, const char *source);

typedef struct sn_template_input {
    /* The variables "messages" and "tools", whose strings are a user's words, but for the role of
     * each message. `tools` may be NULL. */
    const json_t *messages, *tools;

    bool add_generation_prompt;
    const json_t *variables; /* an object with any others */
    struct tm now;
} sn_template_input;

/* Bytes from `start` to `end` - 1. */
typedef struct sn_range {
    int64_t start, end;
} sn_range;

/* Its parts are in the scope in which it was rendered. Under an error it has only an empty text. */
typedef struct sn_rendering {
    const char *text;
    int64_t length;
    const bool *is_words; /* [length]: the byte came from the messages or the tools */

    /* [messages]: what was written while a loop was at each. It is empty if nothing was. */
    const sn_range *turns;

    const sn_range *generated; /* [generated_count]: what `generation` blocks wrote */
    int64_t generated_count;
} sn_rendering;

sn_rendering sn_template_render(sn_ctx *cx, const sn_template *template,
                                const sn_template_input *input);

#endif
