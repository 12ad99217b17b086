/* The frame of every test. A test gets a fresh context and an empty folder, and must leave the
 * context with no error and no live object. */
#ifndef SN_TESTS_TEST_H
#define SN_TESTS_TEST_H

#include <sennit/sennit.h>

#include "base/file.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

extern sn_ctx *cx;

void register_test(const char *name, CMUnitTestFunction run, void *state);

#define TEST(sentence)                                            \
    static void sentence(void);                                   \
    static void run_##sentence(void **state)                      \
    {                                                             \
        (void)state;                                              \
        sentence();                                               \
    }                                                             \
    __attribute__((constructor)) static void add_##sentence(void) \
    {                                                             \
        register_test(#sentence, run_##sentence, NULL);           \
    }                                                             \
    static void sentence(void)

/* Ends the context as a test's end does, and starts another. */
void restart(sn_ctx_opts opts);

/* Assertions. None accepts NaN as near to anything. */

/* Names the row of a table that is being checked. Failures show the name, until the next call or
 * the end of the test. */
void set_case_name(const char *format, ...) SN_PRINTF(1, 2);

_Noreturn void fail_at(const char *file, int line, const char *format, ...) SN_PRINTF(3, 4);
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define expect(condition) \
    ((condition) ? (void)0 : FAIL("%s is false. %s", #condition, sn_error_message(cx)))
#define expect_ok() expect(sn_error(cx) == SN_OK)

bool is_near(double a, double b, double tolerance);
#define expect_near(a, b, tolerance) expect_near_at(__FILE__, __LINE__, a, b, tolerance)
void expect_near_at(const char *file, int line, double a, double b, double tolerance);

/* The context holds this error, with this in its message. Clears it. */
#define expect_error(status, text) expect_error_at(__FILE__, __LINE__, status, text)
void expect_error_at(const char *file, int line, sn_status status, const char *text);

/* The text has this part, lacks it, or is exactly this. */
#define expect_text(text, part) expect_text_at(__FILE__, __LINE__, text, part)
void expect_text_at(const char *file, int line, const char *text, const char *part);
#define expect_text_lacks(text, part) expect_text_lacks_at(__FILE__, __LINE__, text, part)
void expect_text_lacks_at(const char *file, int line, const char *text, const char *part);
#define expect_text_is(text, whole) expect_text_is_at(__FILE__, __LINE__, text, whole)
void expect_text_is_at(const char *file, int line, const char *text, const char *whole);

/* Same shape, within `relative` of b's largest magnitude plus `absolute`. */
#define expect_close(a, b, relative, absolute) \
    expect_close_at(__FILE__, __LINE__, a, b, relative, absolute)
void expect_close_at(const char *file, int line, sn_tensor *a, sn_tensor *b, double relative,
                     double absolute);

/* Same bits, and not all zero. */
#define expect_same(a, b) expect(same_bits(a, b) && largest(a) > 0)
#define expect_values(t, ...) \
    expect_close(sn_reshape(cx, t, SN_DIMS(-1)), VECTOR(__VA_ARGS__), 1e-6, 0)
#define expect_shape(t, ...) expect(has_shape(t, SN_DIMS(__VA_ARGS__)))

/* Tensors */

#define VECTOR(...) \
    sn_tensor_new(cx, SN_F32, SN_DIMS(SN_COUNT_OF(float, __VA_ARGS__)), (float[]){__VA_ARGS__})
#define IDS(...) \
    sn_tensor_new(cx, SN_I32, SN_DIMS(SN_COUNT_OF(int32_t, __VA_ARGS__)), (int32_t[]){__VA_ARGS__})
#define SHAPED(t, ...) sn_reshape(cx, t, SN_DIMS(__VA_ARGS__))
#define NORMAL(...) sn_normal(cx, SN_DIMS(__VA_ARGS__), 1)
#define LEAF(t) sn_require_grad(cx, t, true)
#define TOTAL(t) sn_sum(cx, t, SN_ALL_AXES, false)

double *values_of(sn_tensor *t);
double largest(sn_tensor *t); /* magnitude; NaN if there is one */
bool same_bits(sn_tensor *a, sn_tensor *b);
bool has_shape(const sn_tensor *t, sn_dims shape);

/* Models */

/* Moves every parameter by noise that depends on its path alone, so none is zero. Returns the
 * model. */
sn_module *randomised(sn_module *model);

/* Copies of all gradients by path, which it clears in the model. */
sn_dict *take_gradients(sn_module *model);

/* The same names and the same bits, and not all zero. */
#define expect_same_dicts(a, b) expect_same_dicts_at(__FILE__, __LINE__, a, b)
void expect_same_dicts_at(const char *file, int line, const sn_dict *a, const sn_dict *b);

/* Files, in the test's own folder */

const char *scratch(const char *name);

/* A path in a folder that all tests of the program share, for what is too slow to make again. */
const char *shared_scratch(const char *name);

const char *write_file(const char *name, const void *bytes, int64_t count); /* returns its path */
const char *write_text(const char *name, const char *text);
sn_buffer *read_file(const char *path);
const char *listing(const char *folder, const char *suffix); /* the names, with spaces between */
int remove_tree(const char *path);                           /* 0 if it was there, and is gone */
int64_t count_of(const char *text, const char *part);

/* Prose of that many bytes, with enough pattern to be learnt. */
const char *write_corpus(const char *name, int64_t bytes);

#endif
