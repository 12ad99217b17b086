/* What `sennit classify` and `sennit embed` share: a model, and a file of texts to run it on. */
#ifndef SENNIT_CLI_TEXTS_H
#define SENNIT_CLI_TEXTS_H

#include "cli/cli.h"

typedef struct text_options {
    int64_t seq;
    sn_lm_data_opts data;
    const char *base;
    sn_weights weights;
} text_options;

/* clang-format off */
#define TEXT_FLAGS \
    GROUP("texts: each line, or each record of a .jsonl, .json, .csv or .tsv FILE"), \
    FLAG("seq", texts.seq, POSITIVE, "N", "the tokens to which a text is cut; default: the model's, and 512 at most"), \
    FLAG("format", texts.data.format, CHOICE, "text|jsonl|json|csv|tsv", "what a file or a pipe holds; default: by its extension"), \
    FLAG("text-field", texts.data.text_field, TEXT, "NAME", "in place of \"text\""), \
    PAIR_FIELD_FLAG(texts.data), \
    GROUP("model"), \
    BASE_FLAG(texts.base), \
    WEIGHTS_FLAG(texts.weights, "the format of its matrices in memory; default: as they are stored")
/* clang-format on */

typedef struct text_job {
    const args *call;
    sn_module *model;
    int64_t seq;
    int64_t count, cut; /* of the texts so far */
} text_job;

text_job open_text_job(sn_ctx *cx, args *call, const text_options *options);

/* The rows that sn_classify_sized() or sn_embed_sized() gives, as finite floats [count, width]. */
typedef sn_tensor *text_function(sn_ctx *cx, sn_module *model, sn_texts texts,
                                 const sn_texts_opts *opts, size_t size);
const float *run_on_texts(sn_ctx *cx, text_job *job, text_function *function, sn_texts texts);

void announce_trained_field(sn_ctx *cx, sn_module *model, const char *given);
void announce_cut_texts(sn_ctx *cx, const text_job *job);

#endif
