/* The inside of a tokenizer: a vocabulary with its merges, and the pipeline of stages that leads to
 * them. tokenizer_files.c finds or makes the text of a tokenizer.json, tokenizer_json.c and
 * pipeline_json.c build a tokenizer from that, and encode.c and decode.c use it. */
#ifndef SN_TEXT_TOKENIZER_H
#define SN_TEXT_TOKENIZER_H

#include <sennit/tokenizer.h>

#include "base/fields.h"
#include "base/hash.h"
#include "tensor/mapped.h"
#include "text/pipeline.h"

#define SN_MAX_VOCAB (1 << 21)
#define SN_BYTE_VALUES 256
#define SN_NO_TOKEN (-1)
#define SN_MAX_START_IDS 8
#define SN_JUNCTION_BITS (1 << 20)

/* A run of the tokenizer's `bytes`. */
typedef struct sn_span {
    int32_t start, length;
} sn_span;

/* Its three strings differ in cases like these. The token "▁the" decodes as " the". The added token
 * "é" has the id of the byte 0xe9, whose letter it is, and is spelled and decoded as that byte. */
typedef struct sn_token {
    sn_span spelling; /* what BPE finds it by; empty if it is only an added token */
    sn_span name;     /* of an added token, or else the spelling; empty if the id has no token */
    sn_span text;     /* what it decodes to */
    bool is_added, special;
    bool made_by_bpe; /* it is a single byte, or the result of a merge */
} sn_token;

typedef struct sn_merge {
    uint64_t pair;    /* sn_pair() of the two ids, or 0 in an empty slot */
    int32_t priority; /* its place in the list of merges; the lowest is applied first */
    int32_t id;       /* of the merged token */
} sn_merge;

/* BPE starts from the bytes of a word, or as in SentencePiece from its characters. Those are the
 * leaves. */
typedef struct sn_bpe {
    bool on_characters;
    bool ignores_merges; /* for a word that is a token as it stands */
    bool fuses_unknown;  /* adjacent unknown leaves become one unknown token */
    bool has_fallback;   /* an unknown character becomes the tokens of its bytes */
    int32_t unknown_id;
    int32_t byte_ids[SN_BYTE_VALUES];     /* of the leaves of one byte, or SN_NO_TOKEN */
    int32_t fallback_ids[SN_BYTE_VALUES]; /* of "<0x00>" and so on */
    int32_t longest_spelling;

    /* Hash tables with linear probing */
    sn_merge *merges; /* [merge_mask + 1] */
    uint64_t merge_mask;
    int32_t *by_spelling; /* [spelling_mask + 1]: one more than an id, or 0 in an empty slot */
    uint64_t spelling_mask;

    /* [SN_JUNCTION_BITS / 8]. The bit sn_junction() of two leaves is set if some merge joins them.
     * Where it is not, a word falls into parts that can be merged apart. */
    uint8_t *junctions;
} sn_bpe;

/* WordPiece, which takes the place of the merges. Its tokens are found by their spellings too. */
typedef struct sn_word_piece {
    sn_span prefix;       /* of a token that continues a word, such as "##" */
    int64_t longest_word; /* in characters; a longer one is unknown */
} sn_word_piece;

/* What the post-processor makes of a text, or of a pair: its own ids, and where the texts go. */
#define SN_FIRST_TEXT (-2)
#define SN_SECOND_TEXT (-3)
#define SN_MAX_FRAME 24

typedef struct sn_frame {
    int32_t ids[SN_MAX_FRAME];
    int count;
    int first_segment; /* how many of them are of BERT's first segment */
} sn_frame;

struct sn_tokenizer {
    sn_token *tokens; /* [size], by id */
    int64_t size;
    int64_t capacity;
    sn_buffer *bytes; /* of all the tokens, end to end */
    sn_bpe bpe;
    sn_word_piece word_piece;

    sn_stage stages[SN_MAX_STAGES];
    int stage_count;

    int32_t start_ids[SN_MAX_START_IDS]; /* that the post-processor puts before a text */
    int start_count;
    sn_frame single, pair;   /* empty if it has no post-processor */
    bool strips_first_space; /* when it decodes */

