#include "tests/support/test.h"

#include "base/shuffle.h"

enum {
    COUNT = 38,
    STEPS = 12
};

/* Steps a matrix and a vector of the same values along one sequence of gradients, and compares them
 * with `update`, in double. Only the matrix decays. */
static void follow(sn_optim *(*make)(sn_module *),
                   void (*update)(double *weight, double *state, double g, double decay, int step))
{
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *params[] = {
        sn_param_new(cx, model, "v", SN_DIMS(COUNT), &(sn_param_opts){.normal = 1}),
        sn_param_new(cx, model, "m", SN_DIMS(2, COUNT / 2), &(sn_param_opts){.normal = 1})};
    double *weights[] = {values_of(params[0]), values_of(params[1])}, state[2][COUNT][2] = {0};
    sn_optim *optim = make(model);
    for (int step = 1; step <= STEPS; step++) {
        for (int p = 0; p < 2; p++) {
            sn_tensor *grad = sn_normal(cx, sn_tensor_shape(params[p]), 1);
            const double *g = values_of(grad);
            sn_backward(cx, params[p], &(sn_backward_opts){.seed = grad});
            for (int i = 0; i < COUNT; i++)
                update(&weights[p][i], state[p][i], g[i], p * 0.3, step);
        }
        sn_optim_step(cx, optim, 0.5);
        expect(!sn_tensor_grad(params[0]));
    }
    for (int p = 0; p < 2; p++)
        expect_close(params[p], sn_tensor_new(cx, SN_F64, sn_tensor_shape(params[p]), weights[p]),
                     1e-6, 0);
}

static sn_optim *make_adamw(sn_module *model)
{
    return sn_adamw_new(
        cx, model, &(sn_adamw_opts){.rate = 0.2, .weight_decay = 0.3, .beta2 = 0.999, .eps = 0.01});
}

static void adamw_update(double *weight, double *moments, double g, double decay, int step)
{
    moments[0] = 0.9 * moments[0] + 0.1 * g;
    moments[1] = 0.999 * moments[1] + 0.001 * g * g;
    *weight -= 0.1 * (decay * *weight + moments[0] / (1 - pow(0.9, step)) /
                                            (sqrt(moments[1] / (1 - pow(0.999, step))) + 0.01));
}

static sn_optim *make_sgd(sn_module *model)
{
    return sn_sgd_new(cx, model, &(sn_sgd_opts){.rate = 0.2, .weight_decay = 0.3, .momentum = 0.8});
}

static void sgd_update(double *weight, double *velocity, double g, double decay, int step)
{
    (void)step;
    *velocity = 0.8 * *velocity + g + decay * *weight;
    *weight -= 0.1 * *velocity;
}

static sn_optim *make_nesterov(sn_module *model)
{
    return sn_sgd_new(cx, model, &(sn_sgd_opts){.rate = 0.2, .momentum = 0.8, .nesterov = true});
}

static void nesterov_update(double *weight, double *velocity, double g, double decay, int step)
{
    (void)decay, (void)step;
    *velocity = 0.8 * *velocity + g;
    *weight -= 0.1 * (g + 0.8 * *velocity);
}

TEST(optimizers_follow_their_formulas_on_every_instruction_set)
{
    for (int k = 0; sn_kernels_available(k); k++) {
        restart((sn_ctx_opts){.kernels = sn_kernels_available(k)});
        follow(make_adamw, adamw_update);
        follow(make_sgd, sgd_update);
        follow(make_nesterov, nesterov_update);
    }
}

/* c = a b, where element (i, j) of b is b[i * down + j * across]. */
static double *product(const double *a, const double *b, int m, int k, int n, int down, int across)
{
    double *c = sn_array(cx, (int64_t)m * n, sizeof *c);
    for (int i = 0; i < m * n; i++)
        for (int j = 0; j < k; j++)
            c[i] += a[i / n * k + j] * b[j * down + i % n * across];
    return c;
}

/* The iteration is the same polynomial of the singular values, whichever side is longer. */
static void orthogonalise(double *x, int rows, int columns)
{
    double squares = 0;
    for (int i = 0; i < rows * columns; i++)
        squares += x[i] * x[i];
    for (int i = 0; i < rows * columns; i++)
        x[i] /= sqrt(squares);
    for (int turn = 0; turn < 5; turn++) {
        const double *gram = product(x, x, rows, columns, rows, 1, columns);
        const double *once = product(gram, x, rows, rows, columns, columns, 1),
                     *twice = product(gram, once, rows, rows, columns, columns, 1);
        for (int i = 0; i < rows * columns; i++)
            x[i] = 3.4445 * x[i] - 4.775 * once[i] + 2.0315 * twice[i];
    }
}

