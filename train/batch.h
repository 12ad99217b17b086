/* Cutting the samples of a step into passes through the model. Where samples differ in size, each
 * pass takes ones that are alike, so that little of it is padding. A step keeps its samples. */
#ifndef SN_TRAIN_BATCH_H
#define SN_TRAIN_BATCH_H

#include <sennit/data.h>

typedef struct sn_samples {
    sn_data *data;
    int64_t *indices, count;
    int64_t first; /* their place in the whole step */
} sn_samples;

void sn_sort_samples(sn_ctx *cx, sn_samples all); /* the largest first; equals keep their order */

/* One of `parts` consecutive shares, whose total sizes are about equal. It may be empty. */
sn_samples sn_share_of(sn_samples all, int64_t part, int64_t parts);

/* Takes the next pass off the front of sorted samples. */
sn_samples sn_next_pass(sn_samples *rest);

#endif
