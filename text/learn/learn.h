/* Learning a byte-level BPE: words.c counts the words of a text, and merges.c finds the merges. */
#ifndef SN_TEXT_LEARN_LEARN_H
#define SN_TEXT_LEARN_LEARN_H

#include "text/tokenizer.h"

#define SN_LEARNT_END_TOKEN "<|endoftext|>"

/* A longer word is counted in pieces, so that no merge has to walk a long one. */
#define SN_LONGEST_LEARNT_WORD 256

typedef struct sn_word {
    int64_t start; /* in the bytes of all words */
    int64_t count; /* how often it occurs */
    int32_t length;
} sn_word;

/* An object. */
typedef struct sn_word_counts {
    sn_tokenizer *splitter; /* GPT-2's stages, of which the last counts where it would encode */
    sn_buffer bytes;
    sn_word *words; /* [count], each once */
    int64_t count, capacity;
    int32_t *slots; /* [slot_count], a hash table: one more than a word's index, or 0 */
    int64_t slot_count;
} sn_word_counts;

sn_word_counts *sn_word_counts_new(sn_ctx *cx);
void sn_count_words(sn_ctx *cx, sn_word_counts *counts, const char *text, int64_t size);

/* A tokenizer.json of `size` ids: the bytes, the merges, and the end token. It has fewer if every
 * word is one token before that. */
sn_tokenizer_document sn_learn_merges(sn_ctx *cx, const sn_word_counts *counts, int64_t size);

#endif
