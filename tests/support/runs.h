/* Small runs, for the tests of the trainer, its callbacks and the command. */
#ifndef SN_TESTS_RUNS_H
#define SN_TESTS_RUNS_H

#include "tests/support/test.h"

sn_module *tiny_lm(void); /* random throughout, and with dropout */

/* Fills in that model, AdamW, and data of `samples` windows, wherever `opts` lacks them. */
sn_trainer *lm_trainer(sn_trainer_opts opts, int64_t samples);
uint32_t weights_crc(const sn_trainer *trainer);

/* A trainer of one weight that validates at every step. Its "val/loss" at step n is
 * scores[n - 1], where NaN stands for nothing scored. */
sn_trainer *scripted_trainer(sn_trainer_opts opts, const double *scores);

/* Adds a logger, and returns what it will record: "<metric>@<step>" for every value. */
sn_dict *record_metrics(sn_trainer *trainer);

/* NaN if there is none. */
double recorded(const sn_dict *records, const char *metric, int64_t step);

/* A run's metrics.jsonl without its timings. */
const char *timeless_log(const char *folder);

typedef struct outcome {
    int status; /* the exit status, or minus the signal */
    const char *out;
    const char *err;
} outcome;

/* Starts a program with the words of `line` as arguments, in which "@" is the test's folder. A
 * relative path is one in the build folder. */
int start_program(const char *program, const char *line);
outcome await_program(int process);
int start_program_on(int input, const char *program, const char *line); /* input: its stdin */

/* Runs a program to its end, with a short text in a pipe as its stdin. */
outcome run_with_input(const char *program, const char *line, const char *input);

outcome sennit(const char *format, ...) SN_PRINTF(1, 2); /* runs the command to its end */

/* The program ended with this status. A failure shows its stderr. */
#define expect_exit(result, status) expect_exit_at(__FILE__, __LINE__, result, status)
void expect_exit_at(const char *file, int line, outcome result, int status);

/* A field of the JSON line that a command printed, as text; and one that must be a number. */
const char *field(outcome result, const char *key);
double numeric_field(outcome result, const char *key);

#endif
