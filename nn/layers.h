/* What the layers share. */
#ifndef SN_NN_LAYERS_H
#define SN_NN_LAYERS_H

#include "nn/module.h"

/* How a matrix is cut, in a model that is split over tensor ranks. */
typedef enum sn_cut {
    SN_UNCUT,
    SN_BY_ROWS,
    SN_BY_COLUMNS
} sn_cut;

/* The matrix "weight" of a layer; see the note on `deviation` in the public header. */
sn_tensor *sn_weight_new(sn_ctx *cx, sn_module *layer, int64_t rows, int64_t columns,
                         double deviation, sn_cut cut);

typedef struct sn_linear_layer {
    sn_tensor *weight, *bias;
    sn_activation activation;
    sn_tensor *a, *b; /* of its adapter, or NULL */
    double scale;
} sn_linear_layer;

sn_linear_layer *sn_as_linear(const sn_module *module); /* NULL for any other module */

/* The matrix of each linear layer below a module, by the layer's path. */
sn_dict *sn_linear_layers(sn_ctx *cx, sn_module *module);

/* Cut by rows, the layer gives each rank some of the outputs. Cut by columns, it takes some of the
 * inputs from each, and leaves the split region. */
sn_module *sn_cut_linear_new(sn_ctx *cx, sn_module *parent, const char *name,
                             sn_linear_layer_opts o, sn_cut cut);
sn_module *sn_cut_embedding_new(sn_ctx *cx, sn_module *parent, const char *name,
                                sn_embedding_layer_opts o, sn_cut cut);

/* Where this rank's outputs start among all of a linear layer's. */
int64_t sn_first_output(const sn_module *layer);

/* Runs a linear layer, with something added to its result in the same pass. */
sn_tensor *sn_linear_layer_add(sn_ctx *cx, const sn_module *layer, sn_tensor *x, sn_tensor *addend);

/* What surrounds the function of a branch: the norm, and after its last linear layer the dropout
 * and the residual sum. */
typedef struct sn_branch {
    sn_norm_place place;
    bool residual;
    double dropout;
    sn_module *norm, *last;
} sn_branch;

/* Checks the first three fields, and makes the norm. */
void sn_branch_build(sn_ctx *cx, const char *what, sn_branch *branch, sn_module *layer,
                     sn_norm_layer_opts norm);
sn_tensor *sn_branch_enter(sn_ctx *cx, const sn_branch *branch, sn_tensor *x);
sn_tensor *sn_branch_leave(sn_ctx *cx, const sn_branch *branch, sn_tensor *x, sn_tensor *hidden);

/* A block that adds each further child's result, for one norm of the input, to the input. */
sn_module *sn_parallel_block_new(sn_ctx *cx, sn_module *parent, const char *name,
                                 const sn_norm_layer_opts *norm);

#endif
