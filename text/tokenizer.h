/* The inside of a byte-level BPE tokenizer. tokenizer.c builds one token by token,
 * tokenizer_json.c does so from the text of a tokenizer.json, tokenizer_files.c finds or makes that
 * text, and encode.c and decode.c use the result. */
#ifndef SN_TEXT_TOKENIZER_H
#define SN_TEXT_TOKENIZER_H

#include <sennit/tokenizer.h>

#include "base/hash.h"
#include "base/json.h"
#include "tensor/mapped.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define SN_MAX_VOCAB (1 << 21)
#define SN_BYTE_VALUES 256
#define SN_NO_TOKEN (-1)

/* A token decodes to its bytes, and an added one is found in a text by its name. The two differ
 * only where BPE makes the same id: the added token "é" has the id of the byte 0xe9, whose letter
 * it is. */
typedef struct sn_token {
    int32_t start;  /* in the tokenizer's `bytes` */
    int32_t length; /* 0 if the id has no token */
    int32_t name_start;
    int32_t name_length;
    bool special;
    bool made_by_bpe; /* it is a single byte, or the result of a merge */
} sn_token;

typedef struct sn_merge {
    uint64_t pair;    /* sn_pair() of the two ids, or 0 in an empty slot */
    int32_t priority; /* its place in the list of merges; the lowest is applied first */
    int32_t id;       /* of the merged token */
} sn_merge;

struct sn_tokenizer {
    sn_token *tokens; /* [size], by id */
    int64_t size;
    int64_t capacity;
    sn_buffer *bytes;                 /* of all the tokens, end to end */
    int32_t byte_ids[SN_BYTE_VALUES]; /* the token of each single byte, or SN_NO_TOKEN */

    sn_merge *merges; /* [merge_mask + 1], a hash table with linear probing */
    uint64_t merge_mask;

    int32_t *added; /* [added_count], the ids of the tokens that are found in raw text */
    int64_t added_count;
    bool starts_added[SN_BYTE_VALUES]; /* does one of them start with this byte? */
    bool added_spans_words;            /* one has white space after something else */

    pcre2_code *pattern;  /* the pre-tokenizer, which cuts text into pieces; NULL if is_bytes */
    uint32_t fingerprint; /* of the vocabulary. Token files store it. */
    bool is_bytes;        /* every id is its byte */
};

/* Building */

/* Where the pre-tokenizer cuts numbers. */
typedef enum sn_digit_rule {
    SN_DIGITS_AS_WORDS, /* a run of digits takes the space before it, as in GPT-2 */
    SN_DIGITS_IN_RUNS,
    SN_DIGITS_SINGLY,
} sn_digit_rule;

sn_tokenizer *sn_tokenizer_new(sn_ctx *cx); /* with no tokens */

/* Sets its name, and its bytes unless it is marked as made by BPE. */
void sn_set_token(sn_ctx *cx, sn_tokenizer *tokenizer, int64_t id, const char *bytes,
                  int64_t length);

/* Makes it ready for use, once it has all its tokens and merges. */
void sn_tokenizer_finish(sn_ctx *cx, sn_tokenizer *tokenizer, sn_digit_rule digits);

sn_tokenizer *sn_byte_tokenizer_new(sn_ctx *cx);

/* Files */

sn_tokenizer *sn_tokenizer_parse(sn_ctx *cx, const char *json, int64_t count);

/* The text of a folder's tokenizer.json, as u8 [N], made from the two older files if need be, and
 * with the folder's settings applied. NULL, with no error, if the folder has no tokenizer. */
sn_tensor *sn_tokenizer_json(sn_ctx *cx, const char *folder);
sn_tensor *sn_byte_tokenizer_json(sn_ctx *cx);

/* Adds the tokens that only tokenizer_config.json and its like have, and refuses their settings
 * that would change the ids in another way. Returns `json` itself if it lacks nothing. */
sn_tensor *sn_apply_tokenizer_settings(sn_ctx *cx, const char *folder, sn_tensor *json);

/* Appends to the list "added_tokens" of a tokenizer.json, and returns the new entry, borrowed. */
json_t *sn_append_added_token(sn_ctx *cx, json_t *list, const char *content, int64_t id,
                              bool special);

/* The code point of the printable character that stands for a byte in a vocabulary. All are below
 * SN_LETTER_LIMIT. */
#define SN_LETTER_LIMIT (SN_BYTE_VALUES + 68)
int sn_byte_letter(int byte);

/* Use */

static inline const char *sn_token_bytes(const sn_tokenizer *tokenizer, int64_t id)
{
    return tokenizer->bytes->text + tokenizer->tokens[id].start;
}

static inline const char *sn_token_name(const sn_tokenizer *tokenizer, int64_t id)
{
    return tokenizer->bytes->text + tokenizer->tokens[id].name_start;
}

/* The key of two adjacent ids, which is never 0. */
static inline uint64_t sn_pair(int32_t left, int32_t right)
{
    return ((uint64_t)left << 32 | (uint32_t)right) + 1;
}

/* The slot that has this pair, or the empty one where it would go. */
static inline sn_merge *sn_find_merge(const sn_tokenizer *tokenizer, int32_t left, int32_t right)
{
    uint64_t pair = sn_pair(left, right);
    for (uint64_t slot = sn_hash(pair, 0);; slot++) {
        sn_merge *merge = &tokenizer->merges[slot & tokenizer->merge_mask];
        if (merge->pair == 0 || merge->pair == pair)
            return merge;
    }
}

/* Encodes a mapped text in constant memory, and appends the ids to a file as `dtype`. */
void sn_encode_to_file(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *text, sn_file *file,
                       sn_dtype dtype);

#endif
