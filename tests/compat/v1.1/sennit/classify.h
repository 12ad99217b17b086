/* Classifying texts, and embedding them as vectors.
 *
 * sn_lm_open() opens these models too, and a run with SN_TASK_CLASSIFY makes a classifier. Its
 * forward pass takes i32 ids [B, T], with any mask and SN_TOKEN_TYPES, and gives logits [B,
 * classes]. Its loss takes a batch of "inputs", "targets" [B], and any "mask" and "token_types". It
 * reports "accuracy", and when it evaluates "macro_f1" and SN_CONFUSION.
 *
 * Several threads may use one model at once, each with a context of its own. */
#ifndef SENNIT_CLASSIFY_H
#define SENNIT_CLASSIFY_H

#include <sennit/run.h>

SN_BEGIN_DECLS

/* Among the results of sn_evaluate(): f64 [true class, predicted class], the count of each. */
#define SN_CONFUSION "confusion"

/* The names of the classes, ending with NULL, in the current scope. For a model that is no
 * classifier it is NULL, with no error. */
SN_API const char *const *sn_lm_labels(sn_ctx *cx, sn_module *model);

/* It is passed by value, so it will never grow. */
typedef struct sn_texts {
    int64_t count;
    const char *const *at;
    const char *const *pairs; /* the second text of each; the list or any entry may be NULL */
} sn_texts;

typedef struct sn_texts_opts {
    int64_t seq;  /* the tokens to which a text is cut; default: what the model was tuned with */
    int64_t *cut; /* is increased for each text that was cut; without it, a notice tells */
} sn_texts_opts;

/* Both run texts of like length together, and give a row for each text, in their order. */

/* The probabilities, f32 [count, classes]. */
SN_API sn_tensor *sn_classify_sized(sn_ctx *cx, sn_module *model, sn_texts texts,
                                    const sn_texts_opts *opts, size_t size);
static inline sn_tensor *sn_classify(sn_ctx *cx, sn_module *model, sn_texts texts,
                                     const sn_texts_opts *opts)
{
    return sn_classify_sized(cx, model, texts, opts, sizeof *opts);
}

/* f32 [count, width], pooled and scaled as the model's sentence-transformers folder says. Without
 * one, it is the mean of an encoder's last states, or the last token's in a causal model. */
SN_API sn_tensor *sn_embed_sized(sn_ctx *cx, sn_module *model, sn_texts texts,
                                 const sn_texts_opts *opts, size_t size);
static inline sn_tensor *sn_embed(sn_ctx *cx, sn_module *model, sn_texts texts,
                                  const sn_texts_opts *opts)
{
    return sn_embed_sized(cx, model, texts, opts, sizeof *opts);
}

/* Hands each line or record of a file to `take`, up to 4,096 at a time and in a scope of their own.
 * Of the options, only `format`, `text_field` and `pair_field` may be set. */
typedef void sn_texts_fn(sn_ctx *cx, void *state, sn_texts texts);
SN_API sn_status sn_texts_read_sized(sn_ctx *cx, const char *path, sn_texts_fn *take, void *state,
                                     const sn_lm_data_opts *opts, size_t size);
static inline sn_status sn_texts_read(sn_ctx *cx, const char *path, sn_texts_fn *take, void *state,
                                      const sn_lm_data_opts *opts)
{
    return sn_texts_read_sized(cx, path, take, state, opts, sizeof *opts);
}

SN_END_DECLS
#endif
