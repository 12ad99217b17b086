/* Facts about OpenBLAS that its header does not give, for the products and the command's start. */
#ifndef SN_BASE_BLAS_H
#define SN_BASE_BLAS_H

#include <stdint.h>

/* openblas_get_parallel() */
enum {
    SN_BLAS_SERIAL_BUILD,
    SN_BLAS_PTHREAD_BUILD,
    SN_BLAS_OPENMP_BUILD
};

/* OpenBLAS maps a buffer for each call that is under way, keeps it for later calls, and tries for
 * ever if the system refuses one. So under a limit we call it only when there is room. */
#define SN_BLAS_BUFFER_MIB 129
#define SN_BLAS_BUFFER_BYTES ((int64_t)SN_BLAS_BUFFER_MIB << 20)

#endif
