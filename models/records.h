/* Whether a language model can take text, and what a run records so that this is known. */
#ifndef SN_MODELS_RECORDS_H
#define SN_MODELS_RECORDS_H

#include <sennit/lm.h>

#include "data/jsonl.h"
#include "data/kinds.h"

/* Notes in a config the kind of file that its weights were last trained on. */
void sn_set_trained_on(sn_ctx *cx, sn_dict *config, sn_data_kind kind);

/* Adds that to the config of a checkpoint that has only the name of its run's data. */
void sn_infer_trained_on(sn_ctx *cx, sn_dict *config, const sn_dict *checkpoint);

/* The length of a window or a record if none is given. It is the model's, but a downloaded model's
 * may be far more than memory holds. */
#define SN_LONGEST_DEFAULT_SEQ 8192
int64_t sn_default_seq(sn_ctx *cx, const sn_dict *config);

/* Do its ids stand for text? If not, sn_lm_tokenizer() is an error. */
bool sn_lm_has_text(sn_ctx *cx, sn_module *model);

/* sn_lm_tokenizer() with no error and no notice for a model that lacks one. */
sn_tokenizer *sn_lm_tokenizer_or_bytes(sn_ctx *cx, sn_module *model);

/* Refuses a tokenizer of the model's own that has ids for which the model has no row. */
void sn_check_tokenizer_fits(sn_ctx *cx, sn_module *model, const sn_tokenizer *tokenizer);

/* sn_records_open() with this tokenizer. opts.seq must be set. */
sn_records *sn_records_read(sn_ctx *cx, sn_module *model, const sn_tokenizer *tokenizer,
                            const char *path, sn_records_opts opts);

#endif
