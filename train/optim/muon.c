/* Muon. The matrix of a linear or recurrent layer moves along its Nesterov momentum, after a
 * Newton-Schulz iteration has brought the singular values of that near 1. With gradient g:
 *
 *     v = momentum v + g
 *     d = orthogonalise(g + momentum v)
 *     w = (1 - rate decay) w - rate sqrt(max(1, rows / columns)) d
 *
 * Every other parameter gets AdamW. */
#include "train/optim/adamw.h"

#include "base/strings.h"
#include "nn/layers.h"
#include "nn/sequence.h"

#include <math.h>

#define DEFAULT_RATE 0.02
#define DEFAULT_MOMENTUM 0.9
#define DEFAULT_ADAMW_RATE 0.01

#define NEWTON_SCHULZ_STEPS 5
#define MIN_NORM 1e-30

/* Small matrices of one shape go through the products together, up to these sizes. */
#define BATCH_ELEMENTS (1 << 19)
#define MAX_BATCH 16

/* A parameter has the one or the other. */
typedef struct buffers {
    sn_tensor *velocity;
    sn_adam_moments moments;
} buffers;

typedef struct muon {
    double momentum;
    double adamw_rate;
    sn_adam_settings adam;
    buffers buffers[]; /* [params] */
} muon;

/* Each step of the iteration makes x into (a + b A + c A^2) x, where A = x x'.
 * x, result: [batch, rows, columns], with rows <= columns */
static sn_tensor *orthogonalise(sn_ctx *cx, sn_tensor *x)
{
    const double a = 3.4445;
    const double b = -4.775;
    const double c = 2.0315;
    sn_scope outer = sn_scope_open(cx);
    int64_t rows = sn_tensor_dim(x, 1);
    sn_tensor *across = sn_arange(cx, SN_F32, rows);
    sn_tensor *down = sn_view_reshape(cx, across, SN_DIMS(rows, 1));
    sn_tensor *identity = sn_equal(cx, across, down); /* [rows, rows] */

    sn_tensor *norms = sn_l2_norm(cx, x, SN_DIMS(1, 2), true); /* [batch, 1, 1] */
    norms = sn_clamp(cx, norms, MIN_NORM, INFINITY);
    x = sn_mul(cx, x, sn_div(cx, sn_scalar(cx, 1), norms));

    sn_scope scope = sn_scope_open(cx);
    for (int step = 0; step < NEWTON_SCHULZ_STEPS; step++) {
        /* The same polynomial, as c (A + b / 2c)^2 + a - b^2 / 4c, needs fewer passes. */
        sn_tensor *shifted = sn_matmul(cx, x, sn_view_transpose(cx, x)); /* [batch, rows, rows] */
        sn_accumulate(cx, shifted, identity, b / (2 * c));
        sn_tensor *polynomial = sn_scale(cx, sn_matmul(cx, shifted, shifted), c);
        sn_accumulate(cx, polynomial, identity, a - b * b / (4 * c));
        x = sn_scope_keep(cx, scope, sn_matmul(cx, polynomial, x));
    }
    return sn_scope_keep(cx, outer, x);
}

/* g + momentum v, for the v that this step will leave. It is gathered from all shards. */
static sn_tensor *nesterov_momentum(sn_ctx *cx, const sn_optim *optim, int64_t index,
                                    double grad_scale)
{
    const muon *self = optim->self;
    sn_tensor *param = sn_optim_param(optim, index);
    sn_tensor *ahead = sn_scale(cx, sn_tensor_grad(param), (1 + self->momentum) * grad_scale);
    sn_accumulate(cx, ahead, self->buffers[index].velocity, self->momentum * self->momentum);
    if (ahead)
        ahead->shard = param->shard;
    return sn_unshard(cx, ahead);
}

static bool needs_direction(const sn_optim *optim, sn_tensor *const *directions, int64_t index)
{
    const muon *self = optim->self;
    return self->buffers[index].velocity && sn_tensor_grad(sn_optim_param(optim, index)) &&
           !directions[index];
}

typedef struct matrix_batch {
    sn_dims shape; /* of each whole matrix */
    int64_t count;
    int64_t indices[MAX_BATCH];
} matrix_batch;

/* Matrix `first`, and some later ones of its shape that still need a direction. */
static matrix_batch batch_from(const sn_optim *optim, sn_tensor *const *directions, int64_t first)
{
    matrix_batch batch = {.shape = sn_tensor_whole_shape(sn_optim_param(optim, first))};
    int64_t elements = batch.shape.at[0] * batch.shape.at[1];
    int64_t max_count = sn_imin(sn_ceil_div(BATCH_ELEMENTS, elements), MAX_BATCH);
    for (int64_t i = first; i < sn_dict_count(optim->params) && batch.count < max_count; i++) {
        if (!needs_direction(optim, directions, i))
            continue;
        if (sn_same_dims(batch.shape, sn_tensor_whole_shape(sn_optim_param(optim, i))))
            batch.indices[batch.count++] = i;
    }
    return batch;
}

