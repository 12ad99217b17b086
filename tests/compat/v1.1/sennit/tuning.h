/* Training a part of a model: freezing, and low-rank adapters (LoRA). Do either before making the
 * optimizer.
 *
 * `patterns` are shell patterns with commas between. One matches a path if it matches any run of
 * the path's names: "blocks.0", "attn.q" and "attn.[qv]" all match "blocks.0.attn.q.weight". A
 * pattern that matches nothing is an error, and then nothing changes. */
#ifndef SENNIT_TUNING_H
#define SENNIT_TUNING_H

#include <sennit/module.h>

SN_BEGIN_DECLS

/* A frozen parameter gets no gradient and no optimizer state. Checkpoints do not record it. */
SN_API sn_status sn_module_freeze(sn_ctx *cx, sn_module *module, const char *patterns);

typedef struct sn_lora_opts {
    int64_t rank;        /* required */
    double alpha;        /* the adapter is scaled by alpha / rank; default: 2 * rank */
    const char *targets; /* patterns of linear layers; default: all of them */

    /* Of a language model: i32 [N], ids whose rows of the embedding and of the head train too.
     * Their changes are the parameter "lora.rows" [N, width] of "tokens", and of an untied "head".
     */
    sn_tensor *token_ids;
} sn_lora_opts;

/* Freezes the model, and gives each chosen layer the parameters "lora.a" [rank, in] and "lora.b"
 * [out, rank], whose scaled product adds to its matrix. b starts at zero. The model's config notes
 * the options, so that sn_lm_open() brings the adapters back. */
SN_API sn_status sn_lora_add_sized(sn_ctx *cx, sn_module *model, const sn_lora_opts *opts,
                                   size_t size);
static inline sn_status sn_lora_add(sn_ctx *cx, sn_module *model, const sn_lora_opts *opts)
{
    return sn_lora_add_sized(cx, model, opts, sizeof *opts);
}

/* Adds the adapters into their matrices and removes them, if there are any, and thaws the model.
 * Weights that were held in another format become float32. */
SN_API sn_status sn_lora_merge(sn_ctx *cx, sn_module *model);

SN_END_DECLS
#endif
