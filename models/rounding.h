/* What an export's dtype does to the weights: overflow, and the loss of an adapter's update. */
#ifndef SN_MODELS_ROUNDING_H
#define SN_MODELS_ROUNDING_H

#include <sennit/module.h>

/* Refuses an f32 weight that is not finite, or would not be in `dtype`. */
void sn_check_storable(sn_ctx *cx, const char *path, sn_tensor *weight, sn_dtype dtype);

/* Sums over the merged matrices. With U the update, and R the change that is left of it once both
 * the base and the merged matrix are rounded, the share that survives is <R, U> / <U, U>. The noise
 * of rounding, which the base would suffer too, cancels in that. */
typedef struct sn_update_sums {
    double whole; /* <U, U> */
    double kept;  /* <R, U> */
} sn_update_sums;

/* base, merged: matrices of one shape */
void sn_measure_update(sn_ctx *cx, sn_update_sums *sums, sn_tensor *base, sn_tensor *merged,
                       sn_dtype dtype);

/* Gives a notice if much of the update was lost. */
void sn_report_lost_update(sn_ctx *cx, sn_update_sums sums, sn_dtype dtype);

#endif
