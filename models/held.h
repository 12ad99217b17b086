/* Which of a stored model's weights are held frozen, and in which dtypes. */
#ifndef SN_MODELS_HELD_H
#define SN_MODELS_HELD_H

#include "models/blueprint.h"

extern const char *const sn_weights_names[];

/* Has the blueprint hold the frozen parameters of its outline: the matrices as `weights` says, and
 * the rest in float32. */
void sn_hold_frozen(sn_ctx *cx, sn_blueprint *blueprint, sn_module *outline, sn_weights weights);

/* The same for all parameters but those of adapters. SN_WEIGHTS_DEFAULT holds none. */
void sn_hold_base(sn_ctx *cx, sn_blueprint *blueprint, sn_weights weights);

/* The dtype for a matrix with rows of this length: `wanted`, or one of 16 bits if they are not
 * whole blocks of that. */
sn_dtype sn_dtype_for_rows(sn_dtype wanted, int64_t length, sn_dtype stored);

/* Has a parameter of a model the values of a tensor of its origin: as they are, or as the model's
 * config says that they were rounded? */
bool sn_equals_original(sn_ctx *cx, const sn_dict *config, sn_tensor *param, sn_tensor *original);

#endif
