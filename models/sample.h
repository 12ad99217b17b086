/* Choosing one token from its logits. */
#ifndef SN_MODELS_SAMPLE_H
#define SN_MODELS_SAMPLE_H

#include <sennit/generate.h>

bool sn_shapes_sampling(const sn_generate_opts *opts); /* has it options that greedy cannot use? */
bool sn_check_sampling(sn_ctx *cx, const sn_generate_opts *opts);

/* A copy of logits [count] with the penalty on these ids, in the current scope. */
const float *sn_penalised(sn_ctx *cx, const float *logits, int64_t count, const int32_t *ids,
                          int64_t id_count, double penalty);

/* `random` is 64 random bits. Under an error the result is 0. */
int32_t sn_sample(sn_ctx *cx, const float *logits, int64_t count, const sn_generate_opts *opts,
                  uint64_t random);

#endif
