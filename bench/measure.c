/* The named workloads, and the timing of a trial's training steps in a child process. */
#include "bench/measure.h"

#include "base/os.h"
#include "base/strings.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_STEPS 20000
#define TURN_MILLISECONDS 3000

/* A GPT-2 that stores its activations. The arguments after the batch are fields of sn_lm_opts. */
#define GPT2(name_, batch_, ...)                                                          \
    {                                                                                     \
        .name = (name_), .batch = (batch_), .activations = SN_MEMORY_STORE, .seconds = 3, \
        .warmup = 2, .model = {.arch = SN_ARCH_GPT2, __VA_ARGS__},                        \
    }
#define SOFTMAX .attention = SN_ATTENTION_SOFTMAX
#define LINFORMER .attention = SN_ATTENTION_LINFORMER

const trial workloads[] = {
    GPT2("tiny", 4, .layers = 3, .width = 48, .heads = 4, .seq = 64, .vocab = 16, SOFTMAX),
    GPT2("nano", 12, .layers = 4, .width = 128, .heads = 4, .seq = 64, .vocab = 256, SOFTMAX),
    GPT2("small", 8, .layers = 6, .width = 384, .heads = 6, .seq = 256, .vocab = 256, SOFTMAX),
    GPT2("gpt2", 4, .layers = 12, .width = 768, .heads = 12, .seq = 64, .vocab = 50257, SOFTMAX),
    GPT2("long", 1, .layers = 4, .width = 128, .heads = 4, .seq = 8192, .vocab = 256, SOFTMAX),
    GPT2("deep", 8, .layers = 48, .width = 128, .heads = 4, .seq = 512, .vocab = 256, SOFTMAX),
    GPT2("long-linformer", 1, .layers = 4, .width = 128, .heads = 4, .seq = 8192, .vocab = 256,
         LINFORMER),
    GPT2("long-one-key-head", 1, .layers = 1, .width = 128, .heads = 4, .key_heads = 1, .seq = 8192,
         .vocab = 256, SOFTMAX),
    {0},
};

trial workload(const char *name)
{
    for (const trial *known = workloads; known->name; known++)
        if (strcmp(known->name, name) == 0)
            return *known;
    fprintf(stderr, "there is no workload \"%s\"\n", name);
    exit(2);
}

static int compare_reals(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;
    if (left < right)
        return -1;
    return left > right ? 1 : 0;
}

double median(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, compare_reals);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* The multiply-adds of attention for one channel of one token. Each key that it sees costs two: one
 * for the score and one for the value. */
static int64_t attention_work(const sn_lm_opts *model)
{
    if (model->attention != SN_ATTENTION_LINFORMER)
        return model->seq; /* it sees half of the keys, on average */

    int64_t window = sn_imin(model->seq / 4, 64); /* the default, which is also that of the slots */
    int64_t seeing_chunks = 3 * window;           /* 1.5 chunks, on average */
    int64_t seeing_slots = 2 * window;
    int64_t folding_into_slots = 2 * window;
    return seeing_chunks + seeing_slots + folding_into_slots;
}

double useful_flops(const trial *plan)
{
    /* The multiply-adds of one token's forward pass. */
    const sn_lm_opts *model = &plan->model;
    int64_t keys = model->width / model->heads * sn_int_or(model->key_heads, model->heads);
    int64_t matrices = (10 * model->width + 2 * keys) * model->width; /* 8 of them in the MLP */
    int64_t layer = matrices + attention_work(model) * model->width;
    int64_t head = model->vocab * model->width;
    int64_t forward = model->layers * layer + head;

    /* Each is two flops, and the backward pass has twice as many as the forward. */
    int64_t tokens = plan->batch * model->seq;
    return 6 * (double)tokens * (double)forward;
}

typedef struct stopwatch {
    const trial *plan;
    double lap_began;
    double laps[MAX_STEPS]; /* the seconds of each step after the warm-up */
    int64_t count;
    double total;
} stopwatch;

static bool is_warm(const stopwatch *watch, const sn_trainer *trainer)
{
    return sn_trainer_progress(trainer, SN_PROGRESS_STEP) > watch->plan->warmup;
}

/* A lap runs from one step's last event to the next's, so that it holds every callback's work. */
static void take_lap(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    stopwatch *watch = state;
    if (event->type != SN_EVENT_CHECKPOINT && event->type != SN_EVENT_FIT_BEGIN)
        return;
    if (watch->plan->profiles && !is_warm(watch, trainer))
        sn_profile_begin(cx);
    if (is_warm(watch, trainer) && watch->count < MAX_STEPS) {
        double seconds = sn_seconds() - watch->lap_began;
        watch->laps[watch->count++] = seconds;
        watch->total += seconds;
    }
    watch->lap_began = sn_seconds();
}

