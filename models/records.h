/* Whether a language model can take text, and what a run records so that this is known. */
#ifndef SN_MODELS_RECORDS_H
#define SN_MODELS_RECORDS_H

#include <sennit/lm.h>

#include "data/kinds.h"
#include "data/readers/readers.h"

/* Notes in a config the kind of file that its weights were last trained on. */
void sn_set_trained_on(sn_ctx *cx, sn_dict *config, sn_data_kind kind);

/* Adds that to the config of a checkpoint that has only the name of its run's data. */
void sn_infer_trained_on(sn_ctx *cx, sn_dict *config, const sn_dict *checkpoint);

bool sn_was_trained_on(sn_ctx *cx, const sn_dict *config, sn_data_kind kind);

/* Release 1.0 read records otherwise, and its runs go on so. A new run forgets that. */
bool sn_is_run_of_1_0(const sn_dict *config);
void sn_forget_run_of_1_0(sn_dict *config);

/* Notes whether the records that it trains on, which may be NULL, are all chats or all not. The
 * other says so if `chats` of `count` records or prompts are all of the other style. */
void sn_set_prompt_style(sn_ctx *cx, sn_dict *config, const sn_records *records);
void sn_announce_other_style(sn_ctx *cx, const sn_dict *config, int64_t chats, int64_t count);

/* The length of a window or a record if none is given. It is the model's, but a downloaded model's
 * may be far more than memory holds. */
#define SN_LONGEST_DEFAULT_SEQ 8192
int64_t sn_default_seq(sn_ctx *cx, const sn_dict *config);

/* Do its ids stand for text? If not, sn_lm_tokenizer() is an error. */
bool sn_lm_has_text(sn_ctx *cx, sn_module *model);

/* sn_lm_tokenizer() with no error and no notice for a model that lacks one. */
sn_tokenizer *sn_lm_tokenizer_or_bytes(sn_ctx *cx, sn_module *model);

/* Refuses a tokenizer of the model's own that has ids for which the model has no row, other than
 * added tokens. */
void sn_check_tokenizer_fits(sn_ctx *cx, sn_module *model, const sn_tokenizer *tokenizer);

sn_records_codec sn_records_codec_of(sn_ctx *cx, sn_module *model, const sn_tokenizer *tokenizer);

#endif
