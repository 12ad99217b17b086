/* Checks that run on every rank of an mpirun: worker TENSOR_RANKS FOLDER. ranks.c starts them. */
#include <sennit/mpi.h>
#include <sennit/sennit.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define VOCAB 37
#define SEQ 20
#define SHAPE \
    .layers = 2, .width = 48, .heads = 12, .seq = SEQ, .vocab = VOCAB, .hidden = 50, .dropout = 0.2

static sn_ctx *cx;    /* one rank of many */
static sn_ctx *alone; /* a single process, to compare with */
static const char *current_case = "starting";

#define CHECK(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

static void give_up(int line, const char *condition)
{
    fprintf(stderr, "rank %ld, %s, line %d: %s is false. %s%s\n", (long)sn_rank(cx, SN_GROUP_WORLD),
            current_case, line, condition, sn_error_message(cx), sn_error_message(alone));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static double largest(sn_tensor *t)
{
    return sn_item(alone, sn_max(alone, sn_abs(alone, t), SN_ALL_AXES, false));
}

/* This rank's shard against the same part of the single process's tensor. */
static bool matches(sn_tensor *shard, sn_tensor *whole)
{
    int64_t rank = sn_rank(cx, SN_GROUP_TENSOR);
    int64_t ranks = sn_ranks(cx, SN_GROUP_TENSOR);
    sn_tensor *expected = whole;
    for (int64_t axis = 0; axis < sn_tensor_shape(whole).rank; axis++) {
        int64_t size = sn_tensor_dim(shard, axis);
        int64_t first = sn_tensor_dim(whole, axis) * rank / ranks;
        if (size != sn_tensor_dim(whole, axis))
            expected = sn_slice(alone, expected, axis, first, first + size, 1);
    }
    return largest(sn_sub(alone, shard, expected)) <= 1e-5 * largest(expected) + 1e-7;
}

/* The loss and the norm */

typedef struct head_result {
    sn_tensor *loss;
    sn_tensor *x_grad;
    sn_tensor *weight_grad;
} head_result;

/* A sharded head over a vocabulary of 7. */
static head_result run_head(sn_ctx *c, double deviation, double smoothing)
{
    sn_set_seed(c, 0);
    sn_module *head = sn_module_new(c, NULL, NULL, NULL, NULL);
    const sn_param_opts sharded = {.normal = deviation, .split = true};
    sn_tensor *weight = sn_param_new(c, head, "w", SN_DIMS(7, 3), &sharded);
    sn_tensor *x = sn_require_grad(c, sn_normal(c, SN_DIMS(4, 3), 1), true);
    sn_tensor *targets = sn_tensor_new(c, SN_I32, SN_DIMS(4), (int32_t[]){0, 6, SN_IGNORE, 3});
    sn_tensor *loss =
        sn_head_loss(c, x, weight, NULL, targets, &(sn_loss_opts){.smoothing = smoothing});
    sn_tensor *grads[2];
    sn_grad(c, SN_TENSORS(loss), SN_TENSORS(x, weight), grads, NULL);
    return (head_result){.loss = loss, .x_grad = grads[0], .weight_grad = grads[1]};
}

static void the_sharded_loss_spans_the_whole_vocabulary(const char *name, double smoothing)
{
    current_case = name;
    head_result uniform = run_head(cx, 0, smoothing);
    CHECK(fabs(sn_item(cx, uniform.loss) - log(7)) < 1e-6);

    head_result ours = run_head(cx, 1, smoothing);
    head_result theirs = run_head(alone, 1, smoothing);
    CHECK(matches(ours.loss, theirs.loss));
    CHECK(matches(ours.x_grad, theirs.x_grad));
    CHECK(matches(ours.weight_grad, theirs.weight_grad));
    CHECK(largest(ours.weight_grad) > 0);
}

/* Nine ones over the shards, and a four on every rank. */
static void copies_count_once_in_a_norm(void)
{
    current_case = "the norm";
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *sharded =
        sn_param_new(cx, model, "sharded", SN_DIMS(9), &(sn_param_opts){.split = true});
    sn_tensor *copied = sn_param_new(cx, model, "copied", SN_SCALAR, NULL);
    sn_backward(cx, sn_sum(cx, sharded, SN_ALL_AXES, false), NULL);
    sn_backward(cx, sn_scale(cx, copied, 4), NULL);
    CHECK(fabs(sn_clip_grad_norm(cx, model, INFINITY) - 5) < 1e-6);
}

/* Training */

typedef struct training_case {
    const char *name;
    sn_lm_opts model;
    int64_t segment; /* it streams unless this is 0 */
    bool lora;
    bool own_layer;
    bool muon;
} training_case;

static const training_case training_cases[] = {
    {.name = "Linformer", .model = {SHAPE, .share_projections = true}},
    {.name = "GPT-2", .model = {SHAPE, .arch = SN_ARCH_GPT2}},
    {.name = "GPT-J", .model = {SHAPE, .arch = SN_ARCH_GPTJ}},
    {.name = "Llama", .model = {SHAPE, .arch = SN_ARCH_LLAMA, .key_heads = 6}},
    {.name = "Qwen3, with heads of a free size",
     .model = {SHAPE, .arch = SN_ARCH_QWEN3, .key_heads = 6, .head_size = 6}},
    {.name = "Gemma 3",
     .model = {SHAPE, .arch = SN_ARCH_GEMMA3, .key_heads = 6, .sliding_window = 5}},
    {.name = "GPT-NeoX", .model = {SHAPE, .arch = SN_ARCH_GPT_NEOX}},
    {.name = "gated slots",
     .model = {SHAPE, .attention = SN_ATTENTION_GATED, .key_heads = 6, .window = 3, .rank = 5}},
    {.name = "streamed",
     .model = {SHAPE, .attention = SN_ATTENTION_GATED, .window = 3, .rank = 5},
     .segment = 7},
    {.name = "LoRA", .model = {SHAPE, .arch = SN_ARCH_LLAMA, .key_heads = 6}, .lora = true},
    {.name = "Muon", .model = {SHAPE, .arch = SN_ARCH_LLAMA, .key_heads = 6}, .muon = true},
    {.name = "an inserted layer", .model = {SHAPE}, .own_layer = true},
};

/* Samples with 2, 20 and no scored tokens, in turn. */
static sn_data *uneven_data(sn_ctx *c, int64_t samples)
{
    sn_set_seed(c, 0);
    sn_tensor *targets = sn_randint(c, SN_DIMS(samples, SEQ), VOCAB);
    sn_tensor *short_rows = sn_slice(c, targets, 0, 0, SN_END, 3);
    sn_tensor *unscored_rows = sn_slice(c, targets, 0, 2, SN_END, 3);
    sn_assign(c, sn_slice(c, short_rows, 1, 2, SN_END, 1), sn_scalar(c, SN_IGNORE));
    sn_assign(c, unscored_rows, sn_scalar(c, SN_IGNORE));

    sn_dict *rows = sn_dict_new(c);
    sn_dict_set_tensor(c, rows, "inputs", sn_randint(c, SN_DIMS(samples, SEQ), VOCAB));
    sn_dict_set_tensor(c, rows, "targets", targets);
    return sn_data_rows(c, rows);
}

static sn_module *new_model(sn_ctx *c, const training_case *row)
{
    sn_module *model = sn_lm_new(c, &row->model);
    if (row->segment != 0) {
        sn_module_set_memory_mode(c, model, SN_MEMORY_STREAM);
        sn_lm_set_segment(c, model, row->segment);
    }
    if (row->own_layer) {
        sn_linear_layer_opts square = {.in = row->model.width, .out = row->model.width};
        sn_lm_insert_layer(c, model, 1, "own", sn_linear_layer_new(c, NULL, NULL, &square));
    }
    if (row->lora)
        sn_lora_add(c, model, &(sn_lora_opts){.rank = 2});
    return model;
}

static void add_noise(sn_ctx *c, sn_module *model)
{
    const sn_dict *params = sn_module_params(c, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        sn_accumulate(c, param, sn_normal(c, sn_tensor_shape(param), 0.1), 1);
    }
}

static void keep_grads(sn_ctx *c, void *kept, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_GRADIENTS)
        return;
    const sn_dict *params = sn_trainer_params(trainer);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *grad = sn_tensor_grad(sn_dict_tensor_at(params, i));
        if (grad)
            sn_dict_set_tensor(c, kept, sn_dict_name(params, i), sn_clone(c, grad));
    }
}

