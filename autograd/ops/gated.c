/* The activation of a gated MLP, fused with its multiplication. It never stores f(z).
 *
 *     y = f(z) up,  dz = dy up f'(z),  dup = dy f(z) */
#include "autograd/ops/ops.h"
#include "base/workers.h"

#define PIECE 1024 /* elements, whose f(z) stays in the first-level cache */

enum {
    Z,
    UP
};

/* The arrays are contiguous. Backwards there is no y, and a gradient that is not wanted is NULL. */
typedef struct gating {
    sn_unary activation;
    sn_map_fn *mul;
    const float *z, *up, *dy;
    float *y, *dz, *dup;
} gating;

static void apply(sn_map_fn *fn, int64_t count, float *y, const float *a, const float *b)
{
    const float *operands[] = {a, b};
    fn(count, y, operands, SN_CONSTANTS(0));
}

/* activated: [PIECE] */
static void gate_pieces(const void *job, int64_t begin, int64_t end, float *activated)
{
    const gating *g = job;
    for (int64_t i = begin; i < end; i += PIECE) {
        int64_t count = sn_imin(PIECE, end - i);
        apply(g->activation.value, count, activated, g->z + i, NULL);
        if (g->y)
            apply(g->mul, count, g->y + i, activated, g->up + i);
        if (g->dup)
            apply(g->mul, count, g->dup + i, g->dy + i, activated);
        if (g->dz) {
            const float *from = g->activation.grad_takes_result ? activated : g->z + i;
            apply(g->mul, count, g->dz + i, g->dy + i, g->up + i);
            apply(g->activation.grad, count, g->dz + i, g->dz + i, from);
        }
    }
}

static void run_gating(sn_ctx *cx, gating job, sn_tensor *z, sn_tensor *up)
{
    job.mul = cx->kernels->mul;
    job.z = sn_floats(sn_packed(cx, z));
    job.up = sn_floats(sn_packed(cx, up));
    sn_parallel(cx, gate_pieces, &job, sn_tensor_count(z), sn_grain(1), PIECE);
}

static void gated_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_packed(cx, sn_node_grad(node, 0));
    sn_tensor *z = sn_node_saved(node, Z);
    sn_tensor *dz = sn_node_wants(node, Z) ? sn_empty(cx, SN_F32, z->shape) : NULL;
    sn_tensor *dup = sn_node_wants(node, UP) ? sn_empty(cx, SN_F32, z->shape) : NULL;
    gating job = {.activation = *(const sn_unary *)sn_node_attrs(node),
                  .dy = sn_floats(dy),
                  .dz = sn_floats(dz),
                  .dup = sn_floats(dup)};
    run_gating(cx, job, z, sn_node_saved(node, UP));
    if (dz)
        sn_node_give(cx, node, Z, dz);
    if (dup)
        sn_node_give(cx, node, UP, dup);
}

sn_tensor *sn_gated(sn_ctx *cx, sn_activation activation, sn_tensor *z, sn_tensor *up)
{
    static const sn_op op = {
        .name = "gated", .backward = gated_backward, .attrs_size = sizeof(sn_unary)};
    if (!SN_FLOAT(cx, op.name, z) || !SN_SHAPED(cx, op.name, up, SN_F32, z->shape))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = sn_empty(cx, SN_F32, z->shape);
    gating job = {.activation = sn_activation_kernel(cx->kernels, activation), .y = sn_floats(y)};
    run_gating(cx, job, z, up);
    sn_tensors inputs = SN_TENSORS(z, up);
    return sn_scope_keep(cx, scope, sn_record(cx, &op, y, inputs, inputs, &job.activation));
}
