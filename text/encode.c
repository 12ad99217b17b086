/* Text to ids. The text is cut at added tokens, then at bytes that are no UTF-8, then into the
 * pattern's pieces; within a piece, the adjacent pair of lowest rank is merged until none is left.
 */
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>

#define BLOCK (1 << 20) /* of a file, roughly */
#define MEMO_SLOTS (1 << 14)

typedef struct symbol {
    int32_t id; /* -1 once it is part of the one before */
    int32_t previous, next;
} symbol;

/* A short piece that was seen before. */
typedef struct memo {
    char piece[15];
    uint8_t length;
    int32_t ids[4]; /* -1 past the last */
} memo;

typedef struct encoder {
    sn_ctx *cx;
    const sn_tokenizer *t;
    const char *origin; /* of the whole text, for the offset in an error */
    bool plain;
    pcre2_match_data *match;
    memo *memos; /* only for a text that is long enough to gain from them */

    int32_t *ids;
    symbol *symbols;
    uint64_t *heap; /* rank << 32 | position, with the least on top */
    int64_t count, heap_count, id_room, symbol_room, heap_room;
} encoder;

static void destroy_encoder(void *object)
{
    encoder *e = object;
    pcre2_match_data_free(e->match);
    sn_release(e->ids);
    sn_release(e->symbols);
    sn_release(e->heap);
}

static encoder *new_encoder(sn_ctx *cx, const sn_tokenizer *t, const char *text, int64_t count)
{
    encoder *e = sn_alloc(cx, sizeof *e, destroy_encoder);
    if (!e)
        return NULL;
    *e = (encoder){.cx = cx, .t = t, .origin = text, .match = pcre2_match_data_create(1, NULL)};
    e->memos = count > 2 * (int64_t)MEMO_SLOTS ? sn_array(cx, MEMO_SLOTS, sizeof(memo)) : NULL;
    return SN_CHECK(cx, e->match, SN_ERR_MEMORY, "out of memory in PCRE2") ? e : NULL;
}

static bool make_room(encoder *e, int64_t ids)
{
    return e->count + ids <= e->id_room ||
           sn_reserve(e->cx, &e->ids, &e->id_room, e->count + ids, sizeof *e->ids);
}

static void offer_pair(encoder *e, int32_t left, int32_t length)
{
    if (left < 0 || e->symbols[left].next == length)
        return;
    const sn_merge *merge =
        sn_find_merge(e->t, e->symbols[left].id, e->symbols[e->symbols[left].next].id);
    if (!merge->pair)
        return;
    uint64_t key = (uint64_t)merge->rank << 32 | (uint32_t)left;
    int64_t i = e->heap_count++;
    for (; i > 0 && e->heap[(i - 1) / 2] > key; i = (i - 1) / 2)
        e->heap[i] = e->heap[(i - 1) / 2];
    e->heap[i] = key;
}

static uint64_t take_pair(encoder *e)
{
    uint64_t top = e->heap[0], last = e->heap[--e->heap_count];
    int64_t i = 0;
    for (int64_t child; (child = 2 * i + 1) < e->heap_count; i = child) {
        child += child + 1 < e->heap_count && e->heap[child + 1] < e->heap[child];
        if (e->heap[child] >= last)
            break;
        e->heap[i] = e->heap[child];
    }
    e->heap[i] = last;
    return top;
}

static void merge_piece(encoder *e, const char *piece, int32_t length)
{
    if (!sn_reserve(e->cx, &e->symbols, &e->symbol_room, length, sizeof(symbol)) ||
        !sn_reserve(e->cx, &e->heap, &e->heap_room, 2 * (int64_t)length, sizeof *e->heap))
        return;
    symbol *s = e->symbols;
    for (int32_t i = 0; i < length; i++) {
        s[i] = (symbol){e->t->byte_ids[(unsigned char)piece[i]], i - 1, i + 1};
        if (s[i].id < 0) {
            sn_fail(e->cx, SN_ERR_RANGE,
                    "the tokenizer has no token for the byte 0x%02x, at offset %td",
                    (unsigned char)piece[i], piece + i - e->origin);
            return;
        }
    }
    for (int32_t i = 0; i < length; i++)
        offer_pair(e, i, length);
    while (e->heap_count > 0) {
        uint64_t key = take_pair(e);
        int32_t left = (int32_t)(key & INT32_MAX), right = s[left].next;
        const sn_merge *merge =
            s[left].id >= 0 && right < length ? sn_find_merge(e->t, s[left].id, s[right].id) : NULL;
        if (!merge || !merge->pair || (uint64_t)merge->rank != key >> 32)
            continue; /* one of the two has been merged since */
        s[left].id = merge->id;
        s[left].next = s[right].next;
        s[right].id = -1;
        if (s[left].next < length)
            s[s[left].next].previous = left;
        offer_pair(e, s[left].previous, length);
        offer_pair(e, left, length);
    }
    for (int32_t i = 0; i < length; i = s[i].next)
        e->ids[e->count++] = s[i].id;
}

