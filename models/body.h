/* An embedding and the blocks above it: all of an encoder or a decoder, and all of a language model
 * but its head. This is the builder, which makes modules from a spec and a source of weights. */
#ifndef SN_MODELS_BODY_H
#define SN_MODELS_BODY_H

#include "models/spec.h"

typedef struct sn_body {
    int64_t width;
    sn_embedding_spec embedding;
    int64_t max_length;   /* of an input, or 0 if there is no limit */
    sn_module *tokens;    /* or NULL */
    sn_module *positions; /* the learned ones, or NULL */
    sn_module *blocks;
} sn_body;

/* Adds the children "tokens", "positions" and "blocks" to `owner`. */
sn_body sn_body_build(sn_ctx *cx, sn_source source, sn_module *owner, const sn_body_spec *spec);

bool sn_check_body_input(sn_ctx *cx, const sn_body *body, const sn_tensor *x);

/* i32 ids [B, T], or f32 [B, T, width], to [B, T, width]. `opts` may be NULL. */
sn_tensor *sn_body_forward(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                           const sn_forward_opts *opts);

#endif
