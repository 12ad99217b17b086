/* Choosing one token from its logits. */
#ifndef SN_MODELS_SAMPLE_H
#define SN_MODELS_SAMPLE_H

#include <sennit/generate.h>

bool sn_check_sampling(sn_ctx *cx, const sn_generate_opts *opts);

/* `random` is 64 random bits. Under an error the result is 0. */
int32_t sn_sample(sn_ctx *cx, const float *logits, int64_t count, const sn_generate_opts *opts,
                  uint64_t random);

#endif
