/* The kernels for NEON, which every aarch64 processor has. */
#include <arm_neon.h>

#define LANES 4
#define PANEL_VECTORS 4
#define PREFERS_BLAS true /* ours has not been timed against its kernels for these processors */

#include "tensor/cpu/four_lanes.h"

INLINE vec vfma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

#include "tensor/cpu/kernels/table.h"

const sn_kernels sn_kernels_neon = KERNEL_TABLE("neon");
