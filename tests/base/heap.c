/* The binary heap, against qsort(). */
#include "tests/support/test.h"

#include "base/hash.h"
#include "base/heap.h"

#define MAX_ITEMS 1000

/* As large as an item may be, so that a copy of less than all of it would show. */
typedef struct item {
    int64_t key;
    int64_t serial; /* breaks ties, so that only one order is right */
    uint64_t payload[2];
} item;
_Static_assert(sizeof(item) == SN_HEAP_ITEM_BYTES, "an item has the largest size");

static bool precedes(const void *a, const void *b)
{
    const item *first = a;
    const item *second = b;
    if (first->key != second->key)
        return first->key < second->key;
    return first->serial < second->serial;
}

static int compare_items(const void *a, const void *b)
{
    if (precedes(a, b))
        return -1;
    return precedes(b, a) ? 1 : 0;
}

static const sn_heap_type item_heap = {.size = sizeof(item), .precedes = precedes};

static const struct {
    const char *name;
    int64_t count;
    uint64_t distinct_keys;
} cases[] = {
    {"one item", 1, 100},        {"two items", 2, 100},
    {"a full tree", 15, 100},    {"a last child without a sibling", 16, 100},
    {"many ties", MAX_ITEMS, 3}, {"few ties", MAX_ITEMS, 1000000},
};

static item random_item(int64_t serial, uint64_t distinct_keys)
{
    uint64_t random = sn_hash(1, (uint64_t)serial);
    return (item){
        .key = (int64_t)(random % distinct_keys), .serial = serial, .payload = {random, ~random}};
}

/* Pops all `count` items, and compares them with the same items sorted. */
static void expect_sorted_pops(const char *name, item *heap, int64_t count, item *same_items)
{
    qsort(same_items, (size_t)count, sizeof *same_items, compare_items);
    int64_t left = count;
    for (int64_t i = 0; i < count; i++) {
        item first;
        sn_heap_pop(item_heap, heap, &left, &first);
        if (memcmp(&first, &same_items[i], sizeof first) != 0)
            FAIL("%s: pop %" PRId64 " gave item %" PRId64, name, i, first.serial);
    }
    expect(left == 0);
}

TEST(pushed_items_come_out_sorted)
{
    for (int row = 0; row < SN_LENGTH(cases); row++) {
        item items[MAX_ITEMS];
        item heap[MAX_ITEMS];
        int64_t count = 0;
        for (int64_t i = 0; i < cases[row].count; i++) {
            items[i] = random_item(i, cases[row].distinct_keys);
            sn_heap_push(item_heap, heap, &count, &items[i]);
        }
        expect(count == cases[row].count);
        expect_sorted_pops(cases[row].name, heap, count, items);
    }
}

TEST(an_array_made_into_a_heap_comes_out_sorted)
{
    for (int row = 0; row < SN_LENGTH(cases); row++) {
        item items[MAX_ITEMS];
        item heap[MAX_ITEMS];
        for (int64_t i = 0; i < cases[row].count; i++) {
            items[i] = random_item(i, cases[row].distinct_keys);
            heap[i] = items[i];
        }
        sn_heap_make(item_heap, heap, cases[row].count);
        expect_sorted_pops(cases[row].name, heap, cases[row].count, items);
    }
}

TEST(replacing_the_first_item_keeps_the_last_ones_of_a_stream)
{
    const int64_t kept = 10;
    item items[MAX_ITEMS];
    for (int64_t i = 0; i < MAX_ITEMS; i++)
        items[i] = random_item(i, 1000000);
    item heap[MAX_ITEMS];
    memcpy(heap, items, sizeof heap);
    sn_heap_make(item_heap, heap, kept);
    for (int64_t i = kept; i < MAX_ITEMS; i++) {
        if (precedes(&heap[0], &items[i]))
            sn_heap_sift_down(item_heap, heap, kept, 0, &items[i]);
    }
    qsort(items, MAX_ITEMS, sizeof *items, compare_items);
    expect_sorted_pops("the last ten", heap, kept, items + MAX_ITEMS - kept);
}
