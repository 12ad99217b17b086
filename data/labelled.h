/* Texts with labels, in a model's ids, for a classifier.
 *
 * A batch of them has "inputs", "mask" and "token_types", i32 [B, T] and padded on the right; and
 * "targets" and "record", i32 [B]: each one's class, and its number in the file, from 1. A batch of
 * one also has its "text" and its "text_pair", which may be empty. */
#ifndef SN_DATA_LABELLED_H
#define SN_DATA_LABELLED_H

#include "data/readers/readers.h"
#include "text/tokenizer.h"

#define SN_MAX_CLASSES 1024

typedef struct sn_labelled sn_labelled;

/* Lists of labels end with NULL. With `labels`, any other is an error with its line. Without, they
 * are those of the file, in order: by value if all are numbers, and else by their bytes. */
sn_labelled *sn_read_labelled(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer,
                              sn_reading opts, const char *const *labels);

const char *const *sn_labels_found(const sn_labelled *file);

bool sn_has_only_pairs(const sn_labelled *file);

/* If every label of the file is one of these, or it has as many and they count from 0, its classes
 * become theirs. */
bool sn_adopt_labels(sn_ctx *cx, sn_labelled *file, const char *const *labels);

/* About `share` of each class is held out, by the context's seed: at least one record, and never
 * all. This is that part, or the rest. */
sn_data *sn_labelled_data(sn_ctx *cx, sn_labelled *file, double share, bool held_out);

/* "inputs", "mask" and "token_types" of a batch. texts: [count] */
void sn_pad_texts(sn_ctx *cx, const sn_framed *texts, int64_t count, sn_dict *batch);

#endif
