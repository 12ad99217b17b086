/* The layers that models are made of. module.h explains `parent` and `name`. A `deviation` is that
 * of normal initial matrices; by default they are uniform within sqrt(6 / (rows + columns)), and
 * SN_ZERO makes them zero. Biases start at 0 and gains at 1. */
#ifndef SENNIT_LAYERS_H
#define SENNIT_LAYERS_H

#include <sennit/module.h>
#include <sennit/ops.h>

SN_BEGIN_DECLS

typedef struct sn_linear_layer_opts {
    int64_t in, out; /* required */
    double deviation;
    sn_activation activation;
    bool no_bias;
} sn_linear_layer_opts;

/* [..., in] to [..., out], with "weight" [out, in] and "bias". */
SN_API sn_module *sn_linear_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                            const sn_linear_layer_opts *opts, size_t size);
static inline sn_module *sn_linear_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                                             const sn_linear_layer_opts *opts)
{
    return sn_linear_layer_new_sized(cx, parent, name, opts, sizeof *opts);
}

typedef struct sn_embedding_layer_opts {
    int64_t vocab, width; /* required */
    double deviation;     /* default 0.02 */
} sn_embedding_layer_opts;

/* i32 ids [...] to [..., width], with "weight" [vocab, width]. */
SN_API sn_module *sn_embedding_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                               const sn_embedding_layer_opts *opts, size_t size);
static inline sn_module *sn_embedding_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                                                const sn_embedding_layer_opts *opts)
{
    return sn_embedding_layer_new_sized(cx, parent, name, opts, sizeof *opts);
}

typedef struct sn_norm_layer_opts {
    int64_t width; /* required */
    double eps;    /* default 1e-5 */
    bool rms;      /* sn_rms_norm(), which has no bias */
} sn_norm_layer_opts;

/* Layer norm over the last axis, with "weight" and "bias". */
SN_API sn_module *sn_norm_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                          const sn_norm_layer_opts *opts, size_t size);
static inline sn_module *sn_norm_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                                           const sn_norm_layer_opts *opts)
{
    return sn_norm_layer_new_sized(cx, parent, name, opts, sizeof *opts);
}

/* Attention and the MLP are branches: [B, T, width] to the same, with an optional child "norm" and
 * an optional residual sum around the function f. */
typedef enum sn_norm_place {
    SN_NORM_NONE,   /* [x +] f(x) */
    SN_NORM_BEFORE, /* [x +] f(norm(x)) */
    SN_NORM_AFTER,  /* norm([x +] f(x)) */
} sn_norm_place;

typedef enum sn_attention_kind {
    SN_ATTENTION_DEFAULT, /* softmax, or in a language model its architecture's */
    SN_ATTENTION_SOFTMAX,
    SN_ATTENTION_LINFORMER, /* sn_causal_linformer(), or if not causal the classic one */
    SN_ATTENTION_CHUNKED,   /* the causal Linformer without its slots */
    SN_ATTENTION_GATED,     /* the causal Linformer, with slots that the content chooses */
} sn_attention_kind;

typedef struct sn_attention_layer_opts {
    int64_t width, heads; /* required */
    int64_t key_heads;    /* default: heads, which it must divide */
    int64_t rotary;       /* how many channels of each head are turned; default: none */
    double rotary_base;
    int64_t seq; /* the most keys, but chunked and gated attention take any number; the Linformer
                    and chunked attention require it */

    /* For the Linformer, and refused otherwise */
    int64_t window;         /* default: seq / 4, held between 1 and 64; if gated, 32 */
    int64_t rank;           /* default: seq / 4, at least 1; if gated, 32 */
    sn_module *projections; /* another such layer, whose E and F this one shares */

    double dropout, out_dropout;     /* on the probabilities, and after "out" */
    double deviation, out_deviation; /* of "q", "k" and "v", and of "out" */
    double eps;
    sn_attention_kind kind;
    sn_norm_place norm;
    bool rms; /* of the norm */
    bool residual, no_bias, causal, rotary_halves;
    bool cross; /* keys and values come from sn_forward_opts.memory */
} sn_attention_layer_opts;

/* Multi-head attention, with the linear children "q", "k", "v" and "out", and for the Linformer
 * "E.weight" and "F.weight" [rank, seq]. Gated attention has instead the linear child "gate", with
 * `rank` outputs for each key head, and "mix" [the keys' width]. */
SN_API sn_module *sn_attention_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                               const sn_attention_layer_opts *opts, size_t size);
static inline sn_module *sn_attention_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                                                const sn_attention_layer_opts *opts)
{
    return sn_attention_layer_new_sized(cx, parent, name, opts, sizeof *opts);
}

typedef struct sn_mlp_layer_opts {
    int64_t width;                   /* required */
    int64_t hidden;                  /* default: 4 * width */
    double dropout, out_dropout;     /* after the activation, and after "down" */
    double deviation, out_deviation; /* of "up", and of "down" */
    double eps;
    sn_activation activation; /* required */
    sn_norm_place norm;
    bool rms; /* of the norm */
    bool residual, no_bias, gated;
} sn_mlp_layer_opts;

/* down(activation(up(x))), or if gated down(activation(gate(x)) * up(x)), with those linear
 * children. */
SN_API sn_module *sn_mlp_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                         const sn_mlp_layer_opts *opts, size_t size);
static inline sn_module *sn_mlp_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                                          const sn_mlp_layer_opts *opts)
{
    return sn_mlp_layer_new_sized(cx, parent, name, opts, sizeof *opts);
}

/* A stack that runs its children one after the other. */
SN_API sn_module *sn_sequential_new(sn_ctx *cx, sn_module *parent, const char *name);

/* An exactly reversible stack. Each child is a layer with two children of its own, f and g, which
 * keep their input's shape. Two streams start as a = b = x; each layer does a += f(b), b += g(a);
 * and the result is (a + b) / 2. The streams hold multiples of 2^-32, so their sums can be undone
 * bit for bit. A value of 2^20 or more in them is an error. */
SN_API sn_module *sn_reversible_new(sn_ctx *cx, sn_module *parent, const char *name);

SN_END_DECLS
#endif
