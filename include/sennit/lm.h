/* Causal language models.
 *
 * Their forward pass takes i32 ids [B, T], or f32 [B, T, width] in place of what the embedding
 * would give, and returns logits [B, T, vocab]. Their loss takes a batch of "inputs" and "targets",
 * and reports "accuracy" and "perplexity". Their config has "vocab", "seq" and "width" among
 * others. */
#ifndef SENNIT_LM_H
#define SENNIT_LM_H

#include <sennit/transformer.h>

SN_BEGIN_DECLS

typedef enum sn_arch {
    SN_ARCH_LINFORMER, /* rotary positions, reversible blocks, causal Linformer attention */
    SN_ARCH_GPT2,      /* learned positions, plain blocks, softmax attention */
} sn_arch;

typedef enum sn_residual {
    SN_RESIDUAL_DEFAULT, /* the architecture's */
    SN_RESIDUAL_PLAIN,
    SN_RESIDUAL_REVERSIBLE,
} sn_residual;

typedef struct sn_lm_opts {
    int64_t layers, width, heads, seq; /* required; `seq` is the longest input */
    int64_t vocab;                     /* default 256, for bytes */
    int64_t hidden;                    /* of the MLP; default: 4 * width */
    int64_t window, rank; /* of the Linformer; default: seq / 4, held between 1 and 64 */
    double dropout; /* after the embedding, on attention's probabilities, and after each branch */
    sn_arch arch;
    sn_attention_kind attention;
    sn_residual residual;
    bool share_projections; /* one E and one F for all layers */
} sn_lm_opts;

SN_API sn_module *sn_lm_new_sized(sn_ctx *cx, const sn_lm_opts *opts, size_t size);
static inline sn_module *sn_lm_new(sn_ctx *cx, const sn_lm_opts *opts)
{
    return sn_lm_new_sized(cx, opts, sizeof *opts);
}

/* Puts a final norm and a tied head on the one stack of an xFormers-style config file, which must
 * be causal and have a vocabulary. */
SN_API sn_module *sn_lm_open_config(sn_ctx *cx, const char *path);

/* A model with fresh weights, from what sn_module_config() of another holds. */
SN_API sn_module *sn_lm_from_config(sn_ctx *cx, const sn_dict *config);

/* The model in a checkpoint, or in a run's folder: its best.ckpt, or else its last.ckpt. */
SN_API sn_module *sn_lm_load(sn_ctx *cx, const char *path);

SN_END_DECLS
#endif
