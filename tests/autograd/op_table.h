/* How a table of ops is written. One row is one test, which tests/support/op_check.c runs:
 *
 *     OP(name, the call on the tensors x[0], x[1], ...,
 *        the formula for element i of the result,
 *        GIVES(the result's shape), FROM(the inputs))
 */
#ifndef SN_TESTS_AUTOGRAD_OP_TABLE_H
#define SN_TESTS_AUTOGRAD_OP_TABLE_H

#include "tests/support/op_check.h"

#define OP(name, call, formula, ...)                                                            \
    static sn_tensor *run_##name(sn_tensor *const *x)                                           \
    {                                                                                           \
        return call;                                                                            \
    }                                                                                           \
    static double formula_##name(const array *x, const int64_t *i, int64_t ndim)                \
    {                                                                                           \
        (void)i;                                                                                \
        (void)ndim;                                                                             \
        return formula;                                                                         \
    }                                                                                           \
    static op_case case_##name = {.run = run_##name, .reference = formula_##name, __VA_ARGS__}; \
    __attribute__((constructor)) static void add_##name(void)                                   \
    {                                                                                           \
        register_test(#name "_matches_its_reference", check_op, &case_##name);                  \
    }

/* clang-format off */

/* The result and the inputs */
#define DIMS(...) {.rank = SN_COUNT_OF(int64_t, __VA_ARGS__), .at = {__VA_ARGS__}}
#define GIVES(...) .result = DIMS(__VA_ARGS__)
#define GIVES_A_SCALAR .result = {.rank = 0}
#define FROM(...) .inputs = {__VA_ARGS__}
#define OF(kind, ...) {.domain = (kind), .shape = DIMS(__VA_ARGS__)}
#define REAL(...) OF(ANY, __VA_ARGS__)
#define REAL_SCALAR {.domain = ANY}
#define BELOW(kind, end, ...) {.domain = (kind), .shape = DIMS(__VA_ARGS__), .limit = (end)}

/* In a formula: the first four inputs, broadcast to the result and read at i */
#define A element(&x[0], i, ndim)
#define B element(&x[1], i, ndim)
#define C element(&x[2], i, ndim)
#define D element(&x[3], i, ndim)

/* Any element of an input, and the size of any of its axes */
#define X(input, ...) \
    element(&x[input], (const int64_t[]){__VA_ARGS__}, SN_COUNT_OF(int64_t, __VA_ARGS__))
#define SIZE(input, axis) x[input].shape.at[axis]

/* The sum and the maximum of a term, for j from 0 to count - 1 */
#define FOLD(j, count, start, next)                          \
    __extension__({                                          \
        double so_far_##j = start;                           \
        for (int64_t j = 0; j < (count); j++) /* NOLINT */   \
            so_far_##j = next;                               \
        so_far_##j;                                          \
    })
#define SUM(j, count, term) FOLD(j, count, 0, so_far_##j + (term))
#define MAXIMUM(j, count, term) FOLD(j, count, -INFINITY, fmax(so_far_##j, term))

/* clang-format on */

#endif
