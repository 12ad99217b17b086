/* The text of one row of a generation, as it comes, and up to any stop string. */
#ifndef SN_MODELS_TRANSCRIPT_H
#define SN_MODELS_TRANSCRIPT_H

#include <sennit/generate.h>
#include <sennit/tokenizer.h>

/* An object. It borrows the options, and tells their `on_text`. */
typedef struct sn_transcript sn_transcript;

sn_transcript *sn_transcript_new(sn_ctx *cx, sn_tokenizer *tokenizer, const sn_generate_opts *opts,
                                 int64_t row, int32_t last_prompt_id);

/* Is false if the row is to end: at a stop string, or because the listener says so. */
bool sn_transcript_add(sn_ctx *cx, sn_transcript *transcript, int32_t id);

/* Tells what was held back in case it began a stop string. */
void sn_transcript_end(sn_ctx *cx, sn_transcript *transcript);

#endif
