/* The kernels on four-lane vectors in plain GNU C, for any processor. */

#define LANES 4
#define PANEL_VECTORS 2
#define PREFERS_BLAS true /* which may use instructions that these kernels do not */

#include "tensor/cpu/four_lanes.h"

INLINE vec vfma(vec a, vec b, vec c)
{
    return a * b + c;
}

#include "tensor/cpu/kernels/table.h"

const sn_kernels sn_kernels_portable = KERNEL_TABLE("portable");
