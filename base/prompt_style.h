/* Whether a model was tuned on chats or on plain text, as a run notes it under SN_PROMPT_STYLE. */
#ifndef SN_BASE_PROMPT_STYLE_H
#define SN_BASE_PROMPT_STYLE_H

#include <sennit/context.h>

#define SN_PROMPT_STYLE "origin.prompt_style" /* in its config */
#define SN_STYLE_CHAT "chat"
#define SN_STYLE_PLAIN "plain"

/* Says so if all `count` prompts, of which `chats` are chats, are of the other style than `tuned`.
 * Any other text than those two stands for no style. */
void sn_announce_style(sn_ctx *cx, const char *tuned, int64_t chats, int64_t count);

#endif
