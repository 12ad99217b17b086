#include "bench/measure.h"

#include "base/os.h"
#include "base/strings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_STEPS 20000

#define GPT2(name_, layers_, width_, heads_, seq_, batch_, vocab_, attention_)            \
    {                                                                                     \
        .name = (name_), .batch = (batch_), .activations = SN_MEMORY_STORE, .seconds = 3, \
        .warmup = 2,                                                                      \
        .model = {.layers = (layers_),                                                    \
                  .width = (width_),                                                      \
                  .heads = (heads_),                                                      \
                  .seq = (seq_),                                                          \
                  .vocab = (vocab_),                                                      \
                  .arch = SN_ARCH_GPT2,                                                   \
                  .attention = (attention_)},                                             \
    }

const trial workloads[] = {
    GPT2("tiny", 3, 48, 4, 64, 4, 16, SN_ATTENTION_SOFTMAX),
    GPT2("nano", 4, 128, 4, 64, 12, 256, SN_ATTENTION_SOFTMAX),
    GPT2("small", 6, 384, 6, 256, 8, 256, SN_ATTENTION_SOFTMAX),
    GPT2("gpt2", 12, 768, 12, 64, 4, 50257, SN_ATTENTION_SOFTMAX),
    GPT2("long", 4, 128, 4, 8192, 1, 256, SN_ATTENTION_SOFTMAX),
    GPT2("deep", 48, 128, 4, 512, 8, 256, SN_ATTENTION_SOFTMAX),
    GPT2("long-linformer", 4, 128, 4, 8192, 1, 256, SN_ATTENTION_LINFORMER),
    {0},
};

trial workload(const char *name)
{
    for (const trial *t = workloads; t->name; t++)
        if (strcmp(t->name, name) == 0)
            return *t;
    fprintf(stderr, "there is no workload \"%s\"\n", name);
    exit(2);
}

static int compare_reals(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, compare_reals);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double useful_flops(const trial *t)
{
    const sn_lm_opts *m = &t->model;
    /* Multiply-adds for each channel of a token: twice the keys that it sees, and for the
     * Linformer, which sees 1.5 chunks and as many slots as one, twice the slots that it is folded
     * into. */
    int64_t keys = m->attention == SN_ATTENTION_LINFORMER ? 7 * sn_imin(m->seq / 4, 64) : m->seq;
    return 6 * (double)(t->batch * m->seq) *
           (double)(m->layers * (12 * m->width + keys) * m->width + m->vocab * m->width);
}

typedef struct stopwatch {
    const trial *trial;
    double began, total, times[MOST_STEPS];
    int64_t count;
} stopwatch;

/* A lap runs from one step's last event to the next's, so that it holds every callback's work. */
static void lap(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    stopwatch *w = state;
    if (event->type != SN_EVENT_CHECKPOINT && event->type != SN_EVENT_FIT_BEGIN)
        return;
    if (sn_trainer_progress(trainer, SN_PROGRESS_STEP) > w->trial->warmup && w->count < MOST_STEPS)
        w->total += w->times[w->count++] = sn_seconds() - w->began;
    w->began = sn_seconds();
}

static void stop_in_time(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    const stopwatch *w = state;
    if (event->type == SN_EVENT_STEP_END &&
        sn_trainer_progress(trainer, SN_PROGRESS_STEP) > w->trial->warmup &&
        w->total + sn_seconds() - w->began >= w->trial->seconds)
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

static sn_trainer *make_trainer(sn_ctx *cx, const trial *t)
{
    sn_trainer_opts o = {.model = sn_lm_new(cx, &t->model),
                         .steps = sn_int_or(t->steps, MOST_STEPS),
                         .batch = t->batch,
                         .clip = 1};
    sn_module_set_memory_mode(cx, o.model, t->activations);
    o.optim = sn_adamw_new(cx, o.model,
                           &(sn_adamw_opts){.rate = t->text ? 4e-3 : 1e-4, .weight_decay = 0.1});
    if (t->text) {
        o.data = sn_data_open(cx, t->text, &(sn_data_opts){.seq = t->model.seq, .to = 0.9});
        o.val = sn_data_open(cx, t->text, &(sn_data_opts){.seq = t->model.seq, .from = 0.9});
    } else {
        sn_tensor *ids = sn_randint(cx, SN_DIMS(t->model.seq + 64 * t->batch), t->model.vocab);
        o.data = sn_data_windows(cx, ids, &(sn_data_opts){.seq = t->model.seq, .stride = 1});
    }
    return sn_trainer_new(cx, &o);
}

static int run_trial(const trial *t, int results)
{
    static stopwatch watch;
    watch.trial = t;
    sn_ctx *cx = sn_ctx_new(
        &(sn_ctx_opts){.seed = t->seed, .threads = t->threads, .kernels = getenv("KERNELS")});
    sn_trainer *trainer = make_trainer(cx, t);
    if (t->add_callbacks)
        t->add_callbacks(cx, trainer);
    sn_trainer_add(cx, trainer,
                   sn_callback_new(cx, &(sn_callback_class){.name = "lap", .event = lap}, &watch));
    if (!t->text)
        sn_trainer_add(cx, trainer,
                       sn_callback_new(cx,
                                       &(sn_callback_class){.name = "stop", .event = stop_in_time},
                                       &watch));
    if (sn_trainer_fit(cx, trainer) != SN_OK)
        return fprintf(stderr, "%s\n", sn_error_message(cx)), 1;

    figures f = {
        .step_seconds = median(watch.times, watch.count),
        .activation_mib =
            (double)sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES) / (1 << 20),
        .val_loss = t->text ? sn_dict_real(cx, sn_trainer_latest(trainer), "val/loss") : 0,
    };
    const sn_dict *params = sn_trainer_params(trainer);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        bool projection = sn_ends_with(sn_dict_name(params, i), ".E.weight") ||
                          sn_ends_with(sn_dict_name(params, i), ".F.weight");
        *(projection ? &f.projections : &f.parameters) +=
            sn_tensor_count(sn_dict_tensor_at(params, i));
    }
    return write(results, &f, sizeof f) != sizeof f;
}

figures measure(trial t)
{
    int ends[2];
    fflush(NULL);
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child == 0)
        _exit(run_trial(&t, ends[1]));
    figures f;
    struct rusage usage;
    if (child < 0 || close(ends[1]) != 0 || read(ends[0], &f, sizeof f) != sizeof f ||
        wait4(child, NULL, 0, &usage) != child) {
        fprintf(stderr, "a trial of %s failed\n", t.name);
        exit(1);
    }
    close(ends[0]);
    f.resident_mib = (double)usage.ru_maxrss / 1024;
    return f;
}
