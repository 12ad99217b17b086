/* Telling the user that a model is asked otherwise than it was tuned. */
#include "base/prompt_style.h"

#include "base/common.h"

#include <string.h>

void sn_announce_style(sn_ctx *cx, const char *tuned, int64_t chats, int64_t count)
{
    if (chats == 0 && strcmp(tuned, SN_STYLE_CHAT) == 0)
        sn_notice(cx,
                  "note: the model was tuned on chats, and is now given plain text; add --chat");
    if (chats == count && strcmp(tuned, SN_STYLE_PLAIN) == 0)
        sn_notice(cx, "note: the model was tuned on plain text, and is now given a chat; ask it "
                      "without --chat, or train it with --chat");
}
