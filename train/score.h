/* Scoring samples with a loss, and averaging over micro-batches by their weights. */
#ifndef SN_TRAIN_SCORE_H
#define SN_TRAIN_SCORE_H

#include <sennit/trainer.h>

#include "nn/module.h"
#include "train/batch.h"

#define SN_DEFAULT_BATCH 8

/* A loss, and the sums of all that it has scored. */
typedef struct sn_scorer {
    sn_module *model;
    sn_loss_fn *loss; /* or NULL for the model's own */
    void *loss_state;
    sn_dict *sums; /* "loss" and the loss's other numbers */
    double weight; /* what the sums are to be divided by, such as a count of tokens */
} sn_scorer;

/* Checks that there is a model, and a loss for it. */
bool sn_check_loss(sn_ctx *cx, const char *what, const sn_module *model, sn_loss_fn *loss);

sn_scorer sn_scorer_new(sn_ctx *cx, sn_module *model, sn_loss_fn *loss, void *loss_state);

static inline bool sn_packs_rows(const sn_scorer *scorer)
{
    return !scorer->loss && scorer->model->packs && !sn_module_has_added_layer(scorer->model);
}

/* Fetches and scores some samples. Returns their summed loss, and its weight in `weight`. */
sn_tensor *sn_score(sn_ctx *cx, sn_scorer *scorer, sn_samples samples, double *weight);

/* Adds to the sum of that name, which starts at zero. */
void sn_add_sum(sn_ctx *cx, sn_dict *sums, const char *name, double value);

/* Adds up the sums and weights of the data ranks. */
void sn_reduce_scores(sn_ctx *cx, sn_scorer *scorer);

/* The means, and what the model derives from them. With no weight they are `if_empty`. */
sn_dict *sn_scorer_means(sn_ctx *cx, const sn_scorer *scorer, double if_empty);

#endif
