/* Where one of our parameters lies among the tensors of another program's file. Import reads
 * through a placement, and export writes through the same one. */
#ifndef SN_MODELS_PLACEMENT_H
#define SN_MODELS_PLACEMENT_H

#include <sennit/module.h>

#include "ckpt/safetensors.h"

/* Their tensor may hold several of our parameters, along the axis of the outputs, which are called
 * rows here. Its rows come in equal groups, and each parameter has the same run of every group. So
 * with one group the parameters follow each other, and with one for each head they interleave. */
typedef struct sn_placement {
    const char *name; /* of their tensor */
    sn_dims shape;    /* of their tensor, with the rows first */
    bool transposed;  /* the file has it with the rows last */
    int64_t groups;
    int64_t first_row, rows; /* our run, within each group */
    int64_t part, parts;     /* ours is number `part` of the parameters that it holds */
} sn_placement;

/* The shape of their tensor in the file. */
sn_dims sn_placement_shape(const sn_placement *placement);

/* The view of their tensor that is our parameter: [rows, ...], or if there are several groups
 * [groups, rows, ...]. */
sn_tensor *sn_placement_view(sn_ctx *cx, const sn_placement *placement, sn_tensor *theirs);

/* Copies our parameter, whole, into its place in their tensor. */
void sn_placement_fill(sn_ctx *cx, const sn_placement *placement, sn_tensor *theirs,
                       sn_tensor *ours);

/* A sink is the mirror of a source of weights: it takes a model's parameters for a file. */
typedef struct sn_sink {
    sn_dtype dtype;
    sn_placement (*place)(sn_ctx *cx, void *state, const char *path);

    /* Optional: the dtype of one tensor, and a whole parameter as the file has it. */
    sn_dtype (*dtype_of)(void *state, const sn_placement *placement);
    sn_tensor *(*adapt)(sn_ctx *cx, void *state, const char *path, sn_tensor *param);

    /* Writes the file. `outlines` has the names and shapes of its tensors, and `produce` makes each
     * when its turn comes, so that only one is in memory. */
    void (*write)(sn_ctx *cx, void *state, const sn_dict *outlines, sn_producer *produce,
                  void *producer_state);
    void *state;
} sn_sink;

/* Gives a model's parameters to a sink: whole, and with any adapters merged in. One that is not
 * finite in the sink's dtype is an error. */
void sn_sink_weights(sn_ctx *cx, sn_module *model, const sn_sink *sink);

#endif
