/* Chat templates. ChatML is the one that Sennit writes. */
#ifndef SN_TEXT_CHAT_H
#define SN_TEXT_CHAT_H

#include <sennit/context.h>

#define SN_TURN_START "<|im_start|>"
#define SN_TURN_END "<|im_end|>"
#define SN_TURN SN_TURN_START "%s\n%s" SN_TURN_END "\n" /* of a role and its words */

typedef struct sn_chat_template sn_chat_template;

/* Parses the Jinja text of a template, once. One that is not supported still gives an object, since
 * the model is of use without it; the error comes when a chat needs it. */
sn_chat_template *sn_chat_template_parse(sn_ctx *cx, const char *source);

/* The turn that opens a chat which has no system message, borrowed; it may be "". It is an error if
 * the template is NULL or not supported. */
const char *sn_default_turn(sn_ctx *cx, const sn_chat_template *chat);

/* See sn_chat_prompt(). */
const char *sn_chat_render_prompt(sn_ctx *cx, const sn_chat_template *chat,
                                  const char *const *messages);

bool sn_check_role(sn_ctx *cx, sn_status status, const char *role);

#endif
