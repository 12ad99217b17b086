/* `sennit eval`: a model's loss on a file. */
#include "cli/cli.h"

#include <math.h>

#define TOKENS_PER_BATCH 2048

typedef struct eval_options {
    sn_lm_data_opts data;
    int64_t batch;
    bool profile;
} eval_options;

#define OPTIONS eval_options
static const flag flags[] = {
    GROUP("scoring"),
    FLAG("seq", data.seq, POSITIVE, "N", "the length of a window; default: the model's"),
    FLAG("batch", batch, POSITIVE, "N", "windows to score at a time; default: 2,048 tokens' worth"),
    PROFILE_FLAG,
    DATA_FLAGS(data),
    {0},
};

static void check_results(sn_ctx *cx, const args *call, const sn_dict *results)
{
    if (!results)
        return;
    const char *model = call->operands[0];
    const char *data = call->operands[1];
    if (sn_dict_real(cx, results, "weight") == 0)
        sn_fail(cx, SN_ERR_STATE, "%s: nothing in it was scored, so there is no loss", data);
    else if (!isfinite(sn_dict_real(cx, results, "loss")))
        sn_fail(cx, SN_ERR_RANGE,
                "%s: its loss on %s is not finite, so its weights are too large or no numbers; if "
                "its training diverged, take an earlier checkpoint",
                model, data);
}

static void print_results(sn_ctx *cx, const args *call, const sn_dict *results)
{
    double loss = sn_dict_real(cx, results, "loss");
    double accuracy = sn_dict_real(cx, results, "accuracy");
    double tokens = sn_dict_real(cx, results, "weight");
    if (call->json) {
        json_t *result = new_result(cx);
        put_number(cx, result, "loss", loss);
        put_number(cx, result, "tokens", tokens);
        put_number(cx, result, "perplexity", exp(loss));
        put_number(cx, result, "accuracy", accuracy);
        print_json(cx, result);
    } else if (sn_ok(cx)) {
        printf("loss %.4f nats per token, perplexity %.2f, accuracy %.1f%%, over %s\n", loss,
               exp(loss), 100 * accuracy, sn_counted(cx, (int64_t)tokens, "token"));
    }
}

static int run(sn_ctx *cx, args *call)
{
    const eval_options *options = call->options;
    sn_module *model = sn_lm_open(cx, call->operands[0], NULL);
    if (!model)
        return EXIT_FAILED;
    sn_data *data = sn_lm_data_open(cx, model, call->operands[1], &options->data);
    blame_flags(cx, call);
    if (!data)
        return EXIT_FAILED;

    int64_t seq = sn_int_or(options->data.seq, sn_dict_int(cx, sn_module_config(cx, model), "seq"));
    sn_evaluate_opts scoring = {
        .batch = sn_int_or(options->batch, sn_ceil_div(TOKENS_PER_BATCH, sn_imax(seq, 1)))};
    if (options->profile)
        sn_profile_begin(cx);
    const sn_dict *results = sn_evaluate(cx, model, data, &scoring);
    check_results(cx, call, results);
    print_results(cx, call, results);
    if (options->profile)
        sn_profile_end(cx, stderr);
    return 0;
}

const command eval_command = {
    .name = "eval",
    .operands = "MODEL DATA",
    .summary = "Print a model's mean loss on a file, in nats per token.",
    .example = "sennit eval run held-out.txt",
    .min_operands = 2,
    .max_operands = 2,
    .flags = flags,
    .options_size = sizeof(eval_options),
    .ranked = true,
    .run = run,
};
