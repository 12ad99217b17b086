/* BPE: of all adjacent pairs, merge the one whose merge comes first in the list, and of equals the
 * leftmost, until no pair has a merge.
 *
 * A long run is merged a window at a time, in linear time and little memory. That is exact, because
 * a row of tokens is the result for its text if and only if each two neighbours are the result for
 * theirs: the first merge to cross a border between them would also be made with no others around.
 */
#include "base/heap.h"
#include "text/tokenizer.h"

#include <string.h>

#define WINDOW_BYTES 1024
#define REDONE_TOKENS 4 /* at the end of a window, which the next may well change */

/* A token of the text that is being merged. It lies at the place of its first leaf. */
typedef struct symbol {
    int32_t id;       /* SN_NO_TOKEN once it is part of the one before */
    int32_t previous; /* -1 for the first */
    int32_t next;     /* the number of leaves for the last */
} symbol;

/* A merge that may apply: its priority in the high half, and the place of its left symbol in the
 * low half. So one comparison orders candidates by priority, and then from the left. */
typedef uint64_t candidate;

typedef struct sn_merger {
    const sn_bpe *bpe;
    symbol *symbols; /* [leaves] */
    int32_t leaves;
    int64_t symbol_capacity;
    candidate *candidates; /* [candidate_count], a heap */
    int64_t candidate_count;
    int64_t candidate_capacity;
} merger;

static void destroy_merger(void *object)
{
    merger *work = object;
    sn_release(work->symbols);
    sn_release(work->candidates);
}

merger *sn_merger_new(sn_ctx *cx)
{
    return sn_alloc(cx, sizeof(merger), destroy_merger);
}

/* One window */

static bool precedes(const void *a, const void *b)
{
    return *(const candidate *)a < *(const candidate *)b;
}

static const sn_heap_type candidate_heap = {.size = sizeof(candidate), .precedes = precedes};

static candidate candidate_of(const sn_merge *merge, int32_t left)
{
    return (uint64_t)merge->priority << 32 | (uint32_t)left;
}

/* The merge of a symbol with the next one, or NULL. */
static inline const sn_merge *merge_at(const merger *work, int32_t left)
{
    const symbol *first = &work->symbols[left];
    if (first->id == SN_NO_TOKEN || first->next == work->leaves)
        return NULL;
    const sn_merge *merge = sn_find_merge(work->bpe, first->id, work->symbols[first->next].id);
    return merge->pair ? merge : NULL;
}

static void offer_pair(merger *work, int32_t left)
{
    const sn_merge *merge = merge_at(work, left);
    if (!merge)
        return;
    candidate offered = candidate_of(merge, left);
    sn_heap_push(candidate_heap, work->candidates, &work->candidate_count, &offered);
}

/* Joins a symbol with the next one, and offers the two pairs that this makes. */
static void apply_merge(merger *work, int32_t left, int32_t merged_id)
{
    symbol *first = &work->symbols[left];
    symbol *second = &work->symbols[first->next];
    first->id = merged_id;
    first->next = second->next;
    second->id = SN_NO_TOKEN;
    if (first->next < work->leaves)
        work->symbols[first->next].previous = left;

    if (first->previous >= 0)
        offer_pair(work, first->previous);
    offer_pair(work, left);
}

/* Makes a symbol of each leaf. A merge takes one candidate and offers at most two, so the heap
 * never has twice as many as there are leaves. */
static bool start_symbols(sn_encoder *enc, const char *text, int64_t count)
{
    sn_ctx *cx = enc->cx;
    merger *work = enc->merger;
    if (!SN_CHECK(cx, count <= INT32_MAX / 2, SN_ERR_RANGE,
                  "a word has over 1 GiB to merge at once") ||
        !sn_reserve(cx, &work->symbols, &work->symbol_capacity, count, sizeof(symbol)) ||
        !sn_reserve(cx, &work->candidates, &work->candidate_capacity, 2 * count, sizeof(candidate)))
        return false;
    work->bpe = &enc->tokenizer->bpe;
    int32_t place = 0;
    for (int64_t at = 0; at < count; place++) {
        sn_leaf leaf = sn_leaf_at(enc->tokenizer, text + at, count - at);
        work->symbols[place] = (symbol){.id = leaf.id, .previous = place - 1, .next = place + 1};
        at += leaf.length;
    }
    work->leaves = place;
    return true;
}

/* Leaves the result in the merger's symbols. */
static bool merge_window(sn_encoder *enc, const char *text, int64_t count)
{
    merger *work = enc->merger;
    if (!start_symbols(enc, text, count))
        return false;
    for (int32_t i = 0; i < work->leaves; i++)
        offer_pair(work, i);

    while (work->candidate_count > 0) {
        candidate best;
        sn_heap_pop(candidate_heap, work->candidates, &work->candidate_count, &best);
        int32_t left = (int32_t)(best & INT32_MAX);
        const sn_merge *merge = merge_at(work, left);
        bool still_applies = merge && candidate_of(merge, left) == best;
        if (still_applies)
            apply_merge(work, left, merge->id);
    }
    return true;
}

static void emit_window(sn_encoder *enc, const char *text, int64_t count)
{
    const merger *work = enc->merger;
    if (!merge_window(enc, text, count))
        return;
    for (int32_t i = 0; i < work->leaves; i = work->symbols[i].next)
        sn_emit_id(enc, work->symbols[i].id);
}

/* From window to window */

static int64_t length_of(const sn_encoder *enc, int64_t output_index)
{
    return enc->tokenizer->tokens[enc->ids.at[output_index]].spelling.length;
}

/* Are the tokens on either side of a seam the result for their own text? `seam` points between
 * them, and `right` is the place of the second in the output. */
static bool seam_holds(sn_encoder *enc, const char *seam, int64_t right)
{
    int64_t left_length = length_of(enc, right - 1);
    if (!merge_window(enc, seam - left_length, left_length + length_of(enc, right)))
        return true;
    const merger *work = enc->merger;
    const symbol *first = &work->symbols[0];
    return first->id == enc->ids.at[right - 1] && first->next < work->leaves &&
           work->symbols[first->next].id == enc->ids.at[right];
}

/* The output ends with the tokens of a run up to `start`, from its place `first` on. This extends
 * them to `end`, and takes back more and more of them until the seam holds. */
static void extend_to(sn_encoder *enc, int64_t first, const char *start, const char *end)
{
    int64_t kept = enc->ids.count;
    for (int64_t redone = REDONE_TOKENS;; redone *= 2) {
        for (int64_t i = 0; i < redone && kept > first; i++) {
            kept--;
            start -= length_of(enc, kept);
        }
        enc->ids.count = kept;
        emit_window(enc, start, end - start);
        if (kept == first || !sn_ok(enc->cx) || seam_holds(enc, start, kept))
            return;
    }
}

void sn_merge_run(sn_encoder *enc, const char *run, int64_t count)
{
    int64_t first = enc->ids.count;
    int64_t start = 0;
    while (start < count && sn_ok(enc->cx)) {
        int64_t end = sn_imin(start + WINDOW_BYTES, count);
        while (end < count && enc->tokenizer->bpe.on_characters && sn_continues_character(run[end]))
            end++;
        extend_to(enc, first, run + start, run + end);
        start = end;
    }
}
