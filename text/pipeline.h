/* A tokenizer's pipeline. Text flows through its stages in blocks:
 *
 *     added tokens -> UTF-8 -> normalizers -> normalized added tokens -> pre-tokenizers -> BPE
 *
 * A stage gets one segment after another, and may cut each into several for the next. The segments
 * that reach BPE are the words. A stage takes as much of a segment as it can decide on without
 * seeing more, and is given the rest again with the next block. So the ids never depend on where
 * the blocks end. */
#ifndef SN_TEXT_PIPELINE_H
#define SN_TEXT_PIPELINE_H

#include <sennit/tokenizer.h>

#include "base/strings.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define SN_MAX_STAGES 32
#define SN_LONGEST_CHARACTER 4

/* Some bytes of a segment. Past the stage of UTF-8, they are whole characters. */
typedef struct sn_chunk {
    const char *bytes;
    int64_t count;
    bool ends; /* they are its last */
} sn_chunk;

typedef struct sn_encoder sn_encoder;

/* Runs the stage at `index`, and returns how many of the bytes it took: all, if they end. */
typedef int64_t sn_stage_function(sn_encoder *enc, int index, sn_chunk text);

/* What the stages are told */

typedef struct sn_pattern {
    pcre2_code *code;
    bool looks_behind; /* so a segment must be searched whole */
} sn_pattern;

/* What a split does at each match. The text between matches is the gaps. */
typedef struct sn_split_rule {
    bool cuts_before, cuts_after;
    bool joins_matches; /* no cut between two that touch */
    bool drops_matches, drops_gaps;
} sn_split_rule;

typedef struct sn_prefix_rule {
    bool unless_present;
    bool only_at_start; /* of the whole text, and not of each segment */
} sn_prefix_rule;

typedef struct sn_added_token {
    const char *pattern; /* its content, after any normalizers; an object */
    int64_t length;
    int32_t id;
    bool special, single_word, lstrip, rstrip;
} sn_added_token;

/* An object. */
typedef struct sn_added_set {
    bool starts_with[256];
    bool any_lstrip;
    int64_t longest, count;
    sn_added_token tokens[]; /* sorted by their patterns */
} sn_added_set;

typedef struct sn_stage {
    sn_stage_function *run;
    sn_added_set *added;
    sn_added_set *added_with_special; /* of the first stage: with the special tokens of the other */
    sn_pattern pattern;
    sn_split_rule split;
    sn_prefix_rule prefix;
    char *text;      /* a prefix, or what replaces a match; an object */
    bool surrounds;  /* the text goes on both sides of a match, which stays */
    int normal_form; /* as utf8proc's options */
} sn_stage;

/* An encoder at work */

typedef struct sn_stage_state {
    sn_buffer held;      /* what the stage has not taken yet */
    int64_t passed_over; /* how much of that it has seen, and left */
    int64_t offset;      /* of the next byte, among all that the stage was given */
    bool in_segment;     /* it has taken a part of the present one */
    bool after_match;    /* of a split: the last thing was a match */
    bool after_word;     /* of added tokens: the last character was a word's */
    bool strips_space;   /* of added tokens: the last token takes the space after it */
    sn_buffer output;    /* of a stage that changes text, before it is passed on */
} sn_stage_state;

/* Ids that grow. */
typedef struct sn_id_list {
    int32_t *at;
    int64_t count, capacity;
} sn_id_list;

struct sn_encoder {
    sn_ctx *cx;
    const sn_tokenizer *tokenizer;
    int64_t block_bytes;
    sn_stage_state states[SN_MAX_STAGES];
    pcre2_match_data *match;
    pcre2_match_context *limits;

    /* The present part */
    const char *part;
    int64_t part_bytes, part_offset;
    const bool *is_plain; /* see sn_encode_part() */
    bool all_plain;       /* no special token is looked for */

    /* A text in parts gets a prefix only where the whole would: at its start, or after an added
     * token. */
    bool continues;     /* it goes on with a segment of the part before */
    bool has_emitted;   /* any id, in any part */
    bool ended_in_text; /* the last id was no added token */

    sn_id_list ids; /* the output */
    int end_stage;  /* text that reaches this stage goes to `reached`; -1 if none does */
    sn_buffer *reached;

    struct sn_cached_word *cache;       /* bpe.c; NULL for a short text */
    struct sn_merger *merger;           /* merge.c */
    struct sn_word_counts *word_counts; /* learn/words.c; borrowed, and else NULL */
};

static inline bool sn_is_ascii(char byte)
{
    return (unsigned char)byte < 0x80;
}

static inline bool sn_continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* encode.c */

/* Gives the stage at `index` more of its segment. */
void sn_feed(sn_encoder *enc, int index, const char *bytes, int64_t count, bool ends);

/* Gives the next stage the `output` of the one at `index`, and empties it. */
void sn_pass_output(sn_encoder *enc, int index, bool ends);

bool sn_make_room(sn_ctx *cx, sn_id_list *ids, int64_t more);
void sn_emit_id(sn_encoder *enc, int32_t id);

/* The stages, in stages/ */

sn_stage_function sn_find_added_tokens;
sn_stage_function sn_split_off_stray_bytes;
sn_stage_function sn_to_normal_form;
sn_stage_function sn_to_lower_case;
sn_stage_function sn_add_prefix;
sn_stage_function sn_replace_matches;
sn_stage_function sn_split_at_matches;
sn_stage_function sn_encode_words;
sn_stage_function sn_encode_word_pieces;

/* added_tokens.c */

sn_added_set *sn_added_set_new(sn_ctx *cx, int64_t capacity);
void sn_add_to_set(sn_added_set *set, sn_added_token token); /* keeps its pattern */
void sn_sort_added_set(sn_added_set *set);

/* pattern.c. A regular expression is as the `tokenizers` library reads it, and one that would mean
 * something else here is an error. The caller frees the code. */

sn_pattern sn_compile_regex(sn_ctx *cx, const char *source);
sn_pattern sn_compile_literal(sn_ctx *cx, const char *text);

/* No match starts before `start`. If `found`, one runs from there to `end`. Otherwise the text has
 * ended there, or the rest cannot be decided on yet. */
typedef struct sn_match {
    int64_t start, end;
    bool found;
} sn_match;

sn_match sn_next_match(sn_encoder *enc, sn_pattern pattern, sn_chunk text, int64_t from);

/* bpe.c and merge.c */

struct sn_cached_word *sn_word_cache_new(sn_ctx *cx, int64_t expected_bytes);
struct sn_merger *sn_merger_new(sn_ctx *cx);

/* Appends the ids of a run of leaves that are all in the vocabulary. */
void sn_merge_run(sn_encoder *enc, const char *run, int64_t count);

#endif
