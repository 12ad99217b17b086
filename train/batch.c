/* Sorting the samples of a step by length, and cutting them into shards and passes. */
#include "train/batch.h"

#include "base/common.h"

#include <stdlib.h>

/* A pass may be an eighth padding, or have as much of it as another pass would cost. Where only
 * attention sees the padding, it may be half. */
#define PADDING_DIVISOR 8
#define PACKED_PADDING_DIVISOR 2
#define FREE_PADDING 32

typedef struct sort_entry {
    int64_t length;
    int64_t place; /* before the sort */
    int64_t index; /* in the data */
} sort_entry;

static int longest_first(const void *left, const void *right)
{
    const sort_entry *a = left;
    const sort_entry *b = right;
    if (a->length != b->length)
        return a->length > b->length ? -1 : 1;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    return 0;
}

static int64_t length_at(sn_samples samples, int64_t i)
{
    return sn_data_sample_length(samples.data, samples.indices[i]);
}

static sn_samples range_of(sn_samples samples, int64_t begin, int64_t end)
{
    return (sn_samples){
        .data = samples.data,
        .indices = end > begin ? samples.indices + begin : NULL,
        .count = end - begin,
        .first = samples.first + begin,
    };
}

void sn_sort_samples(sn_ctx *cx, sn_samples all)
{
    sort_entry *order = sn_array(cx, all.count, sizeof *order);
    if (!order)
        return;
    for (int64_t i = 0; i < all.count; i++)
        order[i] = (sort_entry){.length = length_at(all, i), .place = i, .index = all.indices[i]};
    qsort(order, (size_t)all.count, sizeof *order, longest_first);
    for (int64_t i = 0; i < all.count; i++)
        all.indices[i] = order[i].index;
}

/* With the samples laid end to end, each goes to the shard in which its middle lies. */
sn_samples sn_shard_samples(sn_samples all, int64_t shard, int64_t shards)
{
    int64_t total = 0;
    for (int64_t i = 0; i < all.count; i++)
        total += length_at(all, i);

    int64_t begin = 0;
    int64_t end = 0;
    int64_t offset = 0;
    for (int64_t i = 0; i < all.count; i++) {
        int64_t length = length_at(all, i);
        double middle = (double)offset + (double)length / 2;
        int64_t its_shard = (int64_t)(middle * (double)shards / (double)total);
        if (its_shard < shard)
            begin++;
        if (its_shard <= shard)
            end++;
        offset += length;
    }
    return range_of(all, begin, end);
}

sn_samples sn_next_pass(sn_samples *rest, bool is_packed)
{
    int64_t divisor = is_packed ? PACKED_PADDING_DIVISOR : PADDING_DIVISOR;
    int64_t longest = length_at(*rest, 0);
    int64_t padding = 0;
    int64_t count = 1;
    while (count < rest->count) {
        padding += longest - length_at(*rest, count);
        int64_t padded_size = longest * (count + 1);
        if (padding > sn_imax(FREE_PADDING, padded_size / divisor))
            break;
        count++;
    }
    sn_samples pass = range_of(*rest, 0, count);
    *rest = range_of(*rest, count, rest->count);
    return pass;
}
