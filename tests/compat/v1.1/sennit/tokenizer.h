/* BPE tokenizers, on bytes or on characters, and WordPiece, as a Hugging Face tokenizer.json
 * describes them. Any context may use a tokenizer that its owner keeps. */
#ifndef SENNIT_TOKENIZER_H
#define SENNIT_TOKENIZER_H

#include <sennit/tensor.h>

SN_BEGIN_DECLS

typedef struct sn_tokenizer sn_tokenizer;

/* From a tokenizer.json, or from a folder that has one, or vocab.json and merges.txt, or vocab.txt.
 * The tokens and settings of a tokenizer_config.json beside it apply. With NULL, the tokenizer
 * whose ids are the bytes. */
SN_API sn_tokenizer *sn_tokenizer_open(sn_ctx *cx, const char *path);

SN_API int64_t sn_tokenizer_size(const sn_tokenizer *tokenizer); /* one past the highest id */

typedef struct sn_encode_opts {
    bool plain; /* read the names of special tokens as ordinary text */

    /* Begin with the start token (BOS), as a prompt should, if the tokenizer adds one and the text
     * does not begin with it. */
    bool start;
} sn_encode_opts;

/* Any `count` bytes to i32 ids [N], in linear time. Unasked, nothing is added at either end. A byte
 * for which the tokenizer has no token, not even an unknown one, is an error. */
SN_API sn_tensor *sn_encode_sized(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                                  int64_t count, const sn_encode_opts *opts, size_t size);
static inline sn_tensor *sn_encode(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                                   int64_t count, const sn_encode_opts *opts)
{
    return sn_encode_sized(cx, tokenizer, text, count, opts, sizeof *opts);
}

/* The bytes of some ids, with a NUL after them, in the current scope. `count` may be NULL. They are
 * exactly those that were encoded, unless the tokenizer normalizes or strips them. */
SN_API const char *sn_decode(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *ids,
                             int64_t *count);

/* Decodes token by token into valid UTF-8: the start of a character waits for its end, and bytes
 * that can be no character become U+FFFD. Some tokenizers drop a space before the first token, so
 * to continue a prompt, push its ids first. */
typedef struct sn_decoder sn_decoder;
SN_API sn_decoder *sn_decoder_new(sn_ctx *cx, sn_tokenizer *tokenizer);

/* The text that this id completes, borrowed until the next call; "" under an error. The id
 * SN_DECODER_FLUSH gives up on what is waiting. */
#define SN_DECODER_FLUSH (-1)
SN_API const char *sn_decoder_push(sn_ctx *cx, sn_decoder *decoder, int32_t id, int64_t *count);

SN_END_DECLS
#endif