static void encode_piece(encoder *e, const char *piece, int64_t length)
{
    if (length > INT32_MAX / 2)
        sn_fail(e->cx, SN_ERR_RANGE, "the word at offset %td is over 1 GiB long",
                piece - e->origin);
    if (length > INT32_MAX / 2 || !make_room(e, length))
        return;
    memo *m = NULL;
    if (e->memos && length <= (int64_t)sizeof m->piece) {
        uint64_t hash = 0;
        for (int64_t i = 0; i < length; i++)
            hash = hash * 257 + (unsigned char)piece[i];
        m = &e->memos[sn_hash(hash, 0) % MEMO_SLOTS];
    }
    if (m && m->length == length && memcmp(m->piece, piece, (size_t)length) == 0) {
        for (int i = 0; i < SN_LENGTH(m->ids) && m->ids[i] >= 0; i++)
            e->ids[e->count++] = m->ids[i];
        return;
    }
    int64_t first = e->count;
    merge_piece(e, piece, (int32_t)length);
    if (m && e->count - first <= SN_LENGTH(m->ids)) {
        memcpy(m->piece, piece, m->length = (uint8_t)length);
        for (int i = 0; i < SN_LENGTH(m->ids); i++)
            m->ids[i] = first + i < e->count ? e->ids[first + i] : -1;
    }
}

/* The text is known to be UTF-8. Otherwise PCRE2 would check all the rest of it for every piece. */
static void encode_valid(encoder *e, const char *text, int64_t count)
{
    const size_t *found = pcre2_get_ovector_pointer(e->match);
    for (size_t at = 0; at < (size_t)count && sn_ok(e->cx); at = found[1]) {
        int result = pcre2_match(e->t->pattern, (PCRE2_SPTR)text, (size_t)count, at,
                                 PCRE2_NO_UTF_CHECK, e->match, NULL);
        if (result < 0)
            sn_fail(e->cx, SN_ERR_RANGE, "PCRE2 gave error %d for the text at offset %td", result,
                    text + at - e->origin);
        else
            encode_piece(e, text + at, (int64_t)(found[1] - at));
    }
}

/* The longest added token that the text starts with, or -1. */
static int32_t added_at(const encoder *e, const char *text, int64_t count)
{
    const sn_tokenizer *t = e->t;
    int32_t best = -1;
    for (int64_t i = 0; t->starts_added[(unsigned char)*text] && i < t->added_count; i++) {
        const sn_token *token = &t->tokens[t->added[i]];
        if (token->length <= count && !(e->plain && token->special) &&
            (best < 0 || token->length > t->tokens[best].length) &&
            memcmp(text, t->bytes->text + token->start, (size_t)token->length) == 0)
            best = t->added[i];
    }
    return best;
}

static void encode(encoder *e, const char *text, int64_t count)
{
    int64_t start = 0;
    for (int64_t at = 0; at < count;) {
        int32_t added = added_at(e, text + at, count - at);
        int length = (unsigned char)text[at] < 0x80 ? 1 : sn_utf8_length(text + at, count - at);
        if (added < 0 && length > 0 && length <= count - at) {
            at += length;
            continue;
        }
        encode_valid(e, text + start, at - start);
        if (added < 0)
            encode_piece(e, text + at, 1);
        else if (make_room(e, 1))
            e->ids[e->count++] = added;
        start = at += added < 0 ? 1 : e->t->tokens[added].length;
    }
    encode_valid(e, text + start, count - start);
}

sn_tensor *sn_encode_sized(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                           int64_t count, const sn_encode_opts *opts, size_t size)
{
    sn_encode_opts o;
    if (!SN_READ_OPTS(cx, "encode", o, opts, size) || !SN_GIVEN(cx, "encode", tokenizer) ||
        !SN_GIVEN(cx, "encode", text) ||
        !sn_check_range(cx, "encode", "count", count, 0, INT64_MAX))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    encoder *e = new_encoder(cx, tokenizer, text, count);
    if (!e)
        return sn_scope_keep(cx, scope, NULL);
    e->plain = o.plain;
    encode(e, text, count);
    return sn_scope_keep(cx, scope, sn_tensor_new(cx, SN_I32, SN_DIMS(e->count), e->ids));
}

/* No piece runs on from a visible character into white space, so a cut there changes no id. Visible
 * for certain are ASCII's and those from U+4000 on. */
static bool is_safe_cut(const sn_tokenizer *t, const unsigned char *at)
{
    return (*at == ' ' || *at == '\n') &&
           ((at[-1] > ' ' && at[-1] < 0x7f) ||
            (at[-1] >= 0x80 && at[-2] >= 0x80 && at[-3] >= 0xe4)) &&
           !t->added_spans_words;
}

void sn_encode_to_file(sn_ctx *cx, const sn_tokenizer *t, sn_tensor *text, sn_file *file,
                       sn_dtype dtype)
{
    int64_t count = sn_tensor_count(text);
    encoder *e = sn_ok(cx) ? new_encoder(cx, t, text->data, count) : NULL;
    sn_scope scope = sn_scope_open(cx);
    for (int64_t start = 0, end; e && start < count && sn_ok(cx); start = end, e->count = 0) {
        for (end = sn_imin(start + BLOCK, count);
             end < count && !is_safe_cut(t, (const unsigned char *)e->origin + end);)
            end++;
        encode(e, e->origin + start, end - start);
        const sn_tensor *ids =
            sn_copy_as(cx, sn_tensor_wrap(cx, SN_I32, SN_DIMS(e->count), e->ids, NULL), dtype);
        sn_file_write(cx, file, sn_floats(ids), sn_bytes_of(ids));
        sn_evict(sn_view_slice(cx, text, 0, start, end - start, 1));
        sn_scope_close(cx, scope);
    }
}
