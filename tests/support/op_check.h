/* Checking ops on every table of kernels: against a reference in doubles, for the tables of ops in
 * tests/autograd, or by a test of any kind. */
#ifndef SN_TESTS_OP_CHECK_H
#define SN_TESTS_OP_CHECK_H

#include "tests/support/test.h"

#define MAX_OP_INPUTS 6
#define N (-1)             /* in a shape: 3, and in a second run 0 */
#define SURVIVOR_RATE 0.25 /* of the dropout behind SURVIVORS */

/* The values that an input is filled with. */
typedef enum domain {
    UNUSED,
    ANY,    /* real, and away from the kinks at 0 */
    VARIED, /* the same, but never broadcast, where that would leave no gradient to check */
    POSITIVE,
    INDEX,     /* i32 below `limit` */
    TARGET,    /* the same, but every fifth is SN_IGNORE */
    PADDING,   /* an i32 mask whose rows end in zeros */
    HOLES,     /* an i32 mask with zeros anywhere */
    SURVIVORS, /* what the op's first dropout makes of ones */
} domain;

typedef struct operand {
    domain domain;
    sn_dims shape;
    int64_t limit;
} operand;

typedef struct array {
    sn_dims shape;
    double *values; /* contiguous */
} array;

typedef struct op_case {
    sn_tensor *(*run)(sn_tensor *const *x);

    /* The result's element at i: [ndim]. x: [MAX_OP_INPUTS], with NULL values where unused. */
    double (*reference)(const array *x, const int64_t *i, int64_t ndim);

    sn_dims result;
    operand inputs[MAX_OP_INPUTS];
    bool no_gradient;
} op_case;

/* A test whose state is an op_case. */
void check_op(void **state);

/* The element at an index of `ndim` numbers, to which the array is broadcast. */
static inline double element(const array *a, const int64_t *index, int64_t ndim)
{
    const int64_t *own_index = index + ndim - a->shape.rank;
    int64_t offset = 0;
    for (int64_t axis = 0; axis < a->shape.rank; axis++) {
        int64_t size = a->shape.at[axis];
        int64_t position = size == 1 ? 0 : own_index[axis];
        offset = offset * size + position;
    }
    return a->values[offset];
}

/* Like TEST, but makes one test for each table of kernels that the processor can run, with that
 * table's name after the sentence. */
#define TEST_WITH_ALL_KERNELS(sentence)                           \
    static void sentence(void);                                   \
    __attribute__((constructor)) static void add_##sentence(void) \
    {                                                             \
        register_with_all_kernels(#sentence, sentence);           \
    }                                                             \
    static void sentence(void)

void register_with_all_kernels(const char *sentence, void (*body)(void));

#endif