    uint32_t fingerprint; /* of the vocabulary. Token files store it. */
    bool is_bytes;        /* every id is its byte */
};

/* Building */

sn_tokenizer *sn_tokenizer_new(sn_ctx *cx); /* with no tokens and no stages */
sn_tokenizer *sn_byte_tokenizer_new(sn_ctx *cx);

sn_span sn_keep_span(sn_ctx *cx, sn_tokenizer *tokenizer, const char *bytes, int64_t count);

/* The token of an id, which may be a new one; NULL under an error. */
sn_token *sn_make_token(sn_ctx *cx, sn_tokenizer *tokenizer, int64_t id);

/* Appends a stage, and returns it to be filled in; NULL under an error. */
sn_stage *sn_add_stage(sn_ctx *cx, sn_tokenizer *tokenizer, sn_stage_function *run);

/* Fills `by_spelling`, once the vocabulary has been read. */
void sn_index_spellings(sn_ctx *cx, sn_tokenizer *tokenizer);

/* Makes it ready for use, once it has all its tokens and stages. */
void sn_tokenizer_finish(sn_ctx *cx, sn_tokenizer *tokenizer);

/* tokenizer.json */

sn_tokenizer *sn_tokenizer_parse(sn_ctx *cx, const char *json, int64_t count);

/* pipeline_json.c. Each takes its object of the file. The first two append stages. */
bool sn_has_byte_level(sn_fields pre_tokenizer);
void sn_read_normalizer(sn_tokenizer *tokenizer, sn_fields normalizer);
void sn_read_pre_tokenizer(sn_tokenizer *tokenizer, sn_fields pre_tokenizer);
void sn_read_post_processor(sn_tokenizer *tokenizer, sn_fields processor);
void sn_read_decoder(sn_tokenizer *tokenizer, sn_fields decoder); /* sets each token's text */

/* post_processor.c: its steps */
void sn_read_template_processing(sn_tokenizer *tokenizer, sn_fields step);
void sn_read_bert_processing(sn_tokenizer *tokenizer, sn_fields step);
void sn_read_roberta_processing(sn_tokenizer *tokenizer, sn_fields step);

/* bert_files.c: the text of a tokenizer.json for a folder's vocab.txt. */
sn_tensor *sn_convert_bert_vocab(sn_ctx *cx, const char *folder);

/* The text of a folder's tokenizer.json, as u8 [N], made from older files if need be, and
 * with the folder's settings applied. NULL, with no error, if the folder has no tokenizer. */
sn_tensor *sn_tokenizer_json(sn_ctx *cx, const char *folder);
sn_tensor *sn_byte_tokenizer_json(sn_ctx *cx);

/* A tokenizer.json in the making, and the parts of it that are to be filled. */
typedef struct sn_tokenizer_document {
    json_t *root;
    json_t *added_tokens;
    json_t *vocab;
    json_t *merges;
} sn_tokenizer_document;

sn_tokenizer_document sn_empty_document(sn_ctx *cx); /* GPT-2's stages, and no tokens yet */
sn_tokenizer_document sn_byte_document(sn_ctx *cx);  /* that, with a token for each byte */
sn_tensor *sn_document_text(sn_ctx *cx, sn_tokenizer_document doc); /* as u8 [N] */

/* Writes into a tokenizer.json what tokenizer_config.json and its like change in the ids. Returns
 * `json` itself if that is nothing. */
sn_tensor *sn_apply_tokenizer_settings(sn_ctx *cx, const char *folder, sn_tensor *json);

/* The text of a token in such a file, which gives it as a string or as an object; or NULL. */
const char *sn_token_content(const json_t *value);

/* Appends to the list "added_tokens" of a tokenizer.json, and returns the new entry, borrowed. */
json_t *sn_append_added_token(sn_ctx *cx, json_t *list, const char *content, int64_t id,
                              bool special);

/* The code point of the printable character that stands for a byte in a vocabulary. All are below
 * SN_LETTER_LIMIT. */
