/* Continuing prompts with a language model. */
#ifndef SENNIT_GENERATE_H
#define SENNIT_GENERATE_H

#include <sennit/module.h>

SN_BEGIN_DECLS

/* The entry of a model's config, if it has one, with the ids that end a text: i32 [N]. */
#define SN_END_IDS "extra.end_ids"

typedef struct sn_generate_opts {
    int64_t tokens;     /* the most new tokens for each prompt; required */
    double temperature; /* 0 means 1; see `greedy` */
    int64_t top_k;      /* sample among this many of the likeliest; default: all */
    double top_p;       /* and among the fewest of those that hold this much probability */
    sn_tensor *end_ids; /* i32; a row ends after any of them. Default: the model's own, if any */

    /* Hears each new token as it is chosen, and returns false to end that prompt's row. */
    bool (*on_token)(sn_ctx *cx, void *state, int64_t row, int32_t id);
    void *state;

    bool greedy; /* always the likeliest, and of equals the lowest; not with temperature or top_* */
    bool slide;  /* when the model's length is full, go on from the later half of it */

    /* Called with each new piece of text: `count` bytes of whole UTF-8 characters, and then a NUL.
     * It never gets an end token or a stop string. It returns false to end that prompt's row. */
    bool (*on_text)(sn_ctx *cx, void *state, int64_t row, const char *text, int64_t count);
    const char *const *stop; /* a row ends once its new text has one of these; they end with NULL */

    double min_p; /* sample among the tokens that are at least this share as likely as the best */

    /* Above 1, it makes tokens that have occurred less likely, as in transformers. Default 1. */
    double repetition_penalty;
} sn_generate_opts;

/* Each prompt is i32 [T], with its own T >= 1. Unless it is NULL, sets
 * results[i] to the new ids of prompt i, as i32 [N], with the end token if there was one. Without
 * `slide`, a row also ends when the model's length is full, if it has a limit. It draws from the
 * context's random state, and never chooses an id that the model's tokenizer lacks.
 *
 * The model comes from lm.h, or is any module that maps i32 [B, T] to logits, f32 [B, T, vocab].
 * Such a module's length is the "seq" in its config, if there is one. It has no cache, and neither
 * has a model with added layers: for each token they get one row's whole window, with no padding.
 */
SN_API sn_status sn_generate_sized(sn_ctx *cx, sn_module *model, sn_tensors prompts,
                                   sn_tensor **results, const sn_generate_opts *opts, size_t size);
static inline sn_status sn_generate(sn_ctx *cx, sn_module *model, sn_tensors prompts,
                                    sn_tensor **results, const sn_generate_opts *opts)
{
    return sn_generate_sized(cx, model, prompts, results, opts, sizeof *opts);
}

/* Sets each field that is zero from the model's generation_config.json, as transformers reads it.
 * It sets `greedy`, unless that file or `opts` asks for sampling. */
SN_API sn_status sn_lm_fill_sampling_sized(sn_ctx *cx, sn_module *model, sn_generate_opts *opts,
                                           size_t size);
static inline sn_status sn_lm_fill_sampling(sn_ctx *cx, sn_module *model, sn_generate_opts *opts)
{
    return sn_lm_fill_sampling_sized(cx, model, opts, sizeof *opts);
}

/* A chat through the model's template, which keeps its KV cache from turn to turn. `system` may be
 * NULL. When the model's length is full, it forgets the oldest turns, with a notice. */
typedef struct sn_conversation sn_conversation;
SN_API sn_conversation *sn_conversation_new(sn_ctx *cx, sn_module *model, const char *system);

/* Adds a user's message, and returns the answer, in the current scope. Under an error it is "", and
 * the conversation is as it was. opts->tokens defaults to 1,024. */
SN_API const char *sn_conversation_say_sized(sn_ctx *cx, sn_conversation *talk, const char *text,
                                             const sn_generate_opts *opts, size_t size);
static inline const char *sn_conversation_say(sn_ctx *cx, sn_conversation *talk, const char *text,
                                              const sn_generate_opts *opts)
{
    return sn_conversation_say_sized(cx, talk, text, opts, sizeof *opts);
}

/* For a loop of one's own: what a causal model remembers of `rows` sequences. With it in
 * sn_forward_opts, and recording and training off, each row's input continues that row's earlier
 * ones; with a mask, which pads on the right, rows advance by different amounts. Softmax attention
 * keeps every key and value, and the causal Linformer a state of constant size. After an error it
 * cannot be used again. A model with added layers refuses it. */
SN_API sn_cache *sn_cache_new(sn_ctx *cx, int64_t rows);

SN_END_DECLS
#endif
