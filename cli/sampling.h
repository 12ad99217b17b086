/* What the commands that write text share: their flags for sampling, and printing a model's words.
 */
#ifndef SENNIT_CLI_SAMPLING_H
#define SENNIT_CLI_SAMPLING_H

#include "cli/cli.h"

typedef struct sampling_options {
    int64_t tokens, top_k, seed;
    double temperature, top_p, min_p, repetition_penalty;
    const char **stop;
    bool greedy;
} sampling_options;

/* clang-format off */
#define SAMPLING_FLAGS \
    FLAG("stop", sampling.stop, TEXTS, "TEXT", "end before this text; it may be given several times"), \
    FLAG("greedy", sampling.greedy, SWITCH, NULL, "always take the likeliest token"), \
    FLAG("temperature", sampling.temperature, REAL, "T", "1 leaves the distribution as it is, and 0 is greedy"), \
    FLAG("top-k", sampling.top_k, POSITIVE, "K", "sample among the K likeliest"), \
    FLAG("top-p", sampling.top_p, REAL, "P", "and among the fewest that hold probability P"), \
    FLAG("min-p", sampling.min_p, REAL, "P", "and among those at least P times as likely as the best"), \
    FLAG("repetition-penalty", sampling.repetition_penalty, REAL, "R", "above 1, makes tokens that have occurred less likely"), \
    FLAG("seed", sampling.seed, NATURAL, "N", "default 0")
/* clang-format on */

void check_sampling_flags(sn_ctx *cx, args *call, const sampling_options *options);

/* Also sets the seed. With `as_model_says`, the model's settings stand in for flags left out. */
sn_generate_opts sampling_opts(sn_ctx *cx, const sampling_options *options, sn_module *model,
                               bool as_model_says, int64_t default_tokens);

/* Says so if a run tuned the model on the other kind of prompt. */
void announce_other_style(sn_ctx *cx, sn_module *model, bool is_chat);

/* A model's words must not steer a terminal. Is false if nobody reads any more. */
bool print_words(sn_ctx *cx, const char *text, int64_t count);

#endif
