/* Optimizers against their formulas in double, clipping, and schedules. */
#include "tests/support/rows.h"

enum {
    COUNT = 38, /* elements in a parameter, so that every vector width leaves a tail */
    STEPS = 12,
};

#define RATE 0.2
#define FACTOR 0.5 /* of the rate, at every step */
#define DECAY 0.3
#define MOMENTUM 0.8

static sn_module *empty_model(void)
{
    return sn_module_new(cx, NULL, NULL, NULL, NULL);
}

/* Gives a parameter a random gradient, and returns its values. */
static const double *give_random_grad(sn_tensor *param)
{
    sn_tensor *grad = sn_normal(cx, sn_tensor_shape(param), 1);
    const double *values = values_of(grad);
    sn_backward(cx, param, &(sn_backward_opts){.seed = grad});
    return values;
}

static sn_tensor *shaped_like(sn_tensor *param, const double *values)
{
    return sn_tensor_new(cx, SN_F64, sn_tensor_shape(param), values);
}

/* AdamW and SGD */

/* One weight of the reference, with the optimizer's state for it. */
typedef struct element {
    double weight;
    double decay;
    double first_moment;
    double second_moment;
    double velocity;
} element;

static sn_optim *make_adamw(sn_module *model)
{
    const sn_adamw_opts opts = {.rate = RATE, .weight_decay = DECAY, .beta2 = 0.999, .eps = 0.01};
    return sn_adamw_new(cx, model, &opts);
}

static void adamw_update(element *e, double grad, int step)
{
    e->first_moment = 0.9 * e->first_moment + 0.1 * grad;
    e->second_moment = 0.999 * e->second_moment + 0.001 * grad * grad;
    double mean = e->first_moment / (1 - pow(0.9, step));
    double mean_square = e->second_moment / (1 - pow(0.999, step));
    e->weight -= RATE * FACTOR * (e->decay * e->weight + mean / (sqrt(mean_square) + 0.01));
}

static sn_optim *make_sgd(sn_module *model)
{
    const sn_sgd_opts opts = {.rate = RATE, .weight_decay = DECAY, .momentum = MOMENTUM};
    return sn_sgd_new(cx, model, &opts);
}

static void sgd_update(element *e, double grad, int step)
{
    (void)step;
    e->velocity = MOMENTUM * e->velocity + grad + e->decay * e->weight;
    e->weight -= RATE * FACTOR * e->velocity;
}

static sn_optim *make_nesterov(sn_module *model)
{
    const sn_sgd_opts opts = {.rate = RATE, .momentum = MOMENTUM, .nesterov = true};
    return sn_sgd_new(cx, model, &opts);
}

static void nesterov_update(element *e, double grad, int step)
{
    (void)step;
    e->velocity = MOMENTUM * e->velocity + grad;
    e->weight -= RATE * FACTOR * (grad + MOMENTUM * e->velocity);
}

typedef struct formula {
    const char *name;
    sn_optim *(*make)(sn_module *model);
    void (*update)(element *e, double grad, int step);
} formula;

static const formula formulas[] = {
    {.name = "AdamW", .make = make_adamw, .update = adamw_update},
    {.name = "SGD with momentum", .make = make_sgd, .update = sgd_update},
    {.name = "SGD after Nesterov", .make = make_nesterov, .update = nesterov_update},
};

/* A parameter, and the same in double. */
typedef struct followed {
    sn_tensor *param;
    element elements[COUNT];
} followed;

static followed follow(sn_module *model, const char *name, sn_dims shape, double decay)
{
    followed both = {.param = sn_param_new(cx, model, name, shape, &(sn_param_opts){.normal = 1})};
    const double *weights = values_of(both.param);
    for (int i = 0; i < COUNT; i++)
        both.elements[i] = (element){.weight = weights[i], .decay = decay};
    return both;
}

static void step_reference(followed *both, const formula *rule, int step)
{
    const double *grad = give_random_grad(both->param);
    for (int i = 0; i < COUNT; i++)
        rule->update(&both->elements[i], grad[i], step);
}

static void expect_agreement(const followed *both)
{
    double weights[COUNT];
    for (int i = 0; i < COUNT; i++)
        weights[i] = both->elements[i].weight;
    expect_close(both->param, shaped_like(both->param, weights), 1e-6, 0);
}

