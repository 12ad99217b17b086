/* Checks that run on every rank of an mpirun: worker TENSOR_RANKS FOLDER. ranks.c starts them. */
#include <sennit/mpi.h>
#include <sennit/sennit.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

static sn_ctx *cx, *alone; /* one rank of many, and a single process to compare with */

#define CHECK(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

static void give_up(int line, const char *condition)
{
    fprintf(stderr, "rank %ld, line %d: %s is false. %s%s\n", (long)sn_rank(cx, SN_GROUP_WORLD),
            line, condition, sn_error_message(cx), sn_error_message(alone));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static double largest(sn_tensor *t)
{
    return sn_item(alone, sn_max(alone, sn_abs(alone, t), SN_ALL_AXES, false));
}

/* This rank's slice against the same part of the single process's tensor. */
static bool matches(sn_tensor *slice, sn_tensor *whole)
{
    for (int64_t axis = 0; axis < sn_tensor_shape(whole).rank; axis++) {
        int64_t size = sn_tensor_dim(slice, axis), first = sn_tensor_dim(whole, axis) *
                                                           sn_rank(cx, SN_GROUP_TENSOR) /
                                                           sn_ranks(cx, SN_GROUP_TENSOR);
        if (size != sn_tensor_dim(whole, axis))
            whole = sn_slice(alone, whole, axis, first, first + size, 1);
    }
    return largest(sn_sub(alone, slice, whole)) <= 1e-5 * largest(whole) + 1e-7;
}

static sn_tensor *head_loss(sn_ctx *c, double deviation, double smoothing, sn_tensor **grads)
{
    sn_set_seed(c, 0);
    sn_module *head = sn_module_new(c, NULL, NULL, NULL, NULL);
    sn_tensor *weight = sn_param_new(c, head, "w", SN_DIMS(7, 3),
                                     &(sn_param_opts){.normal = deviation, .split = true});
    sn_tensor *x = sn_require_grad(c, sn_normal(c, SN_DIMS(4, 3), 1), true);
    sn_tensor *targets = sn_tensor_new(c, SN_I32, SN_DIMS(4), (int32_t[]){0, 6, SN_IGNORE, 3});
    sn_tensor *loss =
        sn_head_loss(c, x, weight, NULL, targets, &(sn_loss_opts){.smoothing = smoothing});
    sn_grad(c, SN_TENSORS(loss), SN_TENSORS(x, weight), grads, NULL);
    return loss;
}

static void the_sharded_loss_spans_the_whole_vocabulary(void)
{
    for (int smooth = 0; smooth < 2; smooth++) {
        sn_tensor *ours[2], *theirs[2];
        CHECK(fabs(sn_item(cx, head_loss(cx, 0, 0.1 * smooth, ours)) - log(7)) < 1e-6);
        CHECK(matches(head_loss(cx, 1, 0.1 * smooth, ours),
                      head_loss(alone, 1, 0.1 * smooth, theirs)));
        CHECK(matches(ours[0], theirs[0]) && matches(ours[1], theirs[1]) && largest(ours[1]) > 0);
    }
}

static void copies_count_once_in_a_norm(void)
{
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *split =
        sn_param_new(cx, model, "split", SN_DIMS(9), &(sn_param_opts){.split = true});
    sn_backward(cx, sn_sum(cx, split, SN_ALL_AXES, false), NULL);
    sn_backward(cx, sn_scale(cx, sn_param_new(cx, model, "copied", SN_SCALAR, NULL), 4), NULL);
    CHECK(fabs(sn_clip_grad_norm(cx, model, INFINITY) - 5) < 1e-6);
}

/* Samples with 2, 20 and no scored tokens, in turn. */
static sn_data *uneven_data(sn_ctx *c, int64_t samples)
{
    sn_set_seed(c, 0);
    sn_dict *rows = sn_dict_new(c);
    sn_tensor *targets = sn_randint(c, SN_DIMS(samples, 20), 37);
    sn_assign(c, sn_slice(c, sn_slice(c, targets, 0, 0, SN_END, 3), 1, 2, SN_END, 1),
              sn_scalar(c, SN_IGNORE));
    sn_assign(c, sn_slice(c, targets, 0, 2, SN_END, 3), sn_scalar(c, SN_IGNORE));
    sn_dict_set_tensor(c, rows, "inputs", sn_randint(c, SN_DIMS(samples, 20), 37));
    sn_dict_set_tensor(c, rows, "targets", targets);
    return sn_data_rows(c, rows);
}

static void keep_gradients(sn_ctx *c, void *kept, sn_trainer *trainer, const sn_event *event)
{
    const sn_dict *params = sn_trainer_params(trainer);
    for (int64_t i = 0; event->type == SN_EVENT_GRADIENTS && i < sn_dict_count(params); i++)
        if (sn_tensor_grad(sn_dict_tensor_at(params, i)))
            sn_dict_set_tensor(c, kept, sn_dict_name(params, i),
                               sn_clone(c, sn_tensor_grad(sn_dict_tensor_at(params, i))));
}

typedef enum method {
    SGD,
    LORA,
    MUON
} method;

/* Three steps, the last on two samples, from weights that are random throughout. */
static sn_trainer *trained(sn_ctx *c, const sn_lm_opts *opts, method how, const char *path,
                           sn_dict *grads)
{
    sn_module *model = sn_lm_new(c, opts);
    if (how == LORA)
        sn_lora_add(c, model, &(sn_lora_opts){.rank = 2});
    const sn_dict *params = sn_module_params(c, model);
    for (int64_t i = 0; c == alone && i < sn_dict_count(params); i++)
        sn_accumulate(c, sn_dict_tensor_at(params, i),
                      sn_normal(c, sn_tensor_shape(sn_dict_tensor_at(params, i)), 0.1), 1);
    if (c == alone)
        sn_module_save(c, model, path);
    else
        sn_module_load(c, model, path);
    sn_trainer *trainer = sn_trainer_new(
        c, &(sn_trainer_opts){
               .model = model,
               .optim = how == MUON ? sn_muon_new(c, model, &(sn_muon_opts){.adamw_rate = 1e-4})
                                    : sn_sgd_new(c, model, &(sn_sgd_opts){.rate = 0.05}),
               .data = uneven_data(c, 14),
               .val = uneven_data(c, 3),
               .steps = 3,
               .batch = 6,
               .accumulate = 2,
               .clip = 1,
               .loss_scale = c == alone ? 0 : 1024,
               .ordered = true});
    sn_trainer_add(
        c, trainer,
        sn_callback_new(c, &(sn_callback_class){.name = "keep", .event = keep_gradients}, grads));
    sn_trainer_add(c, trainer, sn_norm_tracker_new(c, NULL));
    sn_trainer_add(c, trainer, sn_causality_monitor_new(c, &(sn_causality_opts){.every = 3}));
    sn_trainer_fit(c, trainer);
    return trainer;
}

static sn_tensor *greedy_ids(sn_ctx *c, sn_module *model)
{
    sn_set_seed(c, 1);
    sn_tensor *first = sn_randint(c, SN_DIMS(3), 37), *second = sn_randint(c, SN_DIMS(9), 37),
              *added[2];
    sn_generate(c, model, SN_TENSORS(first, second), added,
                &(sn_generate_opts){.tokens = 15, .greedy = true});
    return sn_cast(c, sn_concat(c, (sn_tensors){2, added}, 0), SN_F32);
}

static void follows_one_process(sn_lm_opts opts, method how, const char *path)
{
    sn_dict *ours = sn_dict_new(cx), *theirs = sn_dict_new(alone);
    sn_trainer *single = trained(alone, &opts, how, path, theirs),
               *ranked = trained(cx, &opts, how, path, ours);
    CHECK(sn_error(cx) == SN_OK && sn_dict_count(ours) == sn_dict_count(theirs) &&
          sn_dict_count(ours) > 0);
    for (int64_t i = 0; i < sn_dict_count(ours); i++)
        CHECK(matches(sn_dict_tensor_at(ours, i), sn_dict_tensor_at(theirs, i)));
    const sn_dict *metrics = sn_trainer_latest(single);
    for (int64_t i = 0; i < sn_dict_count(metrics); i++) {
        const char *name = sn_dict_name(metrics, i);
        double expected = sn_dict_real(alone, metrics, name),
               found = sn_dict_real(cx, sn_trainer_latest(ranked), name);
        CHECK(strstr(name, "per_second") ||
              fabs(found - expected) <= (strstr(name, "/loss") ? 1e-5 : 1e-5 * expected + 1e-7));
    }
    CHECK(matches(greedy_ids(cx, sn_trainer_model(ranked)),
                  greedy_ids(alone, sn_trainer_model(single))));
}

static void fail_on_the_last_rank(sn_ctx *c, void *when, sn_trainer *trainer, const sn_event *event)
{
    (void)trainer;
    if (event->type == *(sn_event_type *)when &&
        sn_rank(c, SN_GROUP_WORLD) == sn_ranks(c, SN_GROUP_WORLD) - 1)
        sn_fail(c, SN_ERR_RANGE, "planted");
}

static void failures_reach_every_rank(sn_lm_opts opts)
{
    sn_module *model = sn_lm_new(cx, &opts);
    sn_trainer_opts run = {.model = model,
                           .optim = sn_sgd_new(cx, model, NULL),
                           .data = uneven_data(cx, 4),
                           .val = uneven_data(cx, 3),
                           .steps = 1,
                           .batch = 4};
    for (sn_event_type when = SN_EVENT_FIT_BEGIN; when <= SN_EVENT_FIT_END; when++) {
        sn_trainer *trainer = sn_trainer_new(cx, &run);
        sn_trainer_add(
            cx, trainer,
            sn_callback_new(
                cx, &(sn_callback_class){.name = "fail", .event = fail_on_the_last_rank}, &when));
        CHECK(when == SN_EVENT_SAVED || (sn_trainer_fit(cx, trainer) == SN_ERR_RANGE &&
                                         strstr(sn_error_message(cx), "planted")));
        sn_error_clear(cx);
    }
    CHECK(sn_trainer_save(cx, sn_trainer_new(cx, &run), "/dev/null/a.ckpt") == SN_ERR_FILE);
    sn_error_clear(cx);
}

#define SHAPE \
    .layers = 2, .width = 48, .heads = 12, .seq = 20, .vocab = 37, .hidden = 50, .dropout = 0.2

int main(int argc, char **argv)
{
    int granted;
    char path[4096];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &granted);
    cx = sn_ctx_new(NULL);
    alone = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    CHECK(argc == 3 && sn_join_ranks(cx, sn_mpi_comm_new(cx, MPI_COMM_WORLD),
                                     strtol(argv[1], NULL, 10)) == SN_OK);
    snprintf(path, sizeof path, "%s/%ld.ckpt", argv[2], (long)sn_rank(cx, SN_GROUP_WORLD));

    the_sharded_loss_spans_the_whole_vocabulary();
    copies_count_once_in_a_norm();
    const sn_lm_opts models[] = {{SHAPE, .share_projections = true},
                                 {SHAPE, .arch = SN_ARCH_GPT2},
                                 {SHAPE, .arch = SN_ARCH_GPTJ},
                                 {SHAPE, .arch = SN_ARCH_LLAMA, .key_heads = 6}};
    for (size_t i = 0; i < sizeof models / sizeof *models; i++)
        follows_one_process(models[i], SGD, path);
    follows_one_process(models[3], LORA, path);
    follows_one_process(models[3], MUON, path);
    failures_reach_every_rank(models[0]);

    sn_ctx_free(alone);
    sn_ctx_free(cx);
    return MPI_Finalize();
}
