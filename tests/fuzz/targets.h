/* Each of Sennit's parsers, as a function of some bytes. fuzzer.c gives them to libFuzzer, and
 * seeds.c runs them as ordinary tests. An error is a fine outcome, and a crash or a leak is not. */
#ifndef SN_TESTS_FUZZ_TARGETS_H
#define SN_TESTS_FUZZ_TARGETS_H

#include "base/strings.h"

typedef struct fuzz_target {
    const char *name;
    /* `folder` is its own, to write in. It aborts if the result is wrong. */
    void (*run)(sn_ctx *c, const char *folder, const char *bytes, int64_t count);
    void (*seed)(sn_ctx *c, const char *folder, sn_buffer *out); /* a valid input */
} fuzz_target;

const fuzz_target *fuzz_target_at(int index); /* NULL past the last */
const fuzz_target *fuzz_target_named(const char *name);

#endif