TEST_ROWS(an_optimizer_follows_its_formula_on_every_instruction_set, formulas)
{
    for (int k = 0; sn_kernels_available(k); k++) {
        set_case_name("%s", sn_kernels_available(k));
        restart((sn_ctx_opts){.kernels = sn_kernels_available(k)});
        sn_module *model = empty_model();
        followed vector = follow(model, "v", SN_DIMS(COUNT), 0); /* only a matrix decays */
        followed matrix = follow(model, "m", SN_DIMS(2, COUNT / 2), DECAY);
        sn_optim *optim = row->make(model);
        for (int step = 1; step <= STEPS; step++) {
            step_reference(&vector, row, step);
            step_reference(&matrix, row, step);
            sn_optim_step(cx, optim, FACTOR);
            expect(sn_tensor_grad(vector.param) == NULL);
        }
        expect_agreement(&vector);
        expect_agreement(&matrix);
    }
}

/* Muon */

typedef struct matrix {
    int rows;
    int columns;
    double *at; /* [rows, columns] */
} matrix;

static matrix zero_matrix(int rows, int columns)
{
    double *values = sn_array(cx, (int64_t)rows * columns, sizeof *values);
    return (matrix){.rows = rows, .columns = columns, .at = values};
}

static matrix transposed(matrix a)
{
    matrix b = zero_matrix(a.columns, a.rows);
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.columns; j++)
            b.at[j * a.rows + i] = a.at[i * a.columns + j];
    return b;
}

static matrix product(matrix a, matrix b)
{
    matrix c = zero_matrix(a.rows, b.columns);
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < b.columns; j++)
            for (int k = 0; k < a.columns; k++)
                c.at[i * c.columns + j] += a.at[i * a.columns + k] * b.at[k * b.columns + j];
    return c;
}

/* The iteration is the same polynomial of the singular values, whichever side is longer. */
static void orthogonalise(matrix x)
{
    int count = x.rows * x.columns;
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += x.at[i] * x.at[i];
    for (int i = 0; i < count; i++)
        x.at[i] /= sqrt(squares);
    for (int step = 0; step < 5; step++) {
        matrix gram = product(x, transposed(x));
        matrix once = product(gram, x);
        matrix twice = product(gram, once);
        for (int i = 0; i < count; i++)
            x.at[i] = 3.4445 * x.at[i] - 4.775 * once.at[i] + 2.0315 * twice.at[i];
    }
}

/* The matrix of a linear layer, and Muon's work on it in double. */
typedef struct followed_layer {
    sn_tensor *param;
    double *weights;
    matrix velocity;
    double gain;
} followed_layer;

static followed_layer follow_layer(sn_module *model, const char *name, int out, int in, double gain)
{
    const sn_linear_layer_opts opts = {.in = in, .out = out};
    sn_tensor *param = sn_module_param(cx, sn_linear_layer_new(cx, model, name, &opts), "weight");
    return (followed_layer){.param = param,
                            .weights = values_of(param),
                            .velocity = zero_matrix(out, in),
                            .gain = gain};
}

static void step_muon_reference(const followed_layer *layer)
{
    const double *grad = give_random_grad(layer->param);
    matrix velocity = layer->velocity;
    matrix direction = zero_matrix(velocity.rows, velocity.columns);
    int count = velocity.rows * velocity.columns;
    for (int i = 0; i < count; i++) {
        velocity.at[i] = MOMENTUM * velocity.at[i] + grad[i];
        direction.at[i] = grad[i] + MOMENTUM * velocity.at[i];
    }
    orthogonalise(direction);
    for (int i = 0; i < count; i++)
        layer->weights[i] -=
            RATE * FACTOR * (DECAY * layer->weights[i] + layer->gain * direction.at[i]);
}

static const sn_muon_opts muon_opts = {
    .rate = RATE, .weight_decay = DECAY, .momentum = MOMENTUM, .adamw_rate = 0.02};

TEST(muon_orthogonalises_wide_and_tall_matrices)
{
    sn_module *model = empty_model();
    followed_layer layers[3];
    layers[0] = follow_layer(model, "wide", 5, 19, 1);
    layers[1] = follow_layer(model, "tall", 19, 5, sqrt(19 / 5.0));
    layers[2] = follow_layer(model, "batched_with_wide", 5, 19, 1);
    sn_optim *optim = sn_muon_new(cx, model, &muon_opts);
    for (int step = 1; step <= STEPS; step++) {
        for (int i = 0; i < SN_LENGTH(layers); i++)
            step_muon_reference(&layers[i]);
        sn_optim_step(cx, optim, FACTOR);
    }
    for (int i = 0; i < SN_LENGTH(layers); i++)
        expect_close(layers[i].param, shaped_like(layers[i].param, layers[i].weights), 1e-5, 0);
}

static sn_module *vector_and_layer(void)
{
    sn_module *model = empty_model();
    sn_param_new(cx, model, "v", SN_DIMS(2), NULL);
    sn_linear_layer_new(cx, model, "layer", &(sn_linear_layer_opts){.in = 3, .out = 2});
    return model;
}

