/* The machinery behind the table of ops, in tests/autograd/op_table.c. */
#ifndef SN_TESTS_OP_CHECK_H
#define SN_TESTS_OP_CHECK_H

#include "tests/support/test.h"

#define MOST_INPUTS 6
#define N (-1) /* in a shape: 3, and in a second run 0 */

typedef enum domain {
    UNUSED,
    ANY,    /* real, and away from the kinks at 0 */
    VARIED, /* the same, but never broadcast, where that would leave no gradient to check */
    POSITIVE,
    INDEX,     /* i32 below `limit` */
    TARGET,    /* the same, but every fifth is SN_IGNORE */
    PADDING,   /* an i32 mask whose rows end in zeros */
    HOLES,     /* an i32 mask with zeros anywhere */
    SURVIVORS, /* what the first dropout at rate 0.25 makes of ones */
} domain;

typedef struct operand {
    domain domain;
    sn_dims shape;
    int64_t limit;
} operand;

typedef struct array {
    sn_dims shape;
    double *values;
} array;

typedef struct op_case {
    sn_tensor *(*run)(sn_tensor *const *x);
    double (*reference)(const array *x, const int64_t *i,
                        int64_t rank); /* the result's element at i */
    sn_dims result;
    operand inputs[MOST_INPUTS];
    bool no_gradient;
} op_case;

void check_op(void **op);

/* The element at an index of `rank` numbers, to which the array is broadcast. */
static inline double element(const array *a, const int64_t *i, int64_t rank)
{
    int64_t offset = 0;
    for (int64_t k = 0; k < a->shape.rank; k++)
        offset = offset * a->shape.at[k] + (a->shape.at[k] == 1 ? 0 : i[rank - a->shape.rank + k]);
    return a->values[offset];
}

#endif
