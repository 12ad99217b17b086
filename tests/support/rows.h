/* Tests that run once for each row of a table. */
#ifndef SN_TESTS_ROWS_H
#define SN_TESTS_ROWS_H

#include "tests/support/test.h"

/* Like TEST(), for a static array of structs that have a `name`. Each row is a test of its own,
 * called "<sentence>: <name>", whose body sees it as `row`. */
#define TEST_ROWS(sentence, rows)                                                  \
    static void sentence(__typeof__((rows)[0]) *row);                              \
    static void run_##sentence(void **state)                                       \
    {                                                                              \
        sentence(*state);                                                          \
    }                                                                              \
    __attribute__((constructor)) static void add_##sentence(void)                  \
    {                                                                              \
        static char names[SN_LENGTH(rows)][200];                                   \
        for (int64_t i = 0; i < SN_LENGTH(rows); i++) {                            \
            snprintf(names[i], sizeof names[i], #sentence ": %s", (rows)[i].name); \
            register_test(names[i], run_##sentence, (void *)&(rows)[i]);           \
        }                                                                          \
    }                                                                              \
    static void sentence(__typeof__((rows)[0]) *row)

#endif
