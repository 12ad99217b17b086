/* The loss and the gradients of a training step have the same bits at any thread count. */
#include "tests/support/runs.h"

#include "base/quota.h"

/* 600 tokens of width 72 are enough for the products, norms, attention and loss to be cut into
 * several tasks, and a weight's gradient into pieces. No size fills whole vectors or tiles. */
#define BATCH 6
#define MEDIUM .layers = 2, .width = 72, .heads = 4, .seq = 100, .vocab = 131, .dropout = 0.1

typedef struct variant {
    const char *name;
    sn_lm_opts opts;
    int64_t segment; /* it streams unless this is 0 */
} variant;

static const variant variants[] = {
    {.name = "Linformer", .opts = {MEDIUM, .arch = SN_ARCH_LINFORMER}},
    {.name = "GPT-2", .opts = {MEDIUM, .arch = SN_ARCH_GPT2}},
    {.name = "GPT-J", .opts = {MEDIUM, .arch = SN_ARCH_GPTJ}},
    {.name = "Llama", .opts = {MEDIUM, .arch = SN_ARCH_LLAMA}},
    {.name = "Llama with grouped heads", .opts = {MEDIUM, .arch = SN_ARCH_LLAMA, .key_heads = 2}},
    {.name = "gated slots",
     .opts = {MEDIUM, .attention = SN_ATTENTION_GATED, .window = 12, .rank = 7}},
    {.name = "gated slots, grouped and streamed",
     .opts = {MEDIUM, .attention = SN_ATTENTION_GATED, .key_heads = 2, .window = 12, .rank = 7},
     .segment = 43},
};

/* Copies each gradient, by its path, and then the loss into the dictionary `results`. */
static void keep_results(sn_ctx *context, void *results, sn_trainer *trainer, const sn_event *event)
{
    if (event->type == SN_EVENT_GRADIENTS) {
        const sn_dict *params = sn_trainer_params(trainer);
        for (int64_t i = 0; i < sn_dict_count(params); i++) {
            sn_tensor *grad = sn_tensor_grad(sn_dict_tensor_at(params, i));
            sn_dict_set_tensor(context, results, sn_dict_name(params, i), sn_clone(context, grad));
        }
    }
    if (event->type == SN_EVENT_STEP_END) {
        double loss = sn_dict_real(context, event->results, "loss");
        sn_dict_set_tensor(context, results, "loss",
                           sn_tensor_new(context, SN_F64, SN_SCALAR, &loss));
    }
}

/* Takes one step in a new context. The trainer runs it, so that the head is the fused one. */
static const sn_dict *results_of_a_step(const variant *row, const char *kernels, int64_t threads)
{
    set_case_name("%s on %s with %" PRId64 " threads", row->name, kernels, threads);
    restart((sn_ctx_opts){.seed = 1, .threads = threads, .kernels = kernels});
    expect(sn_ctx_stat(cx, SN_STAT_THREADS) == threads);

    sn_module *model = randomised(sn_lm_new(cx, &row->opts));
    if (row->segment != 0) {
        sn_module_set_memory_mode(cx, model, SN_MEMORY_STREAM);
        sn_lm_set_segment(cx, model, row->segment);
    }
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.model = model, .steps = 1, .batch = BATCH}, BATCH);
    sn_dict *results = sn_dict_new(cx);
    sn_callback_class keeper = {.name = "keeper", .event = keep_results};
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &keeper, results));
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    expect(sn_dict_count(results) == sn_dict_count(sn_module_params(cx, model)) + 1);
    return results;
}

static void expect_none_is_zero(const sn_dict *results)
{
    for (int64_t i = 0; i < sn_dict_count(results); i++) {
        double magnitude = largest(sn_dict_tensor_at(results, i));
        if (magnitude == 0 || !isfinite(magnitude))
            FAIL("the largest value of %s is %g", sn_dict_name(results, i), magnitude);
    }
}

static void expect_same_bits_as_on_one_thread(const variant *row, const char *kernels)
{
    /* A file carries the results from one context to the next. */
    const sn_dict *on_one_thread = results_of_a_step(row, kernels, 1);
    expect_none_is_zero(on_one_thread);
    sn_safetensors_write(cx, scratch("one thread"), on_one_thread);

    const int64_t more_than_cores = sn_usable_cores() + 3;
    const int64_t thread_counts[] = {2, 3, more_than_cores};
    for (int i = 0; i < SN_LENGTH(thread_counts); i++) {
        const sn_dict *results = results_of_a_step(row, kernels, thread_counts[i]);
        expect_same_dicts(results, sn_safetensors_read(cx, scratch("one thread")));
    }
}

TEST(the_loss_and_every_gradient_have_the_same_bits_at_any_thread_count)
{
    for (int table = 0; sn_kernels_available(table); table++)
        for (int i = 0; i < SN_LENGTH(variants); i++)
            expect_same_bits_as_on_one_thread(&variants[i], sn_kernels_available(table));
}
