/* The flags for sampling, and printing a model's words. */
#include "cli/sampling.h"

#include "base/prompt_style.h"
#include "base/utf8.h"

#include <unistd.h>

void check_sampling_flags(sn_ctx *cx, args *call, const sampling_options *options)
{
    exclude(cx, call, "greedy", SN_NAMES("temperature", "top-k", "top-p", "min-p"));
    bool narrows = options->top_k != 0 || options->top_p != 0 || options->min_p != 0;
    if (options->temperature == SN_ZERO && narrows)
        misuse(
            cx, call,
            "--temperature 0 is greedy, and does not go with --top-k or --top-p, or with --min-p");
    if (options->top_p == SN_ZERO || options->top_p > 1)
        misuse(cx, call, "--top-p must be above 0, and at most 1");
    if (options->min_p > 1)
        misuse(cx, call, "--min-p must be at most 1");
    if (options->repetition_penalty == SN_ZERO)
        misuse(cx, call, "--repetition-penalty must be above 0; 1 is none");
    for (const char **stop = options->stop; stop && *stop; stop++)
        if (**stop == '\0')
            misuse(cx, call, "--stop needs a text that is not empty");
}

sn_generate_opts sampling_opts(sn_ctx *cx, const sampling_options *options, sn_module *model,
                               bool as_model_says, int64_t default_tokens)
{
    sn_set_seed(cx, (uint64_t)sn_int_value(options->seed));
    sn_generate_opts opts = {
        .tokens = options->tokens,
        .temperature = sn_real_value(options->temperature),
        .top_k = options->top_k,
        .top_p = options->top_p,
        .min_p = sn_real_value(options->min_p),
        .repetition_penalty = options->repetition_penalty,
        .stop = options->stop,
        .greedy = options->greedy || options->temperature == SN_ZERO,
    };
    if (as_model_says)
        sn_lm_fill_sampling(cx, model, &opts);
    if (options->min_p == SN_ZERO)
        opts.min_p = 0;
    opts.tokens = sn_int_or(opts.tokens, default_tokens);
    return opts;
}

void announce_other_style(sn_ctx *cx, sn_module *model, bool is_chat)
{
    const char *style = value_text(cx, sn_module_config(cx, model), SN_PROMPT_STYLE);
    sn_announce_style(cx, style, is_chat ? 1 : 0, 1);
}

bool print_words(sn_ctx *cx, const char *text, int64_t count)
{
    if (isatty(STDOUT_FILENO))
        fputs(sn_printable_prose(cx, text, count), stdout);
    else
        fwrite(text, 1, (size_t)count, stdout);
    return fflush(stdout) == 0;
}
