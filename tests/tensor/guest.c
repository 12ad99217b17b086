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

enum {
    SIDE = 300,
    CONTEXTS = 3
};

/* The largest error in some products that OpenBLAS takes, on the diagonal, against doubles. */
static void *multiply(void *worst)
{
    sn_ctx *c = sn_ctx_new(&(sn_ctx_opts){.threads = 2, .kernels = "portable"});
    double *a = sn_array(c, (int64_t)SIDE * SIDE, sizeof *a),
           *product = sn_array(c, (int64_t)SIDE * SIDE, sizeof *a), error = 0;
    for (int turn = 0; turn < 20 && sn_error(c) == SN_OK; turn++) {
        sn_tensor *x = sn_normal(c, SN_DIMS(SIDE, SIDE), 1);
        sn_tensor_read(c, x, SN_F64, a, (int64_t)SIDE * SIDE);
        sn_tensor_read(c, sn_matmul(c, x, x), SN_F64, product, (int64_t)SIDE * SIDE);
        for (int i = 0; i < SIDE; i++) {
            double difference = product[i * SIDE + i];
            for (int k = 0; k < SIDE; k++)
                difference -= a[i * SIDE + k] * a[k * SIDE + i];
            error = fabs(difference) <= error ? error : fabs(difference);
        }
    }
    *(double *)worst = sn_error(c) == SN_OK ? error : NAN;
    sn_ctx_free(c);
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
    expect(!wanted || sn_name_index(SN_NAMES("serial", "pthread", "openmp"), wanted) ==
                          openblas_get_parallel());
    double errors[CONTEXTS];
    side_by_side(multiply, errors);
    for (int i = 0; i < CONTEXTS; i++)
        expect(errors[i] == errors[0] && errors[i] > 0 && errors[i] < 2e-4);
}

static void *train(void *crc)
{
    sn_ctx *c = sn_ctx_new(&(sn_ctx_opts){.threads = 3});
    sn_module *model = sn_lm_new(
        c, &(sn_lm_opts){.layers = 2, .width = 32, .heads = 2, .seq = 64, .dropout = 0.1});
    sn_data *data = sn_data_open(c, "README.md", &(sn_data_opts){.seq = 64});
    sn_trainer_fit(c, sn_trainer_new(c, &(sn_trainer_opts){.model = model,
                                                           .optim = sn_muon_new(c, model, NULL),
                                                           .data = data,
                                                           .steps = 3}));
    *(double *)crc = sn_dict_crc32(c, sn_module_params(c, model));
    sn_ctx_free(c);
    return NULL;
}

TEST(contexts_side_by_side_train_to_the_bits_of_one_alone)
{
    double alone, crcs[CONTEXTS];
    train(&alone);
    side_by_side(train, crcs);
    for (int i = 0; i < CONTEXTS; i++)
        expect(crcs[i] == alone && alone != 0);
}

TEST(openblas_keeps_its_thread_count_only_when_asked)
{
    for (int keep = 1; keep >= 0; keep--) {
        openblas_set_num_threads(2);
        int before = openblas_get_num_threads();
        restart((sn_ctx_opts){.threads = 1, .kernels = "portable", .keep_blas_threads = keep});
        expect_values(sn_matmul(cx, VECTOR(1, 2), VECTOR(3, 4)), 11);
        expect(openblas_get_num_threads() == (keep ? before : 1));
    }
}

TEST(a_new_context_works_in_a_forked_child)
{
    double expected, found;
    sn_exp(cx, NORMAL(100000)); /* so that there are workers to lose */
    multiply(&expected);
    pid_t child = fork();
    if (child == 0) {
        alarm(600);
        multiply(&found);
        sn_ctx_free(cx);
        _exit(found != expected);
    }
    int status = 1;
    expect(waitpid(child, &status, 0) == child && status == 0 && expected > 0);
}

static int64_t running_threads(void)
{
    int64_t running = 0;
    for (const char *const *task = sn_list_folder(cx, "/proc/self/task"); *task; task++) {
        char line[256] = "";
        FILE *file = fopen(sn_format(cx, "/proc/self/task/%s/stat", *task), "r");
        running += file && fgets(line, sizeof line, file) && strstr(line, ") R ");
        if (file)
            fclose(file);
    }
    return running;
}

TEST(idle_workers_go_to_sleep)
{
    restart((sn_ctx_opts){.threads = 4});
    sn_exp(cx, NORMAL(100000));
    int tries = 1000;
    while (running_threads() > 1 && --tries > 0)
        usleep(10000);
    expect(tries > 0 && sn_list_folder(cx, "/proc/self/task")[3]);
}

TEST(the_moments_of_an_unused_row_reach_zero_without_becoming_denormal)
{
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *table = sn_param_new(cx, model, "w", SN_DIMS(2, 3), &(sn_param_opts){.normal = 1});
    sn_optim *optim = sn_adamw_new(cx, model, NULL);
    sn_tensor *moment = sn_select(
        cx, sn_select(cx, sn_dict_tensor(cx, sn_optim_state(cx, optim), "first.w"), 0, 0), 0, 0);
    sn_scope scope = sn_scope_open(cx);
    for (int step = 0; step < 2000; step++, sn_scope_close(cx, scope)) {
        sn_backward(cx, TOTAL(sn_embedding(cx, table, IDS(step > 0))), NULL);
        sn_optim_step(cx, optim, 1);
        expect(sn_item(cx, moment) >= FLT_MIN || (step > 500 && sn_item(cx, moment) == 0));
    }
    volatile float tiny = FLT_MIN;
    expect(sn_item(cx, moment) == 0 && tiny / 4 > 0);
}
