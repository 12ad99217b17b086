/* What an export's dtype does to the weights. */
#include "models/rounding.h"

#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <math.h>

/* The share of an update whose loss is announced. docs/fine-tuning.md has the measurements. */
#define NOTABLE_LOSS 0.05

#define SAMPLES 65536 /* about so many elements of a large matrix stand for all of it */

static double rounded(sn_dtype dtype, double value)
{
    double element; /* room for one of any dtype */
    sn_store(dtype, &element, 0, value);
    return sn_load(dtype, &element, 0);
}

void sn_check_storable(sn_ctx *cx, const char *path, sn_tensor *weight, sn_dtype dtype)
{
    const float *values = sn_floats(sn_packed(cx, weight));
    if (!values)
        return;
    int64_t count = sn_tensor_count(weight);
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) {
            sn_fail(cx, SN_ERR_NUMERIC,
                    "the weight %s is not finite, as after training that diverged; export an "
                    "earlier checkpoint",
                    path);
            return;
        }
        if (fabsf(values[i]) > largest)
            largest = fabsf(values[i]);
    }
    if (!isfinite(rounded(sn_is_quantised(dtype) ? SN_F16 : dtype, largest)))
        sn_fail(cx, SN_ERR_NUMERIC, "the weight %s reaches %g, which overflows %s; use --dtype %s",
                path, (double)largest, sn_dtype_name(dtype),
                dtype == SN_BF16 ? "f32" : "bf16 or f32");
}

/* Every so many rows of a matrix, rounded to a dtype, as contiguous floats. */
static const float *sample_of(sn_ctx *cx, const sn_tensor *matrix, int64_t step, sn_dtype dtype)
{
    int64_t rows = sn_ceil_div(sn_tensor_dim(matrix, 0), step);
    sn_tensor *sample = sn_copy_as(cx, sn_view_slice(cx, matrix, 0, 0, rows, step), SN_F32);
    return sn_floats(sn_copy_as(cx, sn_copy_as(cx, sample, dtype), SN_F32));
}

void sn_measure_update(sn_ctx *cx, sn_update_sums *sums, sn_tensor *base, sn_tensor *merged,
                       sn_dtype dtype)
{
    int64_t step =
        (sn_tensor_count(base) / SAMPLES) | 1; /* odd, so that it wanders over the heads */
    const float *before = sample_of(cx, base, step, SN_F32);
    const float *after = sample_of(cx, merged, step, SN_F32);
    const float *rounded_before = sample_of(cx, base, step, dtype);
    const float *rounded_after = sample_of(cx, merged, step, dtype);
    if (!sn_ok(cx))
        return;
    int64_t count = sn_ceil_div(base->shape.at[0], step) * base->shape.at[1];
    for (int64_t i = 0; i < count; i++) {
        double update = (double)after[i] - (double)before[i];
        double change = (double)rounded_after[i] - (double)rounded_before[i];
        sums->whole += (double)step * update * update;
        sums->kept += (double)step * change * update;
    }
}

void sn_report_lost_update(sn_ctx *cx, sn_update_sums sums, sn_dtype dtype)
{
    if (sums.whole == 0)
        return;
    double lost = 1 - sums.kept / sums.whole;
    if (lost >= NOTABLE_LOSS)
        sn_notice(cx,
                  "warning: rounding to %s loses %.0f%% of the adapter's update, which is small "
                  "beside the weights; use --dtype %s, or export the adapter alone with --adapter",
                  sn_dtype_name(dtype), 100 * lost, dtype == SN_F16 ? "f32" : "f16 or f32");
}
