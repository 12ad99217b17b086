/* The inside of a tokenizer. tokenizer.c builds it from the text of a tokenizer.json,
 * tokenizer_files.c finds or makes that text, and encode.c and decode.c use it. */
#ifndef SN_TEXT_TOKENIZER_H
#define SN_TEXT_TOKENIZER_H

#include <sennit/tokenizer.h>

#include "base/hash.h"
#include "tensor/mapped.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define SN_MAX_VOCAB (1 << 21)

typedef struct sn_token {
    int32_t start, length; /* in `bytes`; no length means that the id has no token */
    bool special;
} sn_token;

typedef struct sn_merge {
    uint64_t pair; /* 0 in an empty slot */
    int32_t rank, id;
} sn_merge;

struct sn_tokenizer {
    sn_token *tokens;
    int64_t size, capacity;
    sn_buffer *bytes;
    int32_t byte_ids[256]; /* -1 where there is none */

    sn_merge *merges; /* a hash table */
    uint64_t merge_mask;

    int32_t *added; /* the tokens that are found in raw text */
    int64_t added_count;
    bool starts_added[256];
    bool added_spans_words; /* one has white space after something else */

    pcre2_code *pattern;
    uint32_t fingerprint;
    bool is_bytes; /* every id is its byte */
};

sn_tokenizer *sn_tokenizer_parse(sn_ctx *cx, const char *json, int64_t count);

/* The text of a folder's tokenizer.json, as u8 [N], made from the two older files if need be. NULL,
 * with no error, if the folder has no tokenizer. */
sn_tensor *sn_tokenizer_json(sn_ctx *cx, const char *folder);
sn_tensor *sn_byte_tokenizer_json(sn_ctx *cx);

/* The printable character that stands for a byte in a vocabulary. */
int sn_byte_letter(int byte);

static inline uint64_t sn_pair(int32_t left, int32_t right)
{
    return ((uint64_t)left << 32 | (uint32_t)right) + 1;
}

/* The slot that has this pair, or the empty one where it would go. */
static inline sn_merge *sn_find_merge(const sn_tokenizer *t, int32_t left, int32_t right)
{
    uint64_t pair = sn_pair(left, right), slot = sn_hash(pair, 0);
    while (t->merges[slot & t->merge_mask].pair && t->merges[slot & t->merge_mask].pair != pair)
        slot++;
    return &t->merges[slot & t->merge_mask];
}

/* Encodes a mapped text in constant memory, and appends the ids to a file as `dtype`. */
void sn_encode_to_file(sn_ctx *cx, const sn_tokenizer *t, sn_tensor *text, sn_file *file,
                       sn_dtype dtype);

#endif