static void find_batch_directions(sn_ctx *cx, const sn_optim *optim, const matrix_batch *batch,
                                  double grad_scale, sn_tensor **directions)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *momenta[MAX_BATCH];
    for (int64_t i = 0; i < batch->count; i++)
        momenta[i] = nesterov_momentum(cx, optim, batch->indices[i], grad_scale);
    sn_tensor *x = sn_stack(cx, (sn_tensors){batch->count, momenta}, 0); /* [count, out, in] */

    bool tall = batch->shape.at[0] > batch->shape.at[1];
    if (tall)
        x = sn_view_transpose(cx, orthogonalise(cx, sn_view_transpose(cx, x)));
    else
        x = orthogonalise(cx, x);
    x = sn_scope_keep(cx, scope, x);

    for (int64_t i = 0; i < batch->count; i++) {
        int64_t index = batch->indices[i];
        sn_tensor *whole = sn_select(cx, x, 0, i);
        directions[index] = sn_matching_shard(cx, whole, sn_optim_param(optim, index));
    }
}

/* The direction of each matrix that has a gradient, and NULL for the others. result: [params] */
static void *find_directions(sn_ctx *cx, const sn_optim *optim, double grad_scale)
{
    int64_t count = sn_dict_count(optim->params);
    sn_tensor **directions = sn_array(cx, count, sizeof(sn_tensor *));
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        if (!needs_direction(optim, directions, i))
            continue;
        matrix_batch batch = batch_from(optim, directions, i);
        find_batch_directions(cx, optim, &batch, grad_scale, directions);
    }
    return directions;
}

/* y = keep y + factor x, in place and without allocating. */
static void blend(sn_ctx *cx, sn_tensor *y, double keep, sn_tensor *x, double factor)
{
    if (keep != 1)
        sn_map_into(cx, cx->kernels->scale, y, SN_TENSORS(y), SN_CONSTANTS((float)keep));
    sn_map_into(cx, cx->kernels->add_scaled, y, SN_TENSORS(y, x), SN_CONSTANTS((float)factor));
}

static void update(sn_ctx *cx, const sn_optim *optim, int64_t index, const sn_optim_step_args *step)
{
    const muon *self = optim->self;
    const buffers *own = &self->buffers[index];
    if (!own->velocity) {
        double adamw_rate = self->adamw_rate * step->rate_factor;
        sn_adamw_update(cx, optim, index, self->adam, own->moments, adamw_rate, step->grad_scale);
        return;
    }
    sn_tensor *const *directions = step->prepared;
    sn_tensor *param = sn_optim_param(optim, index);
    sn_dims shape = sn_tensor_whole_shape(param);
    double gain = sqrt(fmax(1, (double)shape.at[0] / (double)shape.at[1]));
    double rate = optim->rate * step->rate_factor;
    blend(cx, own->velocity, self->momentum, sn_tensor_grad(param), step->grad_scale);
    blend(cx, param, 1 - rate * optim->weight_decay, directions[index], -rate * gain);
}

/* The tracked matrices of linear and recurrent layers, by path. It is an error if there is none. */
static const sn_dict *tracked_matrices(sn_ctx *cx, const char *what, sn_module *model)
{
    const sn_dict *layers = sn_linear_layers(cx, model);
    sn_dict *matrices = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(layers); i++) {
        sn_tensor *weight = sn_dict_tensor_at(layers, i);
        const char *path = sn_format(cx, "%s.weight", sn_dict_name(layers, i));
        if (sn_is_tracked(weight))
            sn_dict_set_tensor(cx, matrices, path, weight);
    }
    const sn_dict *recurrent = sn_recurrent_matrices(cx, model);
    for (int64_t i = 0; i < sn_dict_count(recurrent); i++) {
        sn_tensor *weight = sn_dict_tensor_at(recurrent, i);
        if (sn_is_tracked(weight))
            sn_dict_set_tensor(cx, matrices, sn_dict_name(recurrent, i), weight);
    }
    if (sn_dict_count(matrices) == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: no matrix of a linear layer trains; use AdamW", what);
    return matrices;
}

static void set_up(sn_ctx *cx, sn_optim *optim, const sn_muon_opts *opts, const sn_dict *matrices)
{
    muon *self = optim->self;
    for (int64_t i = 0; i < sn_dict_count(optim->params); i++) {
        if (sn_dict_kind(matrices, sn_dict_name(optim->params, i)))
            self->buffers[i].velocity = sn_optim_buffer_new(cx, optim, "velocity", i);
        else
            self->buffers[i].moments = sn_adam_moments_new(cx, optim, i);
    }
    sn_adam_settle(cx, optim, &self->adam);
    self->momentum = sn_real_or(opts->momentum, DEFAULT_MOMENTUM);
    self->adamw_rate = sn_real_or(opts->adamw_rate, DEFAULT_ADAMW_RATE);
    sn_dict_set_real(cx, optim->state, "momentum", self->momentum);
    sn_dict_set_real(cx, optim->state, "adamw_rate", self->adamw_rate);
}

sn_optim *sn_muon_new_sized(sn_ctx *cx, sn_module *model, const sn_muon_opts *opts, size_t size)
{
    static const sn_optim_class type = {
        .name = "muon", .prepare = find_directions, .update = update};
    sn_muon_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) ||
        !sn_check_fraction(cx, type.name, "momentum", o.momentum) ||
        !sn_check_magnitude(cx, type.name, "adamw_rate", o.adamw_rate) ||
        !SN_GIVEN(cx, type.name, model))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *matrices = tracked_matrices(cx, type.name, model);
    double rate = sn_real_or(o.rate, DEFAULT_RATE);
    sn_optim *optim =
        sn_optim_new(cx, &type, model, rate, o.weight_decay, sizeof(muon), sizeof(buffers));
    if (optim)
        set_up(cx, optim, &o, matrices);
    return sn_scope_keep(cx, scope, optim);
}
