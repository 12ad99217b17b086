/* ChatML, the one chat template that Sennit writes. */
#ifndef SN_NN_MODELS_CHAT_H
#define SN_NN_MODELS_CHAT_H

#include <sennit/records.h>

#define SN_TURN_START "<|im_start|>"
#define SN_TURN_END "<|im_end|>"
#define SN_TURN SN_TURN_START "%s\n%s" SN_TURN_END "\n" /* of a role and its words */

/* The turn that opens a chat which has no system message, in the current scope; it may be "". It is
 * an error if the model's template is not ChatML. */
const char *sn_default_turn(sn_ctx *cx, sn_module *model);

bool sn_check_role(sn_ctx *cx, sn_status status, const char *role);

#endif
