/* Text to ids. The text is cut at added tokens, then at bytes that are no UTF-8, then into the
 * pattern's pieces. Within a piece, BPE merges the adjacent pair whose merge comes first in the
 * list, until no pair has a merge. */
#include "base/heap.h"
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>

#define BLOCK_BYTES (1 << 20) /* of a file at a time, roughly */
#define LONGEST_PIECE (INT32_MAX / 2)

#define CACHE_SLOTS (1 << 14)
#define CACHED_BYTES 15
#define CACHED_IDS 4
#define CACHE_PAYS_FROM (2 * (int64_t)CACHE_SLOTS) /* bytes of text */

/* A token of the piece that is being merged. It lies at the position of its first byte. */
typedef struct symbol {
    int32_t id;       /* SN_NO_TOKEN once it is part of the one before */
    int32_t previous; /* -1 for the first */
    int32_t next;     /* the piece's length for the last */
} symbol;

/* A merge that may apply: its priority in the high half, and the position of its left symbol in the
 * low half. So one comparison orders candidates by priority, and then from the left. */
typedef uint64_t candidate;

/* A short piece that was seen before, and its ids. */
typedef struct cached_piece {
    char bytes[CACHED_BYTES];
    uint8_t length;
    int32_t ids[CACHED_IDS]; /* SN_NO_TOKEN past the last */
} cached_piece;

typedef struct encoder {
    sn_ctx *cx;
    const sn_tokenizer *tokenizer;
    const char *whole_text; /* for the offset in an error */
    bool plain;             /* the names of special tokens are ordinary text */
    pcre2_match_data *match;
    cached_piece *cache; /* [CACHE_SLOTS], or NULL for a short text */

    int32_t *ids; /* [id_count], the output */
    int64_t id_count;
    int64_t id_capacity;

    symbol *symbols; /* [the piece's length] */
    int64_t symbol_capacity;

    candidate *candidates; /* [candidate_count], a heap */
    int64_t candidate_count;
    int64_t candidate_capacity;
} encoder;

static void destroy_encoder(void *object)
{
    encoder *enc = object;
    pcre2_match_data_free(enc->match);
    sn_release(enc->ids);
    sn_release(enc->symbols);
    sn_release(enc->candidates);
}

static encoder *new_encoder(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                            int64_t count)
{
    encoder *enc = sn_alloc(cx, sizeof *enc, destroy_encoder);
    if (!enc)
        return NULL;
    enc->cx = cx;
    enc->tokenizer = tokenizer;
    enc->whole_text = text;
    if (tokenizer->is_bytes)
        return enc;

    if (count > CACHE_PAYS_FROM)
        enc->cache = sn_array(cx, CACHE_SLOTS, sizeof *enc->cache);
    enc->match = pcre2_match_data_create(1, NULL);
    return SN_CHECK(cx, enc->match, SN_ERR_MEMORY, "out of memory in PCRE2") ? enc : NULL;
}

static bool make_room(encoder *enc, int64_t more_ids)
{
    int64_t needed = enc->id_count + more_ids;
    if (needed <= enc->id_capacity)
        return true;
    return sn_reserve(enc->cx, &enc->ids, &enc->id_capacity, needed, sizeof *enc->ids);
}

/* There must be room. */
static void emit(encoder *enc, int32_t id)
{
    enc->ids[enc->id_count++] = id;
}

/* BPE on one piece */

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
static inline const sn_merge *merge_at(const encoder *enc, int32_t left, int32_t length)
{
    const symbol *first = &enc->symbols[left];
    if (first->id == SN_NO_TOKEN || first->next == length)
        return NULL;
    const sn_merge *merge = sn_find_merge(enc->tokenizer, first->id, enc->symbols[first->next].id);
    return merge->pair ? merge : NULL;
}

static void offer_pair(encoder *enc, int32_t left, int32_t length)
{
    const sn_merge *merge = merge_at(enc, left, length);
    if (!merge)
        return;
    candidate offered = candidate_of(merge, left);
    sn_heap_push(candidate_heap, enc->candidates, &enc->candidate_count, &offered);
}

/* Joins a symbol with the next one, and offers the two pairs that this makes. */
static void apply_merge(encoder *enc, int32_t left, int32_t merged_id, int32_t length)
{
    symbol *first = &enc->symbols[left];
    symbol *second = &enc->symbols[first->next];
    first->id = merged_id;
    first->next = second->next;
    second->id = SN_NO_TOKEN;
    if (first->next < length)
        enc->symbols[first->next].previous = left;

    if (first->previous >= 0)
        offer_pair(enc, first->previous, length);
    offer_pair(enc, left, length);
}

/* Makes a symbol of each byte. A merge takes one candidate and offers at most two, so the heap
 * never has twice as many as there are bytes. */
