#include "train/batch.h"

#include "base/common.h"

#include <stdlib.h>

/* A pass may be an eighth padding, or have as much of it as another pass would cost. */
#define PADDING_SHARE 8
#define FREE_PADDING 32

typedef struct sized {
    int64_t size, place, index;
} sized;

static int compare_sized(const void *a, const void *b)
{
    const sized *x = a, *y = b;
    return x->size != y->size ? (x->size < y->size ? 1 : -1)
                              : (x->place > y->place) - (x->place < y->place);
}

static int64_t size_at(sn_samples s, int64_t i)
{
    return sn_data_sample_length(s.data, s.indices[i]);
}

static sn_samples range_of(sn_samples s, int64_t begin, int64_t end)
{
    return (sn_samples){s.data, end > begin ? s.indices + begin : NULL, end - begin,
                        s.first + begin};
}

void sn_sort_samples(sn_ctx *cx, sn_samples all)
{
    sized *order = sn_array(cx, all.count, sizeof *order);
    if (!order)
        return;
    for (int64_t i = 0; i < all.count; i++)
        order[i] = (sized){size_at(all, i), i, all.indices[i]};
    qsort(order, (size_t)all.count, sizeof *order, compare_sized);
    for (int64_t i = 0; i < all.count; i++)
        all.indices[i] = order[i].index;
}

sn_samples sn_share_of(sn_samples all, int64_t part, int64_t parts)
{
    int64_t total = 0, begin = 0, end = 0;
    for (int64_t i = 0; i < all.count; i++)
        total += size_at(all, i);
    for (int64_t i = 0, before = 0; i < all.count; before += size_at(all, i++)) {
        /* A sample goes where its middle lies. */
        int64_t home = (int64_t)(((double)before + (double)size_at(all, i) / 2) * (double)parts /
                                 (double)total);
        begin += home < part;
        end += home <= part;
    }
    return range_of(all, begin, end);
}

sn_samples sn_next_pass(sn_samples *rest)
{
    int64_t longest = size_at(*rest, 0), count = 1;
    for (int64_t padding = 0; count < rest->count; count++) {
        padding += longest - size_at(*rest, count);
        if (padding > sn_imax(FREE_PADDING, longest * (count + 1) / PADDING_SHARE))
            break;
    }
    sn_samples pass = range_of(*rest, 0, count);
    *rest = range_of(*rest, count, rest->count);
    return pass;
}
