/* What a language model knows about text: its tokenizer, its chat template and its end tokens. Its
 * config carries the files that they came from, so that a checkpoint is all that a model needs. */
#ifndef SN_MODELS_CODEC_H
#define SN_MODELS_CODEC_H

#include <sennit/dict.h>
#include <sennit/generate.h>
#include <sennit/tokenizer.h>

#include "text/chat.h"

/* What a config may hold beside a model's shape. SN_END_IDS is one of these too. */
#define SN_EXTRAS "extra."
#define SN_FILES SN_EXTRAS "file."         /* before a file's name; its bytes, as u8 [N] */
#define SN_KNOWN_IDS SN_EXTRAS "known_ids" /* the ids from this one on have no text */
#define SN_CHAT_DATE SN_EXTRAS "chat_date" /* that its template prints, if a run fixed one */

/* Those files, parsed. Either is NULL if the config has none. */
typedef struct sn_codec {
    sn_tokenizer *tokenizer;
    sn_chat_template *chat;
} sn_codec;

/* Each parses its file, in the current scope. */
sn_tokenizer *sn_tokenizer_of_config(sn_ctx *cx, const sn_dict *config);
sn_chat_template *sn_chat_of_config(sn_ctx *cx, const sn_dict *config,
                                    const sn_tokenizer *tokenizer); /* which may be NULL */

/* The bytes of a file that a config carries, contiguous, or NULL if it has no such file. */
sn_tensor *sn_carried_file(sn_ctx *cx, const sn_dict *config, const char *name);

sn_tensor *sn_end_ids(sn_ctx *cx, const sn_dict *config); /* or NULL */

/* The "eos_token_id" of a config.json or a generation_config.json, as i32 [N]; or NULL. */
sn_tensor *sn_end_ids_in(sn_ctx *cx, const json_t *file);

/* Adds the token that ends an answer in the model's chats, if there is one, to its end tokens. */
void sn_stop_at_turn_end(sn_ctx *cx, sn_dict *config, sn_codec codec);

#endif
