/* Tasks that a model must learn. */
#include "tests/support/test.h"

#define SEEDS 5

/* xFormers' task: two sequences of zeros have target 0, and two random ones target 1. */
static sn_tensor *reference_loss(sn_module *model)
{
    bool zeros_first = sn_item(cx, sn_randint(cx, SN_SCALAR, 2)) > 0;
    sn_tensor *zeros = sn_tensor_new(cx, SN_I32, SN_DIMS(2, 64), NULL);
    sn_tensor *random = sn_randint(cx, SN_DIMS(2, 64), 16);
    sn_tensors halves = zeros_first ? SN_TENSORS(zeros, random) : SN_TENSORS(random, zeros);
    sn_tensor *ids = sn_concat(cx, halves, 0); /* [4, 64] */
    sn_tensor *targets = SHAPED(zeros_first ? VECTOR(0, 0, 1, 1) : VECTOR(1, 1, 0, 0), 4, 1);

    sn_tensor *outputs = sn_forward(cx, model, ids, NULL);             /* [4, 64, width] */
    sn_tensor *predictions = sn_mean(cx, outputs, SN_DIMS(-1), false); /* [4, 64] */
    return sn_l2_norm(cx, sn_sub(cx, predictions, targets), SN_ALL_AXES, false);
}

/* The loss before 100 steps over the loss after. Clipping fails if a gradient is not finite. */
static double reference_ratio(const char *config, uint64_t seed)
{
    set_case_name("%s, seed %" PRIu64, config, seed);
    restart((sn_ctx_opts){.seed = seed});
    const char *path = sn_format(cx, "examples/configs/%s.json", config);
    sn_module *model = sn_transformer_open(cx, NULL, NULL, path);
    sn_optim *sgd = sn_sgd_new(cx, model, &(sn_sgd_opts){.rate = 1e-3, .momentum = 0.9});
    double before = sn_item(cx, reference_loss(model));
    sn_scope scope = sn_scope_open(cx);
    for (int step = 0; step < 100; step++) {
        sn_backward(cx, reference_loss(model), NULL);
        expect(sn_clip_grad_norm(cx, model, 10) > 0);
        sn_optim_step(cx, sgd, 1);
        sn_scope_close(cx, scope);
    }
    double after = sn_item(cx, reference_loss(model));
    return before / after;
}

static int compare_reals(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;
    if (left < right)
        return -1;
    return left > right ? 1 : 0;
}

static double median_ratio(const char *config)
{
    double ratios[SEEDS];
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        ratios[seed] = reference_ratio(config, seed);
    qsort(ratios, SEEDS, sizeof *ratios, compare_reals);
    double median = ratios[SEEDS / 2];
    print_message("%s: %.3f to %.3f, median %.3f\n", config, ratios[0], ratios[SEEDS - 1], median);
    return median;
}

TEST(both_encoders_learn_the_reference_task_and_the_reversible_one_better)
{
    double plain = median_ratio("encoder");
    double reversible = median_ratio("encoder_reversible");
    set_case_name("the medians");
    expect(plain > M_SQRT2); /* what a constant output scores */
    expect(reversible > plain);
    expect(reversible > 1.5);
}

TEST(gradients_stay_finite_with_a_decoder)
{
    expect(isfinite(reference_ratio("encoder_decoder", 0)));
    expect(isfinite(reference_ratio("encoder_reversible_decoder", 0)));
}

/* The recall task: the last RECALLED positions must give the first RECALLED tokens. */
enum {
    RECALL_SEQ = 32,
    RECALL_VOCAB = 8,
    RECALLED = 4
};

static sn_data *recall_data(int64_t samples)
{
    sn_tensor *inputs = sn_randint(cx, SN_DIMS(samples, RECALL_SEQ), RECALL_VOCAB);
    sn_tensor *unscored = sn_full(cx, SN_DIMS(samples, RECALL_SEQ - RECALLED), SN_IGNORE);
    sn_tensor *answers = sn_slice(cx, inputs, 1, 0, RECALLED, 1);
    sn_tensor *targets = sn_concat(cx, SN_TENSORS(sn_cast(cx, unscored, SN_I32), answers), 1);
    sn_dict *tensors = sn_dict_new(cx);
    sn_dict_set_tensor(cx, tensors, "inputs", inputs);
    sn_dict_set_tensor(cx, tensors, "targets", targets);
    return sn_data_rows(cx, tensors);
}

/* With chunks of 4, one layer's window sees at most 7 places back, and the answers are 28 back. */
static double recall_accuracy(sn_attention_kind attention, int64_t slots)
{
    sn_lm_opts shape = {
        .layers = 1,
        .width = 32,
        .heads = 2,
        .seq = RECALL_SEQ,
        .vocab = RECALL_VOCAB,
        .window = 4,
        .rank = slots,
        .arch = SN_ARCH_GPT2,
        .attention = attention,
    };
    sn_module *model = sn_lm_new(cx, &shape);
    sn_trainer_opts training = {
        .model = model,
        .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 1e-2}),
        .data = recall_data(9600),
        .steps = 1500,
        .batch = 16,
        .clip = 1,
    };
    sn_trainer_fit(cx, sn_trainer_new(cx, &training));
    const sn_dict *scores = sn_evaluate(cx, model, recall_data(256), NULL);
    double accuracy = sn_dict_real(cx, scores, "accuracy");
    expect_ok();
    print_message("recall: %.3f\n", accuracy);
    return accuracy;
}

TEST(the_causal_linformer_recalls_tokens_far_beyond_its_window)
{
    expect(recall_accuracy(SN_ATTENTION_LINFORMER, 8) >= 0.99);
}

TEST(the_window_alone_does_not_recall_them)
{
    expect(recall_accuracy(SN_ATTENTION_CHUNKED, 0) < 0.2);
}
