/* What an export's dtype does to the weights. */
#include "models/rounding.h"

#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <math.h>

/* The share of an update whose loss is announced. docs/fine-tuning.md has the measurements. */
#define NOTABLE_LOSS 0.05

#define SAMPLES 16384 /* about so many elements of a large matrix stand for all of it */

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
    if (!isfinite(rounded(dtype, largest)))
        sn_fail(cx, SN_ERR_NUMERIC, "the weight %s reaches %g, which overflows %s; use --dtype %s",
                path, (double)largest, sn_dtype_name(dtype),
                dtype == SN_F16 ? "bf16 or f32" : "f32");
}

void sn_measure_update(sn_ctx *cx, sn_update_sums *sums, sn_tensor *base, sn_tensor *merged,
                       sn_dtype dtype)
{
    const float *before = sn_floats(sn_packed(cx, base));
    const float *after = sn_floats(sn_packed(cx, merged));
    if (!sn_ok(cx))
        return;
    int64_t count = sn_tensor_count(base);
    int64_t stride = (count / SAMPLES) | 1; /* odd, so that it wanders over the columns */
    for (int64_t i = 0; i < count; i += stride) {
        double update = (double)after[i] - (double)before[i];
        double change = rounded(dtype, after[i]) - rounded(dtype, before[i]);
        sums->whole += (double)stride * update * update;
        sums->kept += (double)stride * change * update;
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
                  sn_dtype_name(dtype), 100 * lost, dtype == SN_BF16 ? "f16 or f32" : "f32");
}
