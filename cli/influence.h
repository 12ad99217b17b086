/* Drawing the causality probe's influence matrix in text. */
#ifndef SENNIT_CLI_INFLUENCE_H
#define SENNIT_CLI_INFLUENCE_H

#include <sennit/tensor.h>

/* influence: f64 [outputs, inputs], a square. It goes to stdout, scaled to fit. */
void draw_influence(sn_ctx *cx, sn_tensor *influence);

#endif
