/* An embedding and the blocks above it: all of an encoder or a decoder, and all of a language model
 * but its head. Every family of models is a set of options for this. */
#ifndef SN_NN_MODELS_BODY_H
#define SN_NN_MODELS_BODY_H

#include <sennit/transformer.h>

#include "nn/module.h"

/* The plan of a stack: its options and its branches', by value. The pointers in `opts` are unused.
 */
typedef struct sn_plan {
    sn_blocks_opts opts;
    sn_attention_layer_opts attention, cross;
    sn_mlp_layer_opts mlp;
    bool has_cross;
} sn_plan;

typedef struct sn_plans {
    sn_plan *at;
    int64_t count;
    const char *notice; /* what the user should be told about them, or NULL */
} sn_plans;

typedef struct sn_body {
    sn_module *tokens, *table, *blocks; /* `table` has the learned positions */
    sn_positions positions;
    int64_t width, seq;
    double dropout;
} sn_body;

/* Adds the children "tokens", "positions" and "blocks" to `owner`. The first stack describes the
 * embedding, and the layers are numbered on through the others. */
void sn_body_build(sn_ctx *cx, sn_body *body, sn_module *owner, const sn_plan *stacks,
                   int64_t count);
sn_tensor *sn_body_forward(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                           const sn_forward_opts *opts);

/* Sets those of "width", "vocab", "seq" and "window" that apply, in a model's config. */
void sn_describe_stacks(sn_ctx *cx, sn_dict *config, sn_plans stacks);

/* Checks what concerns several stacks together. */
bool sn_check_stacks(sn_ctx *cx, sn_plans stacks);

/* Refuses stacks whose weights could not fit in memory, before any is made. */
bool sn_check_room(sn_ctx *cx, sn_plans stacks);

/* Reads an xFormers-style config. The result lives in the current scope. */
sn_plans sn_parse_stacks(sn_ctx *cx, const char *json, int64_t length);

#endif