static void stop_in_time(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    const stopwatch *watch = state;
    if (event->type != SN_EVENT_STEP_END || !is_warm(watch, trainer))
        return;
    double timed = watch->total + sn_seconds() - watch->lap_began;
    if (timed >= watch->plan->seconds)
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

static sn_trainer *make_trainer(sn_ctx *cx, const trial *plan)
{
    sn_module *model = sn_lm_new(cx, &plan->model);
    sn_module_set_memory_mode(cx, model, plan->activations);
    sn_adamw_opts adamw = {.rate = plan->text ? 4e-3 : 1e-4, .weight_decay = 0.1};
    sn_trainer_opts opts = {
        .model = model,
        .optim = sn_adamw_new(cx, model, &adamw),
        .steps = sn_int_or(plan->steps, MAX_STEPS),
        .batch = plan->batch,
        .clip = 1,
    };
    int64_t seq = plan->model.seq;
    if (plan->text) {
        const double training_share = 0.9;
        opts.data = sn_data_open(cx, plan->text, &(sn_data_opts){.seq = seq, .to = training_share});
        opts.val =
            sn_data_open(cx, plan->text, &(sn_data_opts){.seq = seq, .from = training_share});
    } else {
        const int64_t steps_in_epoch = 64;
        int64_t windows = steps_in_epoch * plan->batch;
        sn_tensor *ids = sn_randint(cx, SN_DIMS(seq + windows), plan->model.vocab);
        opts.data = sn_data_windows(cx, ids, &(sn_data_opts){.seq = seq, .stride = 1});
    }
    return sn_trainer_new(cx, &opts);
}

static void count_parameters(const sn_dict *params, figures *result)
{
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        const char *path = sn_dict_name(params, i);
        int64_t count = sn_tensor_count(sn_dict_tensor_at(params, i));
        if (sn_ends_with(path, ".E.weight") || sn_ends_with(path, ".F.weight"))
            result->projections += count;
        else
            result->parameters += count;
    }
}

/* Fills in all figures but the resident memory, or prints the error and is false. The process ends
 * right after it, so it frees nothing. */
static bool run_trial(const trial *plan, figures *result)
{
    static stopwatch watch;
    watch.plan = plan;
    sn_ctx_opts opts = {.seed = plan->seed, .threads = plan->threads, .kernels = getenv("KERNELS")};
    sn_ctx *cx = sn_ctx_new(&opts);
    sn_trainer *trainer = make_trainer(cx, plan);
    sn_trainer_set_precision(cx, trainer, plan->precision);
    if (plan->add_callbacks)
        plan->add_callbacks(cx, trainer);
    sn_callback_class lap = {.name = "lap", .event = take_lap};
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &lap, &watch));
    if (!plan->text) {
        sn_callback_class stop = {.name = "stop", .event = stop_in_time};
        sn_trainer_add(cx, trainer, sn_callback_new(cx, &stop, &watch));
    }
    if (sn_trainer_fit(cx, trainer) != SN_OK) {
        fprintf(stderr, "%s\n", sn_error_message(cx));
        return false;
    }

    if (plan->profiles)
        sn_profile_end(cx, stderr);
    result->step_seconds = median(watch.laps, watch.count);
    result->tokens_per_second = (double)(plan->batch * plan->model.seq) / result->step_seconds;
    int64_t activation_bytes = sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
    result->activation_mib = (double)activation_bytes / BYTES_IN_MIB;
    if (plan->text)
        result->val_loss = sn_dict_real(cx, sn_trainer_latest(trainer), "val/loss");
    count_parameters(sn_trainer_params(trainer), result);
    return true;
}

static _Noreturn void run_child(const trial *plan, int to_parent)
{
    figures result = {0};
    if (!run_trial(plan, &result))
        _exit(EXIT_FAILURE);
    ssize_t written = write(to_parent, &result, sizeof result);
    _exit(written == sizeof result ? EXIT_SUCCESS : EXIT_FAILURE);
}

static _Noreturn void exit_after_failure(const trial *plan)
{
    fprintf(stderr, "a trial of %s failed\n", plan->name);
    exit(EXIT_FAILURE);
}

/* A trial whose process has begun. */
typedef struct running {
    const trial *plan;
    pid_t child;
    int from_child;
} running;

static running start_trial(const trial *plan)
{
    int ends[2];
    if (pipe(ends) != 0)
        exit_after_failure(plan);
    int from_child = ends[0];
    int to_parent = ends[1];

    fflush(NULL); /* or the child would print what is buffered again */
    pid_t child = fork();
    if (child < 0)
        exit_after_failure(plan);
    if (child == 0)
        run_child(plan, to_parent);
    close(to_parent);
    return (running){.plan = plan, .child = child, .from_child = from_child};
}

static figures finish_trial(running process)
{
    figures result;
    if (read(process.from_child, &result, sizeof result) != sizeof result)
        exit_after_failure(process.plan);
    close(process.from_child);
    struct rusage usage;
    if (wait4(process.child, NULL, 0, &usage) != process.child)
        exit_after_failure(process.plan);
    result.resident_mib = (double)usage.ru_maxrss / 1024; /* it is in KiB */
    return result;
}

figures measure(trial plan)
{
    return finish_trial(start_trial(&plan));
}

static bool ends_within_turn(running process)
{
    struct pollfd report = {.fd = process.from_child, .events = POLLIN};
    return poll(&report, 1, TURN_MILLISECONDS) != 0;
}

figures measure_in_turns(trial plan, trial other, double *other_step_seconds)
{
    running process = start_trial(&plan);
    double paused_seconds = 0;
    double other_total = 0;
    int turns = 0;
    while (!ends_within_turn(process)) {
        kill(process.child, SIGSTOP);
        double began = sn_seconds();
        other_total += measure(other).step_seconds;
        turns++;
        paused_seconds += sn_seconds() - began;
        kill(process.child, SIGCONT);
    }
    *other_step_seconds = turns > 0 ? other_total / turns : measure(other).step_seconds;

    figures result = finish_trial(process);
    result.step_seconds -= paused_seconds;
    result.tokens_per_second = (double)(plan.batch * plan.model.seq) / result.step_seconds;
    return result;
}