/* Under a constant gradient, AdamW moves each weight by the rate. */
TEST(muon_leaves_the_other_parameters_to_adamw_at_its_own_rate)
{
    sn_module *model = vector_and_layer();
    sn_tensor *vector = sn_module_param(cx, model, "v");
    sn_optim *optim = sn_muon_new(cx, model, &muon_opts);
    for (int step = 1; step <= STEPS; step++) {
        give_random_grad(sn_module_param(cx, model, "layer.weight"));
        sn_backward(cx, vector, &(sn_backward_opts){.seed = VECTOR(7, -3)});
        sn_optim_step(cx, optim, FACTOR);
    }
    expect_values(vector, -0.01f * STEPS, 0.01f * STEPS);
}

TEST(muon_refuses_a_model_in_which_no_matrix_trains)
{
    sn_module *model = vector_and_layer();
    sn_module_freeze(cx, model, "weight");
    sn_muon_new(cx, model, NULL);
    expect_error(SN_ERR_ARGUMENT, "no matrix of a linear layer trains");
}

/* Clipping */

/* Its parameters "a" and "b" are zero, and have the gradients 3 and 4. */
static sn_module *model_with_norm_5(void)
{
    sn_module *model = empty_model();
    sn_tensor *a = sn_param_new(cx, model, "a", SN_DIMS(1), NULL);
    sn_tensor *b = sn_param_new(cx, model, "b", SN_DIMS(1), NULL);
    sn_backward(cx, sn_add(cx, sn_scale(cx, a, 3), sn_scale(cx, b, 4)), NULL);
    return model;
}

static const struct {
    const char *name;
    double limit;
    float grad_of_b;
} limits[] = {
    {.name = "a limit above the norm", .limit = 10, .grad_of_b = 4},
    {.name = "a limit below the norm", .limit = 1, .grad_of_b = 0.8f},
};

TEST_ROWS(clipping_returns_the_joint_norm_and_brings_it_within_the_limit, limits)
{
    sn_module *model = model_with_norm_5();
    expect_near(sn_clip_grad_norm(cx, model, row->limit), 5, 0);
    expect_values(sn_tensor_grad(sn_module_param(cx, model, "b")), row->grad_of_b);
}

TEST(an_optimizer_does_not_step_after_clipping_has_refused_a_gradient)
{
    sn_module *model = model_with_norm_5();
    sn_optim *sgd = sn_sgd_new(cx, model, NULL);
    sn_backward(cx, sn_log(cx, sn_module_param(cx, model, "b")), NULL);
    sn_clip_grad_norm(cx, model, 1);
    sn_optim_step(cx, sgd, 1);
    expect_error(SN_ERR_NUMERIC, "the gradient of b is not finite");
    expect(largest(sn_module_param(cx, model, "a")) == 0);
}

/* Schedules */

static const struct {
    const char *name;
    int64_t step; /* of 100 */
    double factor;
} default_factors[] = {
    {.name = "the first step", .step = 0, .factor = 0.2},
    {.name = "the end of the warm-up", .step = 4, .factor = 1},
    {.name = "the end of the plateau", .step = 40, .factor = 1},
    {.name = "half way down", .step = 70, .factor = 0.5},
    {.name = "the last step", .step = 99, .factor = 1 / 60.0},
};

TEST_ROWS(the_default_schedule_warms_up_and_then_decays, default_factors)
{
    expect_near(sn_schedule_factor(NULL, row->step, 100), row->factor, 1e-12);
}

TEST(a_schedule_without_options_is_the_default_one)
{
    sn_schedule *schedule = sn_schedule_new(cx, NULL);
    expect(sn_schedule_factor(schedule, 70, 100) == sn_schedule_factor(NULL, 70, 100));
}

TEST(a_schedule_of_one_step_has_the_full_rate)
{
    expect(sn_schedule_factor(NULL, 0, 1) == 1);
}

TEST(a_cosine_decays_to_its_floor_and_stays_there)
{
    const sn_schedule_opts opts = {.warmup_steps = 10, .floor = 0.1, .decay = SN_DECAY_COSINE};
    sn_schedule *cosine = sn_schedule_new(cx, &opts);
    expect_near(sn_schedule_factor(cosine, 40, 100), 0.1 + 0.9 * 0.75, 1e-12);
    expect_near(sn_schedule_factor(cosine, 500, 100), 0.1, 1e-12);
}

TEST(a_schedule_without_warm_up_or_decay_is_constant)
{
    const sn_schedule_opts opts = {.warmup_share = SN_ZERO, .decay = SN_DECAY_NONE};
    sn_schedule *constant = sn_schedule_new(cx, &opts);
    expect(sn_schedule_factor(constant, 0, 100) == 1);
    expect(sn_schedule_factor(constant, 99, 100) == 1);
}
