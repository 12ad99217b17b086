/* The spec: the one description of a model's shape. Options, xFormers configs, a checkpoint's
 * config and config.json are all read into it, and the builder and the forecasts see nothing else.
 * Every layer has a spec of its own, so no two need be alike. */
#ifndef SN_MODELS_SPEC_H
#define SN_MODELS_SPEC_H

#include <sennit/transformer.h>

#include "nn/layers.h"

typedef struct sn_embedding_spec {
    int64_t vocab; /* 0 if there is no table of tokens */
    int64_t seq;   /* the longest input, or 0 for any */
    sn_positions positions;
    double scale; /* of the tokens' vectors, or 0 for none */
    double dropout;

    /* As in BERT */
    int64_t segments;  /* rows of a table whose vector for each token's segment is added; or 0 */
    sn_norm_spec norm; /* of the sum, if has_norm */
    bool has_norm;
} sn_embedding_spec;

typedef struct sn_layer_spec {
    sn_attention_spec attention;
    sn_attention_spec cross; /* if has_cross */
    sn_mlp_spec mlp;
    sn_norm_spec input_norm; /* if shares_norm */
    bool has_cross;
    bool parallel;           /* x + attention(x) + mlp(x) */
    bool shares_norm;        /* and these two have no norm of their own, but take the input's */
    bool shares_projections; /* its Linformer has the E and F of the layer before */
} sn_layer_spec;

/* An embedding and the layers above it. */
typedef struct sn_body_spec {
    int64_t width;
    sn_embedding_spec embedding;
    sn_layer_spec *layers;
    int64_t layer_count;
    bool reversible;
    bool is_decoder; /* which decides only its name in a transformer */
} sn_body_spec;

/* How the states of a text's tokens become one vector. */
typedef enum sn_pooling {
    SN_POOL_MEAN,
    SN_POOL_FIRST,
    SN_POOL_LAST,
    SN_POOL_MAX,
} sn_pooling;

/* What comes between the pooling and a classifier's matrix. */
typedef enum sn_pooler {
    SN_NO_POOLER,
    SN_TANH_POOLER, /* a square linear layer, and then this function */
    SN_RELU_POOLER,
} sn_pooler;

/* All above the body: a final norm, and a map from the width to the vocabulary or to classes. An
 * encoder that has no classes has no map. */
typedef struct sn_head_spec {
    sn_norm_spec norm;
    bool untied; /* it has a matrix of its own, and does not use the embedding's */
    bool bias;
    bool no_norm;

    /* A family says what its classifier would be. The classes come from the model's labels. */
    int64_t classes;
    sn_pooler pooler;
    bool keeps_pooler; /* even without classes, since its file has one */
    bool class_bias;
    double class_dropout;
} sn_head_spec;

/* An object. */
typedef struct sn_spec {
    sn_body_spec body;    /* the only one, or the encoder of an encoder-decoder */
    sn_body_spec decoder; /* of an encoder-decoder; otherwise it has no layers */
    sn_head_spec head;    /* of a language model */
    int64_t layer_count;
    sn_layer_spec layers[]; /* the body's, and then the decoder's */
} sn_spec;

/* A spec of zeros, with room for the layers of its two bodies. */
sn_spec *sn_spec_new(sn_ctx *cx, int64_t body_layers, int64_t decoder_layers);

/* Turns a pre-norm layer into a parallel one. `what` names it in an error. */
void sn_make_parallel(sn_ctx *cx, const char *what, sn_layer_spec *layer);

/* Leaves a parallel layer with one norm: the one that its attention had. */
void sn_share_norm(sn_layer_spec *layer);

/* Has it a weight for each position: learned positions, or the Linformer's E and F? */
bool sn_has_positional_weights(const sn_body_spec *body);

/* Raises every limit on the length that is lower. The body has no positional weights. */
void sn_lengthen_body(sn_body_spec *body, int64_t seq);

bool sn_is_causal(const sn_body_spec *body);
bool sn_has_dropout(const sn_body_spec *body);

/* Has every layer softmax self-attention? Then rows can be packed; see nn/packing.h. */
bool sn_can_pack(const sn_body_spec *body);

/* Does every layer need only a state of bounded size from the past? */
bool sn_has_bounded_state(const sn_body_spec *body);

/* The part in which two language models differ, as "its attention", or NULL if they compute the
 * same function of the same weights. Dropout rates and initial values do not count. */
const char *sn_spec_difference(const sn_spec *a, const sn_spec *b);

#endif