static bool start_symbols(encoder *enc, const char *piece, int32_t length)
{
    sn_ctx *cx = enc->cx;
    if (!sn_reserve(cx, &enc->symbols, &enc->symbol_capacity, length, sizeof(symbol)) ||
        !sn_reserve(cx, &enc->candidates, &enc->candidate_capacity, 2 * (int64_t)length,
                    sizeof(candidate)))
        return false;
    for (int32_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)piece[i];
        int32_t id = enc->tokenizer->byte_ids[byte];
        if (id == SN_NO_TOKEN) {
            sn_fail(cx, SN_ERR_RANGE,
                    "the tokenizer has no token for the byte 0x%02x, at offset %td", byte,
                    piece + i - enc->whole_text);
            return false;
        }
        enc->symbols[i] = (symbol){.id = id, .previous = i - 1, .next = i + 1};
    }
    return true;
}

static void merge_piece(encoder *enc, const char *piece, int32_t length)
{
    if (!start_symbols(enc, piece, length))
        return;
    for (int32_t i = 0; i < length; i++)
        offer_pair(enc, i, length);

    while (enc->candidate_count > 0) {
        candidate best;
        sn_heap_pop(candidate_heap, enc->candidates, &enc->candidate_count, &best);
        int32_t left = (int32_t)(best & INT32_MAX);
        const sn_merge *merge = merge_at(enc, left, length);
        bool still_applies = merge && candidate_of(merge, left) == best;
        if (still_applies)
            apply_merge(enc, left, merge->id, length);
    }

    for (int32_t i = 0; i < length; i = enc->symbols[i].next)
        emit(enc, enc->symbols[i].id);
}

/* The cache of pieces */

/* The one slot that may hold this piece, or NULL if it cannot be cached. */
static cached_piece *cache_slot(const encoder *enc, const char *piece, int64_t length)
{
    if (!enc->cache || length > CACHED_BYTES)
        return NULL;
    const uint64_t radix = SN_BYTE_VALUES + 1;
    uint64_t key = 0;
    for (int64_t i = 0; i < length; i++)
        key = key * radix + (unsigned char)piece[i];
    return &enc->cache[sn_hash(key, 0) % CACHE_SLOTS];
}

static bool holds(const cached_piece *slot, const char *piece, int64_t length)
{
    return slot->length == length && memcmp(slot->bytes, piece, (size_t)length) == 0;
}

static void remember(cached_piece *slot, const char *piece, int64_t length, const int32_t *ids,
                     int64_t id_count)
{
    if (id_count > CACHED_IDS)
        return;
    slot->length = (uint8_t)length;
    memcpy(slot->bytes, piece, (size_t)length);
    for (int i = 0; i < CACHED_IDS; i++)
        slot->ids[i] = i < id_count ? ids[i] : SN_NO_TOKEN;
}

static void encode_piece(encoder *enc, const char *piece, int64_t length)
{
    if (length > LONGEST_PIECE) {
        sn_fail(enc->cx, SN_ERR_RANGE, "the word at offset %td is over 1 GiB long",
                piece - enc->whole_text);
        return;
    }
    if (!make_room(enc, length))
        return;

    cached_piece *slot = cache_slot(enc, piece, length);
    if (slot && holds(slot, piece, length)) {
        for (int i = 0; i < CACHED_IDS && slot->ids[i] != SN_NO_TOKEN; i++)
            emit(enc, slot->ids[i]);
        return;
    }
    int64_t first = enc->id_count;
    merge_piece(enc, piece, (int32_t)length);
    if (slot)
        remember(slot, piece, length, enc->ids + first, enc->id_count - first);
}

/* Cutting the text */

/* The text is known to be UTF-8. Otherwise PCRE2 would check all the rest of it for every piece. */
static void encode_utf8(encoder *enc, const char *text, int64_t count)
{
    const size_t *match_bounds = pcre2_get_ovector_pointer(enc->match); /* its start and end */
    size_t start = 0;
    while (start < (size_t)count && sn_ok(enc->cx)) {
        int result = pcre2_match(enc->tokenizer->pattern, (PCRE2_SPTR)text, (size_t)count, start,
                                 PCRE2_NO_UTF_CHECK, enc->match, NULL);
        if (result < 0) {
            sn_fail(enc->cx, SN_ERR_RANGE, "PCRE2 gave error %d for the text at offset %td", result,
                    text + start - enc->whole_text);
            return;
        }
        size_t end = match_bounds[1];
        encode_piece(enc, text + start, (int64_t)(end - start));
        start = end;
    }
}

