/* How a run that has diverged is told to go on. */
#ifndef SN_TRAIN_DIVERGENCE_H
#define SN_TRAIN_DIVERGENCE_H

#include <sennit/checkpoint.h>
#include <sennit/trainer.h>

typedef struct sn_way_on {
    const char *checkpoint; /* to resume from; NULL to start afresh */
    bool is_last;           /* it is its folder's last.ckpt */
    double rate;
    bool before_any_update; /* so that no other rate can help */
} sn_way_on;

/* Puts a way on into the words of whoever made the trainer. Before any update it may be NULL, for
 * none. */
typedef const char *sn_advice_fn(sn_ctx *cx, const void *state, sn_way_on way);

/* The state must outlive the trainer's fits. */
void sn_trainer_set_advice(sn_trainer *trainer, sn_advice_fn *advice, const void *state);

#endif
