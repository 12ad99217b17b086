/* Cutting the samples of a step into passes through the model. Where samples differ in size, each
 * pass takes ones that are alike, so that little of it is padding. A step keeps its samples. */
#ifndef SN_TRAIN_BATCH_H
#define SN_TRAIN_BATCH_H

#include <sennit/data.h>

typedef struct sn_samples {
    sn_data *data;
    int64_t *indices; /* [count] */
    int64_t count;
    int64_t first; /* their place in the whole step */
} sn_samples;

void sn_sort_samples(sn_ctx *cx, sn_samples all); /* the longest first; equals keep their order */

/* One of `shards` consecutive runs of samples, whose total lengths are about equal, for a data rank
 * or a micro-batch. It may be empty. */
sn_samples sn_shard_samples(sn_samples all, int64_t shard, int64_t shards);

/* Takes the next pass off the front of sorted samples. */
sn_samples sn_next_pass(sn_samples *rest, bool is_packed);

#endif