static sn_optim *new_optimizer(sn_ctx *c, sn_module *model, const training_case *row)
{
    if (row->muon)
        return sn_muon_new(c, model, &(sn_muon_opts){.adamw_rate = 1e-4});
    return sn_sgd_new(c, model, &(sn_sgd_opts){.rate = 0.05});
}

typedef struct training_result {
    const sn_dict *grads; /* of the last step */
    const sn_dict *metrics;
} training_result;

/* Three steps, the last on two samples. */
static training_result train(sn_ctx *c, sn_module *model, const training_case *row,
                             double loss_scale)
{
    const sn_trainer_opts opts = {
        .model = model,
        .optim = new_optimizer(c, model, row),
        .data = uneven_data(c, 14),
        .val = uneven_data(c, 3),
        .steps = 3,
        .batch = 6,
        .accumulate = 2,
        .clip = 1,
        .loss_scale = loss_scale,
        .ordered = true,
    };
    const sn_callback_class keeper = {.name = "keep", .event = keep_grads};
    sn_dict *grads = sn_dict_new(c);
    sn_trainer *trainer = sn_trainer_new(c, &opts);
    sn_trainer_add(c, trainer, sn_callback_new(c, &keeper, grads));
    sn_trainer_add(c, trainer, sn_norm_tracker_new(c, NULL));
    sn_trainer_add(c, trainer, sn_causality_monitor_new(c, &(sn_causality_opts){.every = 3}));
    CHECK(sn_trainer_fit(c, trainer) == SN_OK);
    return (training_result){.grads = grads, .metrics = sn_trainer_latest(trainer)};
}

