#include "cli/cli.h"

#include <math.h>

#define TOKENS_PER_BATCH 2048

static const flag flags[] = {
    {"scoring", HEADING, ONCE, NULL, NULL, NULL},
    {"seq", POSITIVE, ONCE, "N", NULL, "the length of a window; default: the model's"},
    {"batch", POSITIVE, ONCE, "N", NULL,
     "windows to score at a time; default: 2,048 tokens' worth"},
    PROFILE_FLAG,
    RECORD_FLAGS(ONCE),
    {0},
};

static int run(sn_ctx *cx, args *a)
{
    sn_module *model = open_model(cx, a->operands[0], NULL);
    int64_t seq = window_length(cx, a, model);
    sn_records *records = open_records(cx, a, model, a->operands[1], seq);
    if (!records)
        tell_oddities(cx, a->operands[1]);
    sn_data *data = records ? sn_records_data(cx, records, 0, 1)
                            : sn_data_open(cx, a->operands[1],
                                           &(sn_data_opts){.seq = seq,
                                                           .vocab = setting_of(cx, model, "vocab"),
                                                           .tokenizer = sn_lm_tokenizer(cx, model),
                                                           .allow_short = true});
    int64_t batch =
        sn_int_or(int_of(cx, a, "batch"), sn_ceil_div(TOKENS_PER_BATCH, sn_imax(seq, 1)));
    if (is_given(a, "profile"))
        sn_profile_begin(cx);
    const sn_dict *results = sn_evaluate(cx, model, data, &(sn_evaluate_opts){.batch = batch});

    double loss = sn_dict_real(cx, results, "loss"),
           accuracy = sn_dict_real(cx, results, "accuracy");
    double tokens = sn_dict_real(cx, results, "weight");
    if (is_given(a, "json")) {
        sn_buffer *out = begin_json(cx);
        put_real(cx, out, "loss", loss);
        put_real(cx, out, "tokens", tokens);
        put_real(cx, out, "perplexity", exp(loss));
        put_real(cx, out, "accuracy", accuracy);
        print_json(cx, out);
    } else if (sn_ok(cx)) {
        printf("loss %.4f nats per token, perplexity %.2f, accuracy %.1f%%, over %s tokens\n", loss,
               exp(loss), 100 * accuracy, sn_count_text(cx, (int64_t)tokens));
    }
    return 0;
}

const command eval_command = {
    .name = "eval",
    .operands = "MODEL DATA",
    .summary = "Print a model's mean loss on a file, in nats per token.",
    .example = "sennit eval run held-out.txt",
    .least_operands = 2,
    .most_operands = 2,
    .flags = flags,
    .ranked = true,
    .run = run,
};
