/* Byte-pair encoding's training: merge the commonest pair of adjacent tokens, again and again. Each
 * pair knows the words that it is in, so a merge visits only those. */
#include "base/heap.h"
#include "text/learn/learn.h"

#define NONE (-1)
#define FIRST_SLOT_COUNT (1 << 17)

typedef struct pair {
    int32_t left, right;
    int64_t count;   /* of its occurrences in the text */
    int64_t offered; /* its count when it last went into the heap */
    int64_t places;  /* the head of its list of words, or NONE */
} pair;

/* A word that has a pair, or once had it. */
typedef struct place {
    int64_t word, next;
} place;

typedef struct offer {
    int64_t count;
    uint64_t key; /* sn_pair(), by which ties go to the earlier tokens */
    int64_t pair;
} offer;

typedef struct learner {
    sn_ctx *cx;
    const sn_word_counts *counts;
    int32_t *tokens;  /* of all words, each where its bytes are */
    int32_t *lengths; /* [words], in tokens */

    pair *pairs;
    int64_t pair_count, pair_capacity;
    int64_t *slots; /* [slot_count], a hash table: one more than a pair's index, or 0 */
    int64_t slot_count;
    place *places;
    int64_t place_count, place_capacity;

    int64_t *grown; /* pairs that have become commoner since the heap was brought up to date */
    int64_t grown_count, grown_capacity;
    offer *heap;
    int64_t heap_count, heap_capacity;
} learner;

static void destroy_learner(void *object)
{
    learner *state = object;
    sn_release(state->pairs);
    sn_release(state->slots);
    sn_release(state->places);
    sn_release(state->grown);
    sn_release(state->heap);
}

/* The table of pairs */

static int64_t *slot_of(const learner *state, int32_t left, int32_t right)
{
    uint64_t mask = (uint64_t)state->slot_count - 1;
    for (uint64_t at = sn_hash(sn_pair(left, right), 0);; at++) {
        int64_t *slot = &state->slots[at & mask];
        if (*slot == 0)
            return slot;
        const pair *found = &state->pairs[*slot - 1];
        if (found->left == left && found->right == right)
            return slot;
    }
}

static void resize_table(learner *state, int64_t slot_count)
{
    sn_scope scope = sn_scope_open(state->cx);
    int64_t *slots = sn_array(state->cx, slot_count, sizeof *slots);
    if (slots) {
        SN_HOLD(state->slots, slots);
        state->slot_count = slot_count;
    }
    sn_scope_close(state->cx, scope);
    for (int64_t i = 0; slots && i < state->pair_count; i++)
        *slot_of(state, state->pairs[i].left, state->pairs[i].right) = i + 1;
}

/* Makes room for one more of everything that add_occurrence() may add. */
static bool make_room(learner *state)
{
    sn_ctx *cx = state->cx;
    if (2 * state->pair_count > state->slot_count)
        resize_table(state, 2 * state->slot_count);
    sn_reserve(cx, &state->pairs, &state->pair_capacity, state->pair_count + 1, sizeof(pair));
    sn_reserve(cx, &state->places, &state->place_capacity, state->place_count + 1, sizeof(place));
    sn_reserve(cx, &state->grown, &state->grown_capacity, state->grown_count + 1, sizeof(int64_t));
    return sn_ok(cx);
}

static void add_occurrence(learner *state, int32_t left, int32_t right, int64_t word)
{
    if (!make_room(state))
        return;
    int64_t *slot = slot_of(state, left, right);
    if (*slot == 0) {
        state->pairs[state->pair_count] = (pair){.left = left, .right = right, .places = NONE};
        state->pair_count++;
        *slot = state->pair_count;
    }
    pair *found = &state->pairs[*slot - 1];
    found->count += state->counts->words[word].count;
    if (found->places != NONE && state->places[found->places].word == word)
        return;
    state->places[state->place_count] = (place){.word = word, .next = found->places};
    found->places = state->place_count;
    state->place_count++;
    state->grown[state->grown_count] = *slot - 1;
    state->grown_count++;
}

static void remove_occurrence(learner *state, int32_t left, int32_t right, int64_t word)
{
    int64_t slot = *slot_of(state, left, right);
    if (slot != 0)
        state->pairs[slot - 1].count -= state->counts->words[word].count;
}

/* The commonest pair. An offer whose pair has become rarer is renewed only when it comes up. */

static bool is_commoner(const void *first, const void *second)
{
    const offer *a = first;
    const offer *b = second;
    return a->count != b->count ? a->count > b->count : a->key < b->key;
}

static const sn_heap_type by_count = {.size = sizeof(offer), .precedes = is_commoner};

static void make_offer(learner *state, int64_t index)
{
    pair *own = &state->pairs[index];
    if (own->count == 0 || own->count == own->offered ||
        !sn_reserve(state->cx, &state->heap, &state->heap_capacity, state->heap_count + 1,
                    sizeof(offer)))
        return;
    own->offered = own->count;
    offer made = {.count = own->count, .key = sn_pair(own->left, own->right), .pair = index};
    sn_heap_push(by_count, state->heap, &state->heap_count, &made);
}

