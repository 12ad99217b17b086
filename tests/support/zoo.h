/* Layers with a planted leak, each beside its sound twin. */
#ifndef SN_TESTS_ZOO_H
#define SN_TESTS_ZOO_H

#include "tests/support/test.h"

#define ZOO_WIDTH 4
#define ZOO_VOCAB 11

/* x: [B, T, ZOO_WIDTH], and the result the same. */
typedef sn_tensor *zoo_layer(sn_ctx *c, sn_tensor *x, bool leaks);

typedef struct specimen {
    zoo_layer *layer;
    bool leaks;
} specimen;

sn_module *specimen_new(sn_module *parent, const char *name, specimen *own);

/* "in", which takes vectors or else ids; "block.before", "block.own" and "block.after"; and "out".
 * The specimen is "block.own", and must outlive the model. */
sn_module *zoo_model(specimen *own, bool takes_ids);

bool is_training(sn_ctx *c);

/* x moved later in time, or with a negative count earlier, with zeros coming in. */
sn_tensor *delayed(sn_ctx *c, sn_tensor *x, int64_t count);

/* The mean of each position and those before it. */
sn_tensor *running_mean(sn_ctx *c, sn_tensor *x);

zoo_layer detached_peek; /* adds the next position, or the previous one, without a gradient */

#endif
