/* A model's sizes, from its spec alone. They are reals, since a spec may describe any size. */
#ifndef SN_MODELS_SIZES_H
#define SN_MODELS_SIZES_H

#include "models/spec.h"

/* The widths within a layer. All but the first are this tensor rank's shard. */
typedef struct sn_widths {
    double stream;  /* the model's width */
    double queries; /* all heads together */
    double keys;    /* all key heads together, and likewise the values */
    double gates;   /* of all gated slots together */
    double hidden;  /* of the MLP */
} sn_widths;

sn_widths sn_widths_of(const sn_ctx *cx, const sn_layer_spec *layer);

/* The weights of a layer's linear maps on this rank, which is also their multiply-adds a token. */
double sn_matrix_weights(const sn_layer_spec *layer, sn_widths widths);

/* Refuses a model whose weights could not fit in memory. */
bool sn_check_room(sn_ctx *cx, const sn_spec *spec, sn_dtype dtype);

#endif
