/* Chats: from messages, through a model's template, to text and ids. */
#ifndef SN_TEXT_CHAT_H
#define SN_TEXT_CHAT_H

#include <sennit/tokenizer.h>

#include "text/jinja/jinja.h"

#define SN_DATE_FUNCTION "strftime_now" /* by which a template prints the date */

/* An object. */
typedef struct sn_chat_template sn_chat_template;

/* Parses the Jinja text of a template, once. `variables` is an object of those, such as
 * "bos_token", that it gets beside a chat; it is kept. A template that cannot be parsed still gives
 * an object, since the model is of use without it. The error comes when a chat needs it. */
sn_chat_template *sn_chat_template_new(sn_ctx *cx, const char *source, json_t *variables);

bool sn_check_chat_template(sn_ctx *cx, const sn_chat_template *template); /* which may be NULL */

const char *sn_template_source(const sn_chat_template *template);

/* One of the strings that it gets beside a chat; NULL if there is none, or no template. */
const char *sn_template_variable(const sn_chat_template *template, const char *name);

/* Is this somewhere in its Jinja text? The template may be NULL. */
bool sn_template_mentions(const sn_chat_template *template, const char *text);

typedef struct sn_chat {
    const sn_chat_template *template;
    const json_t *messages; /* a list of objects, each with a "role" */
    const json_t *tools;    /* a list, or NULL */
    const char *date;       /* as 2025-01-31, or NULL for now */
    const bool *is_given;   /* [messages], or NULL: the answers that are context, and not scored */
} sn_chat;

bool sn_check_role(sn_ctx *cx, sn_status status, const char *role);
bool sn_has_role(const json_t *message, const char *role);

/* Returns the message, which belongs to the list. */
json_t *sn_add_message(sn_ctx *cx, json_t *messages, const char *role, const char *content);

/* With `asks`, it ends with the generation prompt, which asks for the assistant's next turn. */
sn_rendering sn_render_chat(sn_ctx *cx, sn_chat chat, bool asks);

/* The ids of that prompt, as i32 [N]. Here and below, the words of a message never become a special
 * token, and a tokenizer's start token is there exactly once. */
sn_tensor *sn_encode_chat_prompt(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_chat chat);

/* Gives the ids of a chat to `take`, in parts, up to the end of its last answer. An answer runs
 * from the end of the generation prompt through the token that ends the turn. It is encoded apart
 * from what leads up to it, as it will be when it is generated. */
typedef void sn_chat_part_function(sn_ctx *cx, void *state, sn_tensor *ids, bool is_answer);
void sn_encode_chat(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_chat chat,
                    sn_chat_part_function *take, void *state);

/* The added token that ends an answer. It is SN_NO_TOKEN if plain text does, or if either argument
 * is NULL or the template cannot write a chat. */
int32_t sn_turn_end_id(sn_ctx *cx, const sn_tokenizer *tokenizer, const sn_chat_template *template);

#endif
