/* Products by each table of kernels, in GFLOP/s on all cores. The portable table's are OpenBLAS's,
 * so this is the evidence for the rule that chooses between the two. */
#include "base/os.h"

#include <sennit/sennit.h>

#include <math.h>

static double gflops(const char *kernels, int64_t m, int64_t n, int64_t k)
{
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.kernels = kernels});
    sn_tensor *x = sn_normal(cx, SN_DIMS(m, k), 1), *weight = sn_normal(cx, SN_DIMS(n, k), 1);
    double best = INFINITY;
    sn_scope scope = sn_scope_open(cx);
    for (double end = sn_seconds() + 0.5, began; (began = sn_seconds()) < end;
         sn_scope_close(cx, scope)) {
        sn_linear(cx, x, weight, NULL, NULL);
        best = fmin(best, sn_seconds() - began);
    }
    best = sn_error(cx) == SN_OK ? best : NAN;
    sn_ctx_free(cx);
    return 2e-9 * (double)(m * n * k) / best;
}

int main(void)
{
    static const int shapes[][3] = {{252, 48, 48},     {768, 512, 128},    {252, 3072, 768},
                                    {2040, 1536, 384}, {2040, 2048, 2048}, {8, 3072, 768}};
    printf("%-20s", "M x N x K");
    for (int t = 0; sn_kernels_available(t); t++)
        printf("%10s", sn_kernels_available(t + 1) ? sn_kernels_available(t) : "OpenBLAS");
    for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++) {
        printf("\n%4d x %4d x %4d  ", shapes[s][0], shapes[s][1], shapes[s][2]);
        for (int t = 0; sn_kernels_available(t); t++)
            printf("%10.0f",
                   gflops(sn_kernels_available(t), shapes[s][0], shapes[s][1], shapes[s][2]));
    }
    putchar('\n');
    return 0;
}