static void check_same_grads(const sn_dict *ours, const sn_dict *theirs)
{
    CHECK(sn_dict_count(ours) > 0);
    CHECK(sn_dict_count(ours) == sn_dict_count(theirs));
    for (int64_t i = 0; i < sn_dict_count(ours); i++)
        CHECK(matches(sn_dict_tensor_at(ours, i), sn_dict_tensor_at(theirs, i)));
}

static void check_same_metrics(const sn_dict *ours, const sn_dict *theirs)
{
    for (int64_t i = 0; i < sn_dict_count(theirs); i++) {
        const char *name = sn_dict_name(theirs, i);
        if (strstr(name, "per_second"))
            continue;
        double expected = sn_dict_real(alone, theirs, name);
        double tolerance = strstr(name, "/loss") ? 1e-5 : 1e-5 * expected + 1e-7;
        CHECK(fabs(sn_dict_real(cx, ours, name) - expected) <= tolerance);
    }
}

static sn_tensor *greedy_ids(sn_ctx *c, sn_module *model)
{
    sn_set_seed(c, 1);
    sn_tensor *short_prompt = sn_randint(c, SN_DIMS(3), VOCAB);
    sn_tensor *long_prompt = sn_randint(c, SN_DIMS(9), VOCAB);
    sn_tensor *added[2];
    const sn_generate_opts opts = {.tokens = 15, .greedy = true};
    sn_generate(c, model, SN_TENSORS(short_prompt, long_prompt), added, &opts);
    return sn_cast(c, sn_concat(c, SN_TENSORS(added[0], added[1]), 0), SN_F32);
}

/* Both start from weights that are random throughout, which travel through the file at `path`. */
static void training_follows_one_process(const training_case *row, const char *path)
{
    current_case = row->name;
    sn_module *whole = new_model(alone, row);
    add_noise(alone, whole);
    sn_module_save(alone, whole, path);
    sn_module *sharded = new_model(cx, row);
    sn_module_load(cx, sharded, path);

    training_result theirs = train(alone, whole, row, 1);
    training_result ours = train(cx, sharded, row, 1024);
    check_same_grads(ours.grads, theirs.grads);
    check_same_metrics(ours.metrics, theirs.metrics);
    CHECK(matches(greedy_ids(cx, sharded), greedy_ids(alone, whole)));
}

/* Failures */

static void a_module_that_passes_on_split_logits_does_not_generate(void)
{
    current_case = "split logits";
    if (sn_ranks(cx, SN_GROUP_TENSOR) == 1)
        return;
    sn_module *wrapper = sn_sequential_new(cx, NULL, NULL);
    sn_module_add_child(cx, wrapper, "inner", sn_lm_new(cx, &(sn_lm_opts){SHAPE}));
    sn_tensor *prompt = sn_arange(cx, SN_I32, 3);
    sn_generate(cx, wrapper, SN_TENSORS(prompt), NULL, &(sn_generate_opts){.tokens = 1});
    CHECK(strstr(sn_error_message(cx), "must give every tensor rank all the logits") != NULL);
    sn_error_clear(cx);
}

typedef struct failure_case {
    const char *name;
    sn_event_type event;
} failure_case;

static const failure_case failure_cases[] = {
    {.name = "failing at fit_begin", .event = SN_EVENT_FIT_BEGIN},
    {.name = "failing at epoch_begin", .event = SN_EVENT_EPOCH_BEGIN},
    {.name = "failing at step_begin", .event = SN_EVENT_STEP_BEGIN},
    {.name = "failing at gradients", .event = SN_EVENT_GRADIENTS},
    {.name = "failing at step_end", .event = SN_EVENT_STEP_END},
    {.name = "failing at epoch_end", .event = SN_EVENT_EPOCH_END},
    {.name = "failing at evaluation", .event = SN_EVENT_EVALUATION},
    {.name = "failing at log", .event = SN_EVENT_LOG},
    {.name = "failing at checkpoint", .event = SN_EVENT_CHECKPOINT},
    {.name = "failing at fit_end", .event = SN_EVENT_FIT_END},
};

