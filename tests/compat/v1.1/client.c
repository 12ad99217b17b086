/* client FOLDER: a program as it was written against version 1.1. It uses the options, callbacks
 * and structs by value that this version added, and runs in the root of the source tree. */
#include <sennit/sennit.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HERE "tests/compat/v1.1/"

static sn_ctx *cx;

#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition))

static void give_up(const char *condition)
{
    fprintf(stderr, "%s is false. %s\n", condition, sn_error_message(cx));
    exit(1);
}

static bool count_bytes(sn_ctx *c, void *state, int64_t row, const char *text, int64_t count)
{
    (void)c, (void)row, (void)text;
    *(int64_t *)state += count;
    return true;
}

static void tune_and_generate(const char *folder)
{
    sn_run_opts opts = {.out = folder,
                        .steps = 3,
                        .batch = 4,
                        .data = HERE "pairs.csv",
                        .init = HERE "model.ckpt",
                        .lora = 2,
                        .weights = SN_WEIGHTS_Q8_0,
                        .precision = SN_PRECISION_BF16,
                        .schedule = SN_SCHEDULE_COSINE,
                        .warmup = SN_NONE};
    sn_run *run = sn_run_new(cx, &opts);
    CHECK(sn_dict_int(cx, sn_run_forecast(cx, run), "train_samples") == 36);
    CHECK(sn_trainer_fit(cx, sn_run_trainer(cx, run)) == SN_OK);
    CHECK(sn_run_finished(run));

    sn_module *model = sn_lm_open(cx, folder, &(sn_lm_open_opts){.weights = SN_WEIGHTS_STORED});
    sn_lm_data_opts reading = {.format = SN_FORMAT_CSV};
    sn_data *data = sn_lm_data_open(cx, model, HERE "pairs.csv", &reading);
    CHECK(sn_dict_real(cx, sn_evaluate(cx, model, data, NULL), "scored_records") == 40);

    sn_tensors prompts = sn_lm_prompts_read(cx, model, HERE "pairs.csv", &reading);
    CHECK(prompts.count == 40);
    int64_t bytes = 0;
    sn_generate_opts how = {.tokens = 8, .min_p = 0.1, .on_text = count_bytes, .state = &bytes};
    CHECK(sn_generate(cx, model, prompts, NULL, &how) == SN_OK);
    CHECK(bytes > 0);
}

static void classify(void)
{
    sn_module *model = sn_lm_open(cx, HERE "classifier", NULL);
    CHECK(sn_lm_labels(cx, model) && strcmp(sn_lm_labels(cx, model)[0], "order") == 0);
    const char *const words[] = {"Two rakes.", "A message that is longer than the limit."};
    sn_texts texts = {.count = 2, .at = words};
    int64_t cut = 0;
    sn_texts_opts opts = {.seq = 20, .cut = &cut};
    sn_tensor *probabilities = sn_classify(cx, model, texts, &opts);
    CHECK(fabs(sn_item(cx, sn_sum(cx, probabilities, SN_ALL_AXES, false)) - 2) < 1e-5);
    CHECK(cut == 1);
    CHECK(sn_tensor_dim(sn_embed(cx, model, texts, &opts), 1) == 8);
}

static void sequence_layers(void)
{
    sn_module *lstm = sn_lstm_new(cx, NULL, "lstm", &(sn_recurrent_opts){.in = 2, .hidden = 3});
    sn_recurrent_state state = {0};
    sn_recurrent_forward(cx, lstm, sn_normal(cx, SN_DIMS(1, 5, 2), 1), NULL, &state);
    CHECK(sn_tensor_count(state.c) == 3);

    sn_conv_layer_opts centred = {.in = 2, .out = 2, .kernel = 3, .padding = 1};
    sn_module *conv = sn_conv_layer_new(cx, NULL, "conv", &centred);
    sn_causality_opts probing = {.width = 2, .tolerance = SN_ZERO};
    CHECK(sn_dict_int(cx, sn_causality_probe(cx, conv, &probing), "leak_input") == 1);
}

int main(int argc, char **argv)
{
    cx = sn_ctx_new(NULL);
    CHECK(argc == 2);
    tune_and_generate(argv[1]);
    classify();
    sequence_layers();
    CHECK(sn_error(cx) == SN_OK);
    sn_ctx_free(cx);
    return 0;
}
