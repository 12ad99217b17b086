/* Products by each table of kernels, in GFLOP/s on all cores. The portable table's are OpenBLAS's,
 * so this is the evidence for the rule that chooses between the two.
 *
 * With --json it gives one rate, of a linear layer's three products, as torch_products.py does. */
#include "base/common.h"
#include "base/os.h"
#include "bench/measure.h"
#include "bench/program.h"

#include <math.h>
#include <string.h>

#define SECONDS_EACH 0.5
#define LAYER_CALLS 15

/* [m, k] times [n, k] transposed. */
typedef struct product {
    int m;
    int n;
    int k;
} product;

static const product products[] = {
    {.m = 252, .n = 48, .k = 48},      {.m = 768, .n = 512, .k = 128},
    {.m = 252, .n = 3072, .k = 768},   {.m = 2040, .n = 1536, .k = 384},
    {.m = 2040, .n = 2048, .k = 2048}, {.m = 8, .n = 3072, .k = 768},
};

/* Of the fastest of many calls; NaN if they failed. */
static double gflops(const char *kernels, product size)
{
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.kernels = kernels});
    sn_tensor *x = sn_normal(cx, SN_DIMS(size.m, size.k), 1);
    sn_tensor *weight = sn_normal(cx, SN_DIMS(size.n, size.k), 1);
    double fastest = INFINITY;
    sn_scope scope = sn_scope_open(cx);
    double deadline = sn_seconds() + SECONDS_EACH;
    while (sn_seconds() < deadline) {
        double began = sn_seconds();
        sn_linear(cx, x, weight, NULL, NULL);
        fastest = fmin(fastest, sn_seconds() - began);
        sn_scope_close(cx, scope);
    }
    bool succeeded = sn_ok(cx);
    sn_ctx_free(cx);
    double flops = 2.0 * size.m * size.n * size.k;
    return succeeded ? 1e-9 * flops / fastest : NAN;
}

static int print_rate_of_layer(void)
{
    const product size = {.m = 2048, .n = 1536, .k = 384};
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_tensor *x = sn_require_grad(cx, sn_normal(cx, SN_DIMS(size.m, size.k), 1), true);
    sn_tensor *weight = sn_require_grad(cx, sn_normal(cx, SN_DIMS(size.n, size.k), 1), true);
    sn_backward_opts opts = {.seed = sn_normal(cx, SN_DIMS(size.m, size.n), 1)};
    double seconds[LAYER_CALLS];
    sn_scope scope = sn_scope_open(cx);
    for (int i = 0; i < LAYER_CALLS; i++) {
        double began = sn_seconds();
        sn_backward(cx, sn_linear(cx, x, weight, NULL, NULL), &opts);
        seconds[i] = sn_seconds() - began;
        sn_scope_close(cx, scope);
    }
    printf("%.1f\n", 6e-9 * size.m * size.n * size.k / median(seconds, LAYER_CALLS));
    return finish(cx);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--json") == 0)
        return print_rate_of_layer();
    printf("%-20s", "M x N x K");
    for (int table = 0; sn_kernels_available(table); table++) {
        bool is_portable = sn_kernels_available(table + 1) == NULL;
        printf("%10s", is_portable ? "OpenBLAS" : sn_kernels_available(table));
    }
    putchar('\n');

    for (int i = 0; i < SN_LENGTH(products); i++) {
        product size = products[i];
        printf("%4d x %4d x %4d  ", size.m, size.n, size.k);
        for (int table = 0; sn_kernels_available(table); table++)
            printf("%10.0f", gflops(sn_kernels_available(table), size));
        putchar('\n');
    }
    return 0;
}
