/* Scoring samples with a loss, and averaging over micro-batches by their weights. */
#ifndef SN_TRAIN_SCORE_H
#define SN_TRAIN_SCORE_H

#include <sennit/trainer.h>

#include "nn/module.h"
#include "train/batch.h"

typedef struct sn_tally {
    sn_module *model;
    sn_loss_fn *loss; /* or NULL for the model's own */
    void *loss_state;
    sn_dict *sums; /* "loss" and the loss's other numbers */
    double weight;
} sn_tally;

bool sn_check_loss(sn_ctx *cx, const char *what, const sn_module *model, sn_loss_fn *loss);
sn_tally sn_tally_new(sn_ctx *cx, sn_module *model, sn_loss_fn *loss, void *loss_state);

/* Fetches and scores some samples. Returns their summed loss, and its weight in `weight`. */
sn_tensor *sn_tally_add(sn_ctx *cx, sn_tally *tally, sn_samples samples, double *weight);

void sn_add_sum(sn_ctx *cx, sn_dict *sums, const char *name, double value);

/* Adds up the tallies of the data ranks. */
void sn_tally_reduce(sn_ctx *cx, sn_tally *tally);

/* The means, and what the model derives from them. With no weight they are `if_empty`. */
sn_dict *sn_tally_means(sn_ctx *cx, const sn_tally *tally, double if_empty);

#endif
