/* Tasks that a model must learn. */
#include "tests/support/test.h"

/* xFormers' task: two sequences of zeros have target 0, and two random ones target 1. */
static sn_tensor *reference_loss(sn_module *model)
{
    bool zeros_first = sn_item(cx, sn_randint(cx, SN_SCALAR, 2)) > 0;
    sn_tensor *zeros = sn_tensor_new(cx, SN_I32, SN_DIMS(2, 64), NULL),
              *random = sn_randint(cx, SN_DIMS(2, 64), 16);
    sn_tensor *ids =
        sn_concat(cx, zeros_first ? SN_TENSORS(zeros, random) : SN_TENSORS(random, zeros), 0);
    sn_tensor *targets = SHAPED(zeros_first ? VECTOR(0, 0, 1, 1) : VECTOR(1, 1, 0, 0), 4, 1);
    return sn_l2_norm(
        cx, sn_sub(cx, sn_mean(cx, sn_forward(cx, model, ids, NULL), SN_DIMS(-1), false), targets),
        SN_ALL_AXES, false);
}

/* The loss before 100 steps over the loss after. Clipping fails if a gradient is not finite. */
static double reference_ratio(const char *config, uint64_t seed)
{
    restart((sn_ctx_opts){.seed = seed});
    sn_module *model =
        sn_transformer_open(cx, NULL, NULL, sn_format(cx, "examples/configs/%s.json", config));
    sn_optim *sgd = sn_sgd_new(cx, model, &(sn_sgd_opts){.rate = 1e-3, .momentum = 0.9});
    double before = sn_item(cx, reference_loss(model));
    sn_scope scope = sn_scope_open(cx);
    for (int step = 0; step < 100; step++, sn_scope_close(cx, scope)) {
        sn_backward(cx, reference_loss(model), NULL);
        expect(sn_clip_grad_norm(cx, model, 10) > 0);
        sn_optim_step(cx, sgd, 1);
    }
    return before / sn_item(cx, reference_loss(model));
}

static int compare_reals(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ratio(const char *config)
{
    double ratios[5];
    for (uint64_t seed = 0; seed < 5; seed++)
        ratios[seed] = reference_ratio(config, seed);
    qsort(ratios, 5, sizeof *ratios, compare_reals);
    print_message("%s: %.3f to %.3f, median %.3f\n", config, ratios[0], ratios[4], ratios[2]);
    return ratios[2];
}

TEST(both_encoders_learn_the_reference_task_and_the_reversible_one_better)
{
    double plain = median_ratio("encoder"), reversible = median_ratio("encoder_reversible");
    expect(plain > M_SQRT2); /* what a constant output scores */
    expect(reversible > plain && reversible > 1.5);
}

TEST(gradients_stay_finite_with_a_decoder)
{
    expect(isfinite(reference_ratio("encoder_decoder", 0)) &&
           isfinite(reference_ratio("encoder_reversible_decoder", 0)));
}

/* Each of the last four positions must give the token 28 places back, from the first four. */
static sn_data *recall_data(int64_t samples)
{
    sn_tensor *inputs = sn_randint(cx, SN_DIMS(samples, 32), 8);
    sn_tensor *unscored = sn_cast(cx, sn_full(cx, SN_DIMS(samples, 28), SN_IGNORE), SN_I32);
    sn_dict *tensors = sn_dict_new(cx);
    sn_dict_set_tensor(cx, tensors, "inputs", inputs);
    sn_dict_set_tensor(cx, tensors, "targets",
                       sn_concat(cx, SN_TENSORS(unscored, sn_slice(cx, inputs, 1, 0, 4, 1)), 1));
    return sn_data_rows(cx, tensors);
}

/* With chunks of 4, one layer sees at most 7 places back. */
static double recall_accuracy(sn_attention_kind attention)
{
    sn_module *model =
        sn_lm_new(cx, &(sn_lm_opts){.layers = 1,
                                    .width = 32,
                                    .heads = 2,
                                    .seq = 32,
                                    .vocab = 8,
                                    .window = 4,
                                    .rank = attention == SN_ATTENTION_LINFORMER ? 8 : 0,
                                    .arch = SN_ARCH_GPT2,
                                    .attention = attention});
    sn_trainer_fit(
        cx, sn_trainer_new(cx, &(sn_trainer_opts){
                                   .model = model,
                                   .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 1e-2}),
                                   .data = recall_data(9600),
                                   .steps = 1500,
                                   .batch = 16,
                                   .clip = 1}));
    double accuracy = sn_dict_real(cx, sn_evaluate(cx, model, recall_data(256), NULL), "accuracy");
    print_message("recall: %.3f\n", accuracy);
    return accuracy;
}

TEST(the_causal_linformer_recalls_tokens_far_beyond_its_window)
{
    expect(recall_accuracy(SN_ATTENTION_LINFORMER) >= 0.99);
    expect(recall_accuracy(SN_ATTENTION_CHUNKED) < 0.2);
}
