/* The list of the checkpoints that the model checkpoint callback keeps, with their scores. It is
 * bookkeeping alone, and touches no file. */
#ifndef SN_CALLBACKS_TOP_K_H
#define SN_CALLBACKS_TOP_K_H

#include <sennit/dict.h>

typedef struct sn_kept_file {
    char *name;
    double score;
    int64_t step;
    bool evicted; /* to be removed once this step's files are durable */
} sn_kept_file;

typedef struct sn_top_k {
    int64_t k;
    bool maximize;
    sn_kept_file *files; /* [count], oldest first */
    int64_t count;
    int64_t capacity;
} sn_top_k;

/* Is the score strictly better than the other? NaN is the worst. */
bool sn_top_k_beats(const sn_top_k *top, double score, double other);

/* Would a file of that score be among the best k? */
bool sn_top_k_admits(const sn_top_k *top, double score);

/* Adds a file under a copy of `name`. */
void sn_top_k_add(sn_ctx *cx, sn_top_k *top, const char *name, sn_kept_file file);

/* Marks the worst files as evicted until k are left. Of equals, the oldest goes first. */
void sn_top_k_evict(sn_top_k *top);

void sn_top_k_forget(sn_top_k *top, int64_t index);
void sn_top_k_clear(sn_top_k *top);

/* The files, as a part of a callback's saved state. */
void sn_top_k_save(sn_ctx *cx, const sn_top_k *top, sn_dict *saved);
void sn_top_k_load(sn_ctx *cx, sn_top_k *top, const sn_dict *saved);

#endif
