/* Continuing a prompt with a language model. */
#ifndef SENNIT_GENERATE_H
#define SENNIT_GENERATE_H

#include <sennit/module.h>

SN_BEGIN_DECLS

typedef struct sn_generate_opts {
    int64_t tokens;     /* the most new tokens; required */
    double temperature; /* default 1 */
    int64_t top_k;      /* sample among this many of the likeliest; default: all */
    double top_p;       /* and among the fewest of those that hold this much probability */

    /* Hears each new token as it is chosen, and returns false to stop after it. */
    bool (*on_token)(void *state, int32_t id);
    void *state;

    bool greedy; /* always the likeliest, and of equals the lowest; refused with the three above */
    bool slide;  /* go on past the model's length, which it then sees the last of */
} sn_generate_opts;

/* `prompt` is i32 [T], with T >= 1. Returns the new ids, as i32 [N]. It draws from the context's
 * random state, and without `slide` stops early when the model's length is full. */
SN_API sn_tensor *sn_generate_sized(sn_ctx *cx, sn_module *model, sn_tensor *prompt,
                                    const sn_generate_opts *opts, size_t size);
static inline sn_tensor *sn_generate(sn_ctx *cx, sn_module *model, sn_tensor *prompt,
                                     const sn_generate_opts *opts)
{
    return sn_generate_sized(cx, model, prompt, opts, sizeof *opts);
}

SN_END_DECLS
#endif
