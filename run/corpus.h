/* Opening a file by its kind, in a model's ids, and taking parts of it. */
#ifndef SN_RUN_CORPUS_H
#define SN_RUN_CORPUS_H

#include <sennit/run.h>

#include "data/kinds.h"
#include "data/labelled.h"

/* A file's content: records, or else one long run of ids. */
typedef struct sn_corpus {
    const char *path;
    sn_data_kind kind;
    int64_t seq, vocab;
    sn_records *records;
    sn_tensor *ids;
} sn_corpus;

/* What a file holds. A sheet is records if its header says so, and else text, with a notice. */
sn_data_kind sn_kind_of_data(sn_ctx *cx, const char *path, const sn_lm_data_opts *opts);

/* A run that is `resuming` goes on with whatever it began on, which its fingerprint vouches for. */
sn_corpus sn_open_corpus(sn_ctx *cx, sn_module *model, const char *path, sn_data_kind kind,
                         const sn_lm_data_opts *opts, bool resuming);

/* Labelled records for a model, or for its outline. See sn_read_labelled() for `labels`. */
sn_labelled *sn_open_labelled(sn_ctx *cx, sn_module *model, const char *path,
                              const sn_lm_data_opts *opts, const char *const *labels);

/* How to read a file of prompts or texts, whose lines are those unless it is named as records. */
sn_reading sn_reading_of_lines(sn_ctx *cx, const char *path, sn_lm_data_opts opts);

/* The samples between two fractions of the file. Training needs whole windows; scoring does not. */
sn_data *sn_corpus_part(sn_ctx *cx, const sn_corpus *file, double from, double to,
                        bool to_train_on);

#endif
