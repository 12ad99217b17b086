/* The library's own layers, as the builder of models makes them: from a spec, in which every
 * default has been filled in, and a source of weights. The public constructors turn their options
 * into a spec, and use the fresh source. */
#ifndef SN_NN_LAYERS_H
#define SN_NN_LAYERS_H

#include "autograd/ops/ops.h"
#include "nn/module.h"
#include "nn/source.h"

/* How a matrix [out, in] is sharded, in a model that is spread over tensor ranks. */
typedef enum sn_sharding {
    SN_UNSHARDED,
    SN_BY_ROWS,    /* each rank gives some of the outputs */
    SN_BY_COLUMNS, /* each rank takes some of the inputs, and the ranks sum their results */
} sn_sharding;

/* linear.c */

/* The matrix "weight" of a layer; see the note on `deviation` in the public header. */
sn_tensor *sn_weight_from(sn_ctx *cx, sn_source source, sn_module *layer, sn_dims shape,
                          double deviation, sn_sharding sharding);

typedef struct sn_linear_layer {
    sn_tensor *weight; /* [out, in] */
    sn_tensor *bias;   /* [out], or NULL */
    sn_activation activation;

    /* Its LoRA adapter, if it has one. */
    sn_tensor *lora_a; /* [LoRA rank, in] */
    sn_tensor *lora_b; /* [out, LoRA rank] */
    double lora_scale;
} sn_linear_layer;

sn_module *sn_linear_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                           sn_linear_layer_opts spec, sn_sharding sharding);

sn_linear_layer *sn_as_linear(const sn_module *module); /* NULL for any other module */

/* The matrix of each linear layer below a module, by the layer's path. */
sn_dict *sn_linear_layers(sn_ctx *cx, sn_module *module);

/* Where this rank's outputs start among all of a linear layer's. */
int64_t sn_first_output(const sn_module *layer);

/* Runs a linear layer, and adds `addend`, which may be NULL, in the same pass. */
sn_tensor *sn_linear_layer_add(sn_ctx *cx, const sn_module *layer, sn_tensor *x, sn_tensor *addend);

/* The layer's result for x, times `up`. It must have an activation. */
sn_tensor *sn_linear_layer_gate(sn_ctx *cx, const sn_module *layer, sn_tensor *x, sn_tensor *up);

/* embedding.c and norm.c */

bool sn_is_embedding(const sn_module *module);
sn_module *sn_embedding_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                              sn_embedding_layer_opts spec, sn_sharding sharding);

typedef struct sn_norm_spec {
    double eps; /* 0 for the op's default */
    bool rms;
    bool adds_one; /* the gain is 1 + weight, as in Gemma */
} sn_norm_spec;

sn_module *sn_norm_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                         int64_t width, sn_norm_spec spec);

/* A norm of each head. Every tensor rank has all of its weights, and uses them on its own heads. */
sn_module *sn_head_norm_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                              int64_t head_size, sn_norm_spec spec);

/* branch.c: what surrounds attention or an MLP. That is the norm, and after the last linear layer
 * the dropout and the residual sum. */

typedef struct sn_branch_spec {
    sn_norm_place norm_place;
    sn_norm_spec norm;
    double dropout;
    bool residual;
    bool norms_output; /* with a second norm of the same kind, before the dropout and the sum */
} sn_branch_spec;

typedef struct sn_branch {
    sn_branch_spec spec;
    sn_module *norm;
    sn_module *out_norm;
    sn_module *last; /* the linear layer that ends it; its owner sets this */
} sn_branch;

/* Checks the spec in the name of `what`, and adds the norms to `layer`. */
sn_branch sn_branch_build(sn_ctx *cx, sn_source source, const char *what, sn_module *layer,
                          int64_t width, sn_branch_spec spec);

/* What the branch's function takes, for the input x. */
sn_tensor *sn_branch_enter(sn_ctx *cx, const sn_branch *branch, sn_tensor *x);

/* The branch's result, for the input x and what its function has for the last linear layer. */
sn_tensor *sn_branch_leave(sn_ctx *cx, const sn_branch *branch, sn_tensor *x, sn_tensor *hidden,
                           const sn_forward_opts *opts);

/* attention.c and mlp.c. A field that changes what a layer computes is also compared by
 * sn_spec_difference(). */

typedef struct sn_attention_spec {
    sn_branch_spec branch;
    sn_attention_kind kind;
    int64_t width, heads, key_heads;
    int64_t head_size;      /* or 0 for width / heads */
    int64_t seq;            /* the most keys, or 0 for any number */
    int64_t window, slots;  /* of the Linformer; 0 where its kind has none */
    int64_t sliding_window; /* of causal softmax attention, in tokens; or 0 */
    sn_rope rotary;
    double scale;   /* of softmax attention's scores, or 0 for 1 / sqrt(head size) */
    double dropout; /* on the probabilities */
    double deviation, out_deviation;
    sn_norm_spec head_norm; /* if norms_heads */
    bool norms_heads;       /* of the queries and the keys, before RoPE */
    bool bias, out_bias;    /* of q, k and v; and of the output */
    bool causal, cross;
    bool narrows; /* of packed tokens it gives only the wanted ones; see packing.h */
} sn_attention_spec;

static inline int64_t sn_head_size(const sn_attention_spec *spec)
{
    return sn_int_or(spec->head_size, spec->width / sn_imax(spec->heads, 1));
}

/* The default window, and number of slots, of gated attention. Neither follows the length. */
#define SN_GATED_DEFAULT 32

/* These kinds keep a bounded state, and have no weight that belongs to a position. */
static inline bool sn_takes_any_length(const sn_attention_spec *spec)
{
    return spec->kind == SN_ATTENTION_CHUNKED || spec->kind == SN_ATTENTION_GATED;
}

/* This cannot fail. The build checks the spec. */
sn_attention_spec sn_attention_spec_of(const sn_attention_layer_opts *opts);

/* `projections` is a layer whose E and F this one shares, or NULL. */
sn_module *sn_attention_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                              const sn_attention_spec *spec, sn_module *projections);

typedef struct sn_mlp_spec {
    sn_branch_spec branch;
    int64_t width, hidden;
    sn_activation activation;
    double dropout; /* after the activation */
    double deviation, out_deviation;
    bool bias, gated;
} sn_mlp_spec;

sn_mlp_spec sn_mlp_spec_of(const sn_mlp_layer_opts *opts);
sn_module *sn_mlp_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                        const sn_mlp_spec *spec);

/* parallel_block.c: a block that adds to its input what each of its children makes of that. With a
 * `norm`, the block starts with the child "input_norm", and the others take its result. */
sn_module *sn_parallel_block_build(sn_ctx *cx, sn_source source, sn_module *parent,
                                   const char *name, int64_t width, const sn_norm_spec *norm);

#endif
