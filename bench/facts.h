/* Records that test recall: facts are planted in prose, and one is asked for at the end. */
#ifndef SENNIT_BENCH_FACTS_H
#define SENNIT_BENCH_FACTS_H

#include "base/mapping.h"

#define MAX_PAIRS 26

/* With no pairs, a record is a passkey:  ... The key is 4071. ...  The key is  ->  4071
 * With some, it is key-value recall:     ... #Q7 ... #C2 ... #H7 ...  @C       ->  2 */
typedef struct fact_records {
    int64_t count;
    int64_t length; /* of a prompt and its completion, in bytes */
    int64_t fewest_pairs, most_pairs;
    bool has_decoys; /* stray digits and near misses, so that a model learns what to ignore */
    uint64_t seed;
} fact_records;

/* Writes JSON Lines of prompts and completions. The prose, which is not empty, starts at a random
 * place and wraps around. Its bytes that are not ASCII, or that mark a pair, become spaces. */
void write_fact_records(sn_ctx *cx, const char *path, const sn_mapping *prose, fact_records plan);

#endif