TEST(muon_orthogonalises_wide_and_tall_matrices_and_leaves_the_rest_to_adamw)
{
    enum {
        LAYERS = 3,
        SIZE = 5 * 19
    };
    const int rows[LAYERS] = {5, 19, 5};
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *params[LAYERS], *vector = sn_param_new(cx, model, "v", SN_DIMS(2), NULL);
    double *weights[LAYERS], velocity[LAYERS][SIZE] = {0}, ahead[SIZE];
    for (int p = 0; p < LAYERS; p++) {
        params[p] = sn_module_param(
            cx,
            sn_linear_layer_new(cx, model, sn_format(cx, "%d", p),
                                &(sn_linear_layer_opts){.in = SIZE / rows[p], .out = rows[p]}),
            "weight");
        weights[p] = values_of(params[p]);
    }
    sn_optim *optim = sn_muon_new(
        cx, model,
        &(sn_muon_opts){.rate = 0.2, .weight_decay = 0.3, .momentum = 0.8, .adamw_rate = 0.02});
    for (int step = 0; step < STEPS; step++) {
        for (int p = 0; p < LAYERS; p++) {
            sn_tensor *grad = sn_normal(cx, sn_tensor_shape(params[p]), 1);
            const double *g = values_of(grad);
            sn_backward(cx, params[p], &(sn_backward_opts){.seed = grad});
            for (int i = 0; i < SIZE; i++)
                ahead[i] = g[i] + 0.8 * (velocity[p][i] = 0.8 * velocity[p][i] + g[i]);
            orthogonalise(ahead, rows[p], SIZE / rows[p]);
            for (int i = 0; i < SIZE; i++)
                weights[p][i] -=
                    0.1 * (0.3 * weights[p][i] + (rows[p] == 19 ? sqrt(19 / 5.0) : 1) * ahead[i]);
        }
        sn_backward(cx, vector, &(sn_backward_opts){.seed = VECTOR(7, -3)});
        sn_optim_step(cx, optim, 0.5);
    }
    for (int p = 0; p < LAYERS; p++)
        expect_close(params[p], sn_tensor_new(cx, SN_F64, sn_tensor_shape(params[p]), weights[p]),
                     1e-5, 0);
    expect_values(vector, -0.01f * STEPS, 0.01f * STEPS);

    sn_module_freeze(cx, model, "weight");
    sn_muon_new(cx, model, NULL);
    expect_error(SN_ERR_ARGUMENT, "no matrix of a linear layer trains");
}

TEST(clipping_scales_the_joint_norm_and_an_optimizer_never_steps_under_an_error)
{
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *a = sn_param_new(cx, model, "a", SN_DIMS(1), NULL),
              *b = sn_param_new(cx, model, "b", SN_DIMS(1), NULL);
    sn_optim *sgd = sn_sgd_new(cx, model, NULL);
    sn_backward(cx, sn_add(cx, sn_scale(cx, a, 3), sn_scale(cx, b, 4)), NULL);
    expect_near(sn_clip_grad_norm(cx, model, 10), 5, 0);
    expect_near(sn_clip_grad_norm(cx, model, 1), 5, 0);
    expect_values(sn_tensor_grad(b), 0.8f);

    sn_backward(cx, sn_log(cx, b), NULL);
    sn_clip_grad_norm(cx, model, 1);
    sn_optim_step(cx, sgd, 1);
    expect_error(SN_ERR_NUMERIC, "the gradient of b is not finite");
    expect(largest(a) == 0);
}

TEST(schedules_warm_up_and_then_decay)
{
    const double standard[][2] = {{0, 0.2}, {4, 1}, {40, 1}, {70, 0.5}, {99, 1 / 60.0}};
    for (int i = 0; i < 5; i++)
        expect_near(sn_schedule_factor(NULL, (int64_t)standard[i][0], 100), standard[i][1], 1e-12);
    sn_schedule *cosine = sn_schedule_new(
        cx, &(sn_schedule_opts){.warmup_steps = 10, .floor = 0.1, .decay = SN_DECAY_COSINE});
    expect_near(sn_schedule_factor(cosine, 40, 100), 0.1 + 0.9 * 0.75, 1e-12);
    expect_near(sn_schedule_factor(cosine, 500, 100), 0.1, 1e-12);
    sn_schedule *constant =
        sn_schedule_new(cx, &(sn_schedule_opts){.warmup_share = SN_ZERO, .decay = SN_DECAY_NONE});
    expect(sn_schedule_factor(constant, 0, 100) == 1 &&
           sn_schedule_factor(constant, 99, 100) == 1 &&
           sn_schedule_factor(sn_schedule_new(cx, NULL), 70, 100) ==
               sn_schedule_factor(NULL, 70, 100) &&
           sn_schedule_factor(NULL, 0, 1) == 1);
}

TEST(a_shuffle_is_a_permutation_of_any_length)
{
    for (int64_t count = 1; count < 300; count++) {
        bool seen[300] = {0};
        int64_t fixed = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t place = sn_shuffled(7, i, count);
            expect(place >= 0 && place < count && !seen[place]);
            seen[place] = true;
            fixed += place == i;
        }
        expect(fixed < 8);
    }
}