#define SN_LETTER_LIMIT (SN_BYTE_VALUES + 68)
int sn_byte_letter(int byte);

/* Looking up */

static inline const char *sn_span_bytes(const sn_tokenizer *tokenizer, sn_span span)
{
    return tokenizer->bytes->text + span.start;
}

static inline uint64_t sn_hash_bytes(const char *bytes, int64_t count)
{
    const uint64_t radix = 0x100000001b3u;
    uint64_t key = (uint64_t)count;
    for (int64_t i = 0; i < count; i++)
        key = key * radix + (unsigned char)bytes[i];
    return sn_hash(key, 0);
}

int32_t sn_find_spelling(const sn_tokenizer *tokenizer, const char *bytes, int64_t count);

/* The leaf that a text starts with. Its id is SN_NO_TOKEN if the vocabulary lacks it. */
typedef struct sn_leaf {
    int32_t id;
    int32_t length;
} sn_leaf;

sn_leaf sn_wide_leaf(const sn_tokenizer *tokenizer, const char *text, int64_t count);

static inline sn_leaf sn_leaf_at(const sn_tokenizer *tokenizer, const char *text, int64_t count)
{
    if (tokenizer->bpe.on_characters && !sn_is_ascii(text[0]))
        return sn_wide_leaf(tokenizer, text, count);
    return (sn_leaf){.id = tokenizer->bpe.byte_ids[(unsigned char)text[0]], .length = 1};
}

/* The key of two adjacent ids, which is never 0. */
static inline uint64_t sn_pair(int32_t left, int32_t right)
{
    return ((uint64_t)left << 32 | (uint32_t)right) + 1;
}

static inline uint64_t sn_junction(int32_t left, int32_t right)
{
    return sn_hash(sn_pair(left, right), 0) % SN_JUNCTION_BITS;
}

/* The slot that has this pair, or the empty one where it would go. */
static inline sn_merge *sn_find_merge(const sn_bpe *bpe, int32_t left, int32_t right)
{
    uint64_t pair = sn_pair(left, right);
    for (uint64_t slot = sn_hash(pair, 0);; slot++) {
        sn_merge *merge = &bpe->merges[slot & bpe->merge_mask];
        if (merge->pair == 0 || merge->pair == pair)
            return merge;
    }
}

/* Encoding: encode.c */

/* An encoder for one text, which may come in parts. `expected_bytes` is roughly its size. */
sn_encoder *sn_encoder_new(sn_ctx *cx, const sn_tokenizer *tokenizer, int64_t expected_bytes);

/* The ids of the next part, as i32 [N]. No token spans two parts, but a part is no new text: it
 * gets no prefix of its own. is_plain: [count] or NULL, is true for the bytes that must not be
 * taken for a special token's. */
sn_tensor *sn_encode_part(sn_encoder *enc, const char *text, int64_t count, const bool *is_plain);

/* These ids, after the tokenizer's start ids unless they begin with those already. */
sn_tensor *sn_with_start(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *ids);

/* A whole text as an encoder or a classifier takes it. */
typedef struct sn_framed {
    const int32_t *ids; /* [count] */
    int64_t count;
    int64_t first_segment; /* how many of them belong to it */
    bool was_cut;
} sn_framed;

/* framing.c: a text, or with `pair` two, within the post-processor's tokens, in the current scope.
 * The longer text is cut first, to leave `limit` ids. The names of special tokens are plain text.
 */
sn_framed sn_encode_framed(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                           const char *pair, int64_t limit);

bool sn_has_id(const sn_tensor *ids, int32_t id); /* ids: i32 [N], or NULL */

/* Encodes a mapped text, and appends the ids to a file as `dtype`. It holds one word at a time. */
void sn_encode_to_file(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *text, sn_file *file,
                       sn_dtype dtype);

/* What the stages from `first` to `end` - 1 make of a text, in the current scope. */
sn_buffer *sn_run_stages(sn_ctx *cx, const sn_tokenizer *tokenizer, int first, int end,
                         const char *text);

#endif
