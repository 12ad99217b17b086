/* Encoders, decoders and encoder-decoders, from structs or from an xFormers-style config.
 *
 * The model has the children "encoder" and "decoder", or one of them, and each can be run alone.
 * It takes i32 ids [B, T] and returns [B, T, width], with no final norm and no head. It also takes
 * f32 [B, T, width]: in place of the embedding, or if it has no vocabulary as its plain input. An
 * encoder-decoder gives sn_forward_opts.target to the decoder, or without one the same input. */
#ifndef SENNIT_TRANSFORMER_H
#define SENNIT_TRANSFORMER_H

#include <sennit/layers.h>

SN_BEGIN_DECLS

#define SN_MAX_LAYERS 4096

typedef enum sn_positions {
    SN_POSITIONS_NONE,
    SN_POSITIONS_LEARNED,
    SN_POSITIONS_SINE,
} sn_positions;

/* Layers that are all alike. In the options of their branches the stack sets `norm`, `residual`,
 * `cross` and `projections`, and `width` may be left out. */
typedef struct sn_blocks_opts {
    int64_t layers, width;                    /* required */
    const sn_attention_layer_opts *attention; /* required */
    const sn_attention_layer_opts *cross;     /* required in a decoder that follows an encoder */
    const sn_mlp_layer_opts *mlp;             /* required */

    /* The embedding. Encoder stacks share one, as do decoder stacks, and the first describes it. */
    int64_t vocab; /* default: no table of tokens */
    int64_t seq;   /* the longest input; learned positions require it */
    double embedding_dropout;
    sn_positions positions;

    bool decoder;
    bool reversible; /* all encoder stacks, or none; not with cross attention */
    bool pre_norm;
    bool parallel; /* with pre_norm: x + attention(h) + mlp(h), with one norm h, as in GPT-J */
    bool share_projections; /* one E and one F for the self-attention of all its layers */
} sn_blocks_opts;

/* Encoder stacks come first. */
SN_API sn_module *sn_transformer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                           const sn_blocks_opts *stacks, int64_t count, size_t size,
                                           size_t attention_size, size_t mlp_size);
static inline sn_module *sn_transformer_new(sn_ctx *cx, sn_module *parent, const char *name,
                                            const sn_blocks_opts *stacks, int64_t count)
{
    return sn_transformer_new_sized(cx, parent, name, stacks, count, sizeof *stacks,
                                    sizeof *stacks->attention, sizeof *stacks->mlp);
}

/* From JSON text or a file; docs/models.md lists the keys. An error gives the key's path. Decoders
 * alone have no cross attention: if the config describes one, the model's config says so in a text
 * called "notice". */
SN_API sn_module *sn_transformer_parse(sn_ctx *cx, sn_module *parent, const char *name,
                                       const char *json);
SN_API sn_module *sn_transformer_open(sn_ctx *cx, sn_module *parent, const char *name,
                                      const char *path);

SN_END_DECLS
#endif