/* The longest added token that the text starts with, or SN_NO_TOKEN. */
static int32_t added_token_at(const encoder *enc, const char *text, int64_t count)
{
    const sn_tokenizer *tokenizer = enc->tokenizer;
    if (!tokenizer->starts_added[(unsigned char)text[0]])
        return SN_NO_TOKEN;
    int32_t best = SN_NO_TOKEN;
    int32_t best_length = 0;
    for (int64_t i = 0; i < tokenizer->added_count; i++) {
        int32_t id = tokenizer->added[i];
        const sn_token *token = &tokenizer->tokens[id];
        if (token->special && enc->plain)
            continue;
        if (token->name_length <= best_length || token->name_length > count)
            continue;
        if (memcmp(text, sn_token_name(tokenizer, id), (size_t)token->name_length) == 0) {
            best = id;
            best_length = token->name_length;
        }
    }
    return best;
}

static bool is_ascii(char byte)
{
    return (unsigned char)byte < 0x80;
}

/* Most bytes are ASCII and start no added token. Returns the position of the next that is not so,
 * or `count`. */
static int64_t skip_ordinary(const sn_tokenizer *tokenizer, const char *text, int64_t at,
                             int64_t count)
{
    while (at < count && is_ascii(text[at]) && !tokenizer->starts_added[(unsigned char)text[at]])
        at++;
    return at;
}

static void encode_bytes(encoder *enc, const char *text, int64_t count)
{
    if (!make_room(enc, count))
        return;
    for (int64_t i = 0; i < count; i++)
        emit(enc, (unsigned char)text[i]);
}

static void encode(encoder *enc, const char *text, int64_t count)
{
    if (enc->tokenizer->is_bytes) {
        encode_bytes(enc, text, count);
        return;
    }
    int64_t start = 0; /* of the characters that are yet to be encoded */
    int64_t at = 0;
    while (true) {
        at = skip_ordinary(enc->tokenizer, text, at, count);
        if (at == count)
            break;
        int32_t added = added_token_at(enc, text + at, count - at);
        int character_length = sn_utf8_length(text + at, count - at);
        if (added == SN_NO_TOKEN && character_length > 0) {
            at += character_length;
            continue;
        }

        encode_utf8(enc, text + start, at - start);
        if (added != SN_NO_TOKEN) {
            if (make_room(enc, 1))
                emit(enc, added);
            at += enc->tokenizer->tokens[added].name_length;
        } else {
            encode_piece(enc, text + at, 1); /* a byte that belongs to no character */
            at++;
        }
        start = at;
    }
    encode_utf8(enc, text + start, count - start);
}

sn_tensor *sn_encode_sized(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                           int64_t count, const sn_encode_opts *opts, size_t size)
{
    sn_encode_opts options;
    if (!SN_READ_OPTS(cx, "encode", options, opts, size) || !SN_GIVEN(cx, "encode", tokenizer) ||
        !SN_GIVEN(cx, "encode", text) ||
        !sn_check_range(cx, "encode", "count", count, 0, INT64_MAX))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    encoder *enc = new_encoder(cx, tokenizer, text, count);
    if (!enc)
        return sn_scope_keep(cx, scope, NULL);
    enc->plain = options.plain;
    encode(enc, text, count);
    sn_tensor *ids = sn_tensor_new(cx, SN_I32, SN_DIMS(enc->id_count), enc->ids);
    return sn_scope_keep(cx, scope, ids);
}

/* A file, block by block */

/* No piece runs on from a visible character into white space, so a cut there changes no id. Visible
 * for certain are ASCII's and those from U+4000 on, whose first byte of three is 0xe4 or more. */
static bool is_safe_cut(const char *at)
{
    if (*at != ' ' && *at != '\n')
        return false;
    if (is_ascii(at[-1]))
        return at[-1] >= '!' && at[-1] <= '~';
    return !is_ascii(at[-2]) && (unsigned char)at[-3] >= 0xe4;
}

static int64_t block_end(const encoder *enc, int64_t start, int64_t count)
{
    if (enc->tokenizer->added_spans_words)
        return count; /* any cut might fall inside such a token */
    int64_t end = sn_imin(start + BLOCK_BYTES, count);
    while (end < count && !is_safe_cut(enc->whole_text + end))
        end++;
    return end;
}

void sn_encode_to_file(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *text, sn_file *file,
                       sn_dtype dtype)
{
    int64_t count = sn_tensor_count(text);
    encoder *enc = sn_ok(cx) ? new_encoder(cx, tokenizer, text->data, count) : NULL;
    if (!enc)
        return;
    sn_scope scope = sn_scope_open(cx);
    int64_t start = 0;
    while (start < count && sn_ok(cx)) {
        int64_t end = block_end(enc, start, count);
        enc->id_count = 0;
        encode(enc, enc->whole_text + start, end - start);

        sn_tensor *ids = sn_tensor_wrap(cx, SN_I32, SN_DIMS(enc->id_count), enc->ids, NULL);
        const sn_tensor *stored = sn_copy_as(cx, ids, dtype);
        sn_file_write(cx, file, sn_floats(stored), sn_bytes_of(stored));
        sn_evict(sn_view_slice(cx, text, 0, start, end - start, 1));
        sn_scope_close(cx, scope);
        start = end;
    }
}