static int64_t commonest_pair(learner *state)
{
    for (int64_t i = 0; i < state->grown_count; i++)
        make_offer(state, state->grown[i]);
    state->grown_count = 0;
    while (state->heap_count > 0 && sn_ok(state->cx)) {
        offer best;
        sn_heap_pop(by_count, state->heap, &state->heap_count, &best);
        if (best.count == state->pairs[best.pair].count)
            return best.pair;
        make_offer(state, best.pair);
    }
    return NONE;
}

/* Merging */

static void merge_in_word(learner *state, int64_t word, pair merged, int32_t id)
{
    int32_t *tokens = state->tokens + state->counts->words[word].start;
    int32_t length = state->lengths[word];
    int32_t kept = 0;
    int32_t at = 0;
    while (at < length) {
        int32_t token = tokens[at];
        bool is_merged = at + 1 < length && token == merged.left && tokens[at + 1] == merged.right;
        at += is_merged ? 2 : 1;
        if (is_merged && kept > 0) {
            remove_occurrence(state, tokens[kept - 1], merged.left, word);
            add_occurrence(state, tokens[kept - 1], id, word);
        }
        if (is_merged && at < length) {
            remove_occurrence(state, merged.right, tokens[at], word);
            add_occurrence(state, id, tokens[at], word);
        }
        tokens[kept] = is_merged ? id : token;
        kept++;
    }
    state->lengths[word] = kept;
}

static void merge_everywhere(learner *state, int64_t index, int32_t id)
{
    pair merged = state->pairs[index];
    for (int64_t at = merged.places; at != NONE && sn_ok(state->cx); at = state->places[at].next)
        merge_in_word(state, state->places[at].word, merged, id);
    state->pairs[index] = (pair){.left = merged.left, .right = merged.right, .places = NONE};
}

static learner *new_learner(sn_ctx *cx, const sn_word_counts *counts)
{
    learner *state = sn_alloc(cx, sizeof *state, destroy_learner);
    if (!state)
        return NULL;
    state->cx = cx;
    state->counts = counts;
    state->tokens = sn_array(cx, counts->bytes.length, sizeof(int32_t));
    state->lengths = sn_array(cx, counts->count, sizeof(int32_t));
    resize_table(state, FIRST_SLOT_COUNT);
    for (int64_t word = 0; word < counts->count && sn_ok(cx); word++) {
        sn_word own = counts->words[word];
        int32_t *tokens = state->tokens + own.start;
        state->lengths[word] = own.length;
        for (int32_t i = 0; i < own.length; i++)
            tokens[i] = (unsigned char)counts->bytes.text[own.start + i];
        for (int32_t i = 1; i < own.length; i++)
            add_occurrence(state, tokens[i - 1], tokens[i], word);
    }
    return sn_ok(cx) ? state : NULL;
}

/* Writes a merge down, and returns the id of its token. Two merges may spell the same one.
 * `spellings` has those of the ids so far. */
static int32_t note_merge(sn_ctx *cx, sn_tokenizer_document doc, json_t *spellings, pair merged)
{
    sn_scope scope = sn_scope_open(cx);
    const char *left = json_string_value(json_array_get(spellings, (size_t)merged.left));
    const char *right = json_string_value(json_array_get(spellings, (size_t)merged.right));
    sn_json_append(cx, doc.merges, json_string(sn_format(cx, "%s %s", left, right)));
    const char *spelling = sn_format(cx, "%s%s", left, right);
    const json_t *id = json_object_get(doc.vocab, spelling);
    if (!id) {
        json_int_t next = (json_int_t)json_array_size(spellings);
        id = sn_json_set(cx, doc.vocab, spelling, json_integer(next));
        sn_json_append(cx, spellings, json_string(spelling));
    }
    sn_scope_close(cx, scope);
    return (int32_t)json_integer_value(id);
}

sn_tokenizer_document sn_learn_merges(sn_ctx *cx, const sn_word_counts *counts, int64_t size)
{
    sn_tokenizer_document doc = sn_byte_document(cx);
    json_t *spellings = sn_json_root(cx, json_array());
    for (void *at = json_object_iter(doc.vocab); at; at = json_object_iter_next(doc.vocab, at))
        sn_json_append(cx, spellings, json_string(json_object_iter_key(at)));

    learner *state = sn_ok(cx) ? new_learner(cx, counts) : NULL;
    while (state && sn_ok(cx) && (int64_t)json_array_size(spellings) < size - 1) {
        int64_t index = commonest_pair(state);
        if (index == NONE)
            break;
        merge_everywhere(state, index, note_merge(cx, doc, spellings, state->pairs[index]));
    }
    int64_t end_id = (int64_t)json_array_size(spellings);
    sn_json_set(cx, doc.vocab, SN_LEARNT_END_TOKEN, json_integer(end_id));
    sn_append_added_token(cx, doc.added_tokens, SN_LEARNT_END_TOKEN, end_id, true);
    return doc;
}