static void fail_on_the_last_rank(sn_ctx *c, void *state, sn_trainer *trainer,
                                  const sn_event *event)
{
    (void)trainer;
    const sn_event_type *when = state;
    bool last_rank = sn_rank(c, SN_GROUP_WORLD) == sn_ranks(c, SN_GROUP_WORLD) - 1;
    if (last_rank && event->type == *when)
        sn_fail(c, SN_ERR_RANGE, "planted");
}

static sn_trainer_opts one_step(void)
{
    sn_module *model = sn_lm_new(cx, &(sn_lm_opts){SHAPE, .share_projections = true});
    return (sn_trainer_opts){
        .model = model,
        .optim = sn_sgd_new(cx, model, NULL),
        .data = uneven_data(cx, 4),
        .val = uneven_data(cx, 3),
        .steps = 1,
        .batch = 4,
    };
}

static void a_failure_reaches_every_rank(const sn_trainer_opts *run, const failure_case *row)
{
    current_case = row->name;
    const sn_callback_class failing = {.name = "fail", .event = fail_on_the_last_rank};
    sn_event_type when = row->event;
    sn_trainer *trainer = sn_trainer_new(cx, run);
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &failing, &when));
    CHECK(sn_trainer_fit(cx, trainer) == SN_ERR_RANGE);
    CHECK(strstr(sn_error_message(cx), "planted") != NULL);
    sn_error_clear(cx);
}

static void interrupt_on_the_last_rank(sn_ctx *c, void *state, sn_trainer *trainer,
                                       const sn_event *event)
{
    (void)state;
    bool last_rank = sn_rank(c, SN_GROUP_WORLD) == sn_ranks(c, SN_GROUP_WORLD) - 1;
    bool second_step = sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 2;
    if (last_rank && second_step && event->type == SN_EVENT_WORKING)
        sn_trainer_request(trainer, SN_REQUEST_INTERRUPT);
}

static void an_interrupt_stops_every_rank_at_the_step_before(void)
{
    current_case = "an interrupt";
    sn_trainer_opts run = one_step();
    run.steps = 5;
    sn_module_set_memory_mode(cx, run.model, SN_MEMORY_STREAM);
    sn_lm_set_segment(cx, run.model, 7);
    const sn_callback_class type = {.name = "interrupt", .event = interrupt_on_the_last_rank};
    sn_trainer *trainer = sn_trainer_new(cx, &run);
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &type, NULL));
    CHECK(sn_trainer_fit(cx, trainer) == SN_OK);
    CHECK(sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 1);
}

static void a_failed_save_reaches_every_rank(const sn_trainer_opts *run)
{
    current_case = "a failed save";
    CHECK(sn_trainer_save(cx, sn_trainer_new(cx, run), "/dev/null/a.ckpt") == SN_ERR_FILE);
    sn_error_clear(cx);
}

int main(int argc, char **argv)
{
    int granted;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &granted);
    cx = sn_ctx_new(NULL);
    alone = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    CHECK(argc == 3);
    int64_t tensor_ranks = strtol(argv[1], NULL, 10);
    CHECK(sn_join_ranks(cx, sn_mpi_comm_new(cx, MPI_COMM_WORLD), tensor_ranks) == SN_OK);
    char path[4096];
    snprintf(path, sizeof path, "%s/%ld.ckpt", argv[2], (long)sn_rank(cx, SN_GROUP_WORLD));

    the_sharded_loss_spans_the_whole_vocabulary("the plain loss", 0);
    the_sharded_loss_spans_the_whole_vocabulary("the smoothed loss", 0.1);
    copies_count_once_in_a_norm();
    for (size_t i = 0; i < sizeof training_cases / sizeof *training_cases; i++)
        training_follows_one_process(&training_cases[i], path);

    const sn_trainer_opts run = one_step();
    for (size_t i = 0; i < sizeof failure_cases / sizeof *failure_cases; i++)
        a_failure_reaches_every_rank(&run, &failure_cases[i]);
    a_failed_save_reaches_every_rank(&run);
    a_module_that_passes_on_split_logits_does_not_generate();
    an_interrupt_stops_every_rank_at_the_step_before();

    sn_ctx_free(alone);
    sn_ctx_free(cx);
    return MPI_Finalize();
}
