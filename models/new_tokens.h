/* Giving a stored model more tokens, before it is built. */
#ifndef SN_MODELS_NEW_TOKENS_H
#define SN_MODELS_NEW_TOKENS_H

#include "models/blueprint.h"

/* Makes its vocabulary this large, if it is smaller. A new row of the embedding and of the head is
 * the mean of the old ones, so that the new token starts out no likelier than an average one. */
void sn_grow_vocab(sn_ctx *cx, sn_blueprint *blueprint, int64_t vocab);

/* The ids of the tokens in a list with commas between, as i32 [N] with no two alike. Those that the
 * tokenizer lacks are added to it and to the model. The word "chat" stands for the added tokens
 * that the chat template writes. */
sn_tensor *sn_provide_tokens(sn_ctx *cx, sn_blueprint *blueprint, const char *list);

#endif
