/* An embedding and the blocks above it: all of an encoder or a decoder, and all of a language model
 * but its head. This is the builder, which makes modules from a spec and a source of weights. */
#ifndef SN_MODELS_BODY_H
#define SN_MODELS_BODY_H

#include <sennit/lm.h>

#include "models/spec.h"

typedef struct sn_body {
    int64_t width, layer_count;
    sn_embedding_spec embedding;
    int64_t max_length;   /* of an input, or 0 if there is no limit */
    sn_module *tokens;    /* or NULL */
    sn_module *positions; /* the learned ones, or NULL */
    sn_module *segments;  /* or NULL */
    sn_module *norm;      /* of the embedding, or NULL */
    sn_module *blocks;    /* a stack of the spec's layers, and of any that a user has added */
} sn_body;

/* Adds the children "tokens", "positions", "segments", "embedding_norm" and "blocks" to `owner`, as
 * far as the spec has them. */
sn_body sn_body_build(sn_ctx *cx, sn_source source, sn_module *owner, const sn_body_spec *spec);

/* The embedding of ids [B, T] at positions of the same shape, for packed tokens. `opts` has the
 * packing and any SN_TOKEN_TYPES. */
sn_tensor *sn_embed_at(sn_ctx *cx, const sn_body *body, sn_tensor *ids, sn_tensor *positions,
                       int64_t length, const sn_forward_opts *opts);

bool sn_check_body_input(sn_ctx *cx, const sn_body *body, const sn_tensor *x);

/* i32 ids [B, T], or f32 [B, T, width], to [B, T, width]. `opts` may be NULL. */
sn_tensor *sn_body_forward(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                           const sn_forward_opts *opts);

/* The same, and unless it is NULL sets states[0] to the embedding and states[i] to the output of
 * the spec's layer i - 1, for each layer but the last. states: [layer_count], in the current
 * scope. With them, `opts` is required. */
sn_tensor *sn_body_states(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                          const sn_forward_opts *opts, sn_tensor **states);

#endif
