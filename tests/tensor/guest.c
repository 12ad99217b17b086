/* Sennit inside another program. `make test-blas` runs these with each build of OpenBLAS, and
 * `make sanitize-threads` under ThreadSanitizer. */
#include "tests/support/runs.h"

#include <float.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

int openblas_get_parallel(void);
int openblas_get_num_threads(void);
void openblas_set_num_threads(int threads);

#define SIDE 300
#define ELEMENTS ((int64_t)SIDE * SIDE)
#define CONTEXTS 3

/* The largest error in some products that OpenBLAS takes, on the diagonal, against doubles. */
static void *multiply(void *result)
{
    sn_ctx *own = sn_ctx_new(&(sn_ctx_opts){.threads = 2, .kernels = "portable"});
    double *a = sn_array(own, ELEMENTS, sizeof *a);           /* [SIDE, SIDE] */
    double *square = sn_array(own, ELEMENTS, sizeof *square); /* [SIDE, SIDE] */
    double max_error = 0;
    for (int turn = 0; turn < 20 && sn_error(own) == SN_OK; turn++) {
        sn_tensor *x = sn_normal(own, SN_DIMS(SIDE, SIDE), 1);
        sn_tensor_read(own, x, SN_F64, a, ELEMENTS);
        sn_tensor_read(own, sn_matmul(own, x, x), SN_F64, square, ELEMENTS);
        for (int i = 0; i < SIDE; i++) {
            double error = square[i * SIDE + i];
            for (int k = 0; k < SIDE; k++)
                error -= a[i * SIDE + k] * a[k * SIDE + i];
            if (isnan(error) || fabs(error) > max_error)
                max_error = fabs(error);
        }
    }
    *(double *)result = sn_error(own) == SN_OK ? max_error : NAN;
    sn_ctx_free(own);
    return NULL;
}

static void side_by_side(void *(*work)(void *), double *results)
{
    pthread_t threads[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++)
        expect(pthread_create(&threads[i], NULL, work, &results[i]) == 0);
    for (int i = 0; i < CONTEXTS; i++)
        pthread_join(threads[i], NULL);
}

TEST(contexts_side_by_side_get_right_and_equal_products_from_openblas)
{
    const char *wanted = getenv("OPENBLAS_BUILD");
    const char *const *builds = SN_NAMES("serial", "pthread", "openmp");
    if (wanted)
        expect(sn_name_index(builds, wanted) == openblas_get_parallel());
    double errors[CONTEXTS];
    side_by_side(multiply, errors);
    expect(errors[0] > 0);
    expect(errors[0] < 2e-4);
    for (int i = 1; i < CONTEXTS; i++)
        expect(errors[i] == errors[0]);
}

static void *train(void *crc)
{
    sn_ctx *own = sn_ctx_new(&(sn_ctx_opts){.threads = 3});
    sn_module *model = sn_lm_new(
        own, &(sn_lm_opts){.layers = 2, .width = 32, .heads = 2, .seq = 64, .dropout = 0.1});
    sn_data *data = sn_data_open(own, "README.md", &(sn_data_opts){.seq = 64});
    sn_optim *optim = sn_muon_new(own, model, NULL);
    sn_trainer_opts opts = {.model = model, .optim = optim, .data = data, .steps = 3};
    sn_trainer_fit(own, sn_trainer_new(own, &opts));
    *(double *)crc = sn_dict_crc32(own, sn_module_params(own, model));
    sn_ctx_free(own);
    return NULL;
}

TEST(contexts_side_by_side_train_to_the_bits_of_one_alone)
{
    double alone;
    train(&alone);
    expect(alone != 0);
    double crcs[CONTEXTS];
    side_by_side(train, crcs);
    for (int i = 0; i < CONTEXTS; i++)
        expect(crcs[i] == alone);
}

static void multiply_once(bool keep_blas_threads)
{
    restart(
        (sn_ctx_opts){.threads = 1, .kernels = "portable", .keep_blas_threads = keep_blas_threads});
    expect_values(sn_matmul(cx, VECTOR(1, 2), VECTOR(3, 4)), 11);
}

TEST(openblas_keeps_its_thread_count_when_asked)
{
    openblas_set_num_threads(2);
    int before = openblas_get_num_threads();
    multiply_once(true);
    expect(openblas_get_num_threads() == before);
}

TEST(openblas_is_otherwise_set_to_one_thread)
{
    openblas_set_num_threads(2);
    multiply_once(false);
    expect(openblas_get_num_threads() == 1);
}

TEST(a_new_context_works_in_a_forked_child)
{
    sn_exp(cx, NORMAL(100000)); /* so that there are workers to lose */
    double expected;
    multiply(&expected);
    expect(expected > 0);
    pid_t child = fork();
    if (child == 0) {
        alarm(600);
        double found;
        multiply(&found);
        sn_ctx_free(cx);
        _exit(found == expected ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = 1;
    expect(waitpid(child, &status, 0) == child);
    expect(status == 0);
}

static bool is_running(const char *thread)
{
    FILE *file = fopen(sn_format(cx, "/proc/self/task/%s/stat", thread), "r");
    if (!file)
        return false;
    char line[256];
    bool running = fgets(line, sizeof line, file) && strstr(line, ") R ");
    fclose(file);
    return running;
}

typedef struct census {
    int threads;
    int running;
} census;

static census count_threads(void)
{
    census counted = {0};
    for (const char *const *thread = sn_list_folder(cx, "/proc/self/task"); *thread; thread++) {
        counted.threads++;
        if (is_running(*thread))
            counted.running++;
    }
    return counted;
}

TEST(idle_workers_go_to_sleep)
{
    restart((sn_ctx_opts){.threads = 4});
    sn_exp(cx, NORMAL(100000));
    census counted = count_threads();
    for (int tries = 1; tries < 1000 && counted.running > 1; tries++) {
        usleep(10000);
        counted = count_threads();
    }
    expect(counted.threads >= 4);
    expect(counted.running <= 1);
}

TEST(the_moments_of_an_unused_row_reach_zero_without_becoming_denormal)
{
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *table = sn_param_new(cx, model, "w", SN_DIMS(2, 3), &(sn_param_opts){.normal = 1});
    sn_optim *optim = sn_adamw_new(cx, model, NULL);
    sn_tensor *moments = sn_dict_tensor(cx, sn_optim_state(cx, optim), "first.w");
    sn_tensor *moment = sn_select(cx, sn_select(cx, moments, 0, 0), 0, 0);
    sn_scope scope = sn_scope_open(cx);
    for (int step = 0; step < 2000; step++) {
        int32_t row = step == 0 ? 0 : 1;
        sn_backward(cx, TOTAL(sn_embedding(cx, table, IDS(row))), NULL);
        sn_optim_step(cx, optim, 1);
        if (sn_item(cx, moment) == 0)
            expect(step > 500);
        else
            expect(sn_item(cx, moment) >= FLT_MIN);
        sn_scope_close(cx, scope);
    }
    expect(sn_item(cx, moment) == 0);
    volatile float tiny = FLT_MIN;
    expect(tiny / 4 > 0); /* the host has its denormals back */
}
