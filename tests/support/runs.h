/* Small runs, for the tests of the trainer, its callbacks and the command. */
#ifndef SN_TESTS_RUNS_H
#define SN_TESTS_RUNS_H

#include "tests/support/test.h"

sn_module *tiny_lm(void); /* random throughout, and with dropout */

/* Fills in that model, AdamW, and data of `samples` windows,
 * wherever `opts` lacks them. */
sn_trainer *lm_trainer(sn_trainer_opts opts, int64_t samples);
uint32_t weights_crc(const sn_trainer *trainer);

/* A trainer of one weight, whose "val/loss" at step n is scores[n - 1]. It validates at every step.
 */
sn_trainer *scripted_trainer(sn_trainer_opts opts, const double *scores);

/* Adds a logger, and returns what it will record: "<metric>@<step>" for every value. */
sn_dict *record_metrics(sn_trainer *trainer);
double recorded(const sn_dict *records, const char *metric,
                int64_t step); /* NaN if there is none */

/* A run's metrics.jsonl without its timings. */
const char *timeless_log(const char *folder);

typedef struct outcome {
    int status; /* the exit status, or minus the signal */
    const char *out, *err;
} outcome;

/* Start a built program with the words of `line` as arguments, in which "@" is the test's folder.
 */
int start_program(const char *program, const char *line);
outcome await_program(int process);
outcome sennit(const char *format, ...) SN_PRINTF(1, 2);

/* A field of the JSON line that a command printed, as text. */
const char *field(outcome result, const char *key);

#endif
