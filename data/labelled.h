/* Texts with labels, in a model's ids, for a classifier.
 *
 * A batch of them has "inputs", "mask" and "segments", i32 [B, T] and padded on the right; and
 * "targets" and "record", i32 [B]: each one's class, and its number in the file, from 1. */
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

/* The class that a name stands for, or -1. Among labels that are no numbers, a number is a place.
 */
int sn_class_named(const char *const *labels, const char *name);

/* If every label of the file is one of these, its classes become theirs. */
bool sn_adopt_labels(sn_labelled *file, const char *const *labels);

/* About `share` of each class is held out, by the context's seed: at least one record, and never
 * all. This is that part, or the rest. */
sn_data *sn_labelled_data(sn_ctx *cx, sn_labelled *file, double share, bool held_out);

/* "inputs", "mask" and "segments" of a batch. texts: [count] */
void sn_pad_texts(sn_ctx *cx, const sn_framed *texts, int64_t count, sn_dict *batch);

#endif
