/* The assertions of test.h, and the comparisons of tensors that they rest on. */
#include "tests/support/test.h"

static char case_name[256];

void set_case_name(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    sn_vprint(case_name, sizeof case_name, format, args);
    va_end(args);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    if (case_name[0] != '\0')
        print_error("In the case \"%s\": ", case_name);
    va_list args;
    va_start(args, format);
    vprint_error(format, args);
    va_end(args);
    print_error("\n");
    _fail(file, line);
    abort(); /* cmocka has jumped away */
}

bool is_near(double a, double b, double tolerance)
{
    return a == b || (isfinite(a) && isfinite(b) && fabs(a - b) <= tolerance);
}

void expect_near_at(const char *file, int line, double a, double b, double tolerance)
{
    if (!sn_ok(cx) || !is_near(a, b, tolerance))
        fail_at(file, line, "%.9g is not within %g of %.9g. %s", a, tolerance, b,
                sn_error_message(cx));
}

void expect_text_at(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_at(file, line, "\"%s\" is not in \"%s\"", part, text ? text : "");
}

void expect_text_lacks_at(const char *file, int line, const char *text, const char *part)
{
    if (!text)
        fail_at(file, line, "there is no text. %s", sn_error_message(cx));
    if (strstr(text, part))
        fail_at(file, line, "\"%s\" is in \"%s\"", part, text);
}

void expect_text_is_at(const char *file, int line, const char *text, const char *whole)
{
    if (!text || !whole)
        fail_at(file, line, "there is no text. %s", sn_error_message(cx));
    if (strcmp(text, whole) != 0)
        fail_at(file, line, "\"%s\" is not \"%s\"", text, whole);
}

void expect_error_at(const char *file, int line, sn_status status, const char *text)
{
    if (sn_error(cx) != status)
        fail_at(file, line, "%s, not %s: %s", sn_status_name(sn_error(cx)), sn_status_name(status),
                sn_error_message(cx));
    expect_text_at(file, line, sn_error_message(cx), text);
    sn_error_clear(cx);
}

double *values_of(sn_tensor *t)
{
    double *values = sn_array(cx, sn_tensor_count(t), sizeof *values);
    sn_tensor_read(cx, t, SN_F64, values, sn_tensor_count(t));
    expect_ok();
    return values;
}

double largest(sn_tensor *t)
{
    const double *values = values_of(t);
    int64_t count = sn_tensor_count(t);
    double max = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(values[i]))
            return NAN;
        max = fmax(max, fabs(values[i]));
    }
    return max;
}

bool has_shape(const sn_tensor *t, sn_dims shape)
{
    sn_dims own = sn_tensor_shape(t);
    if (!t || own.rank != shape.rank)
        return false;
    return memcmp(own.at, shape.at, (size_t)own.rank * sizeof *own.at) == 0;
}

bool same_bits(sn_tensor *a, sn_tensor *b)
{
    if (!b || !has_shape(a, sn_tensor_shape(b)))
        return false;
    size_t bytes = (size_t)sn_tensor_count(a) * sizeof(double);
    return memcmp(values_of(a), values_of(b), bytes) == 0;
}

void expect_close_at(const char *file, int line, sn_tensor *a, sn_tensor *b, double relative,
                     double absolute)
{
    if (!sn_ok(cx) || !b || !has_shape(a, sn_tensor_shape(b)))
        fail_at(file, line, "the shapes differ. %s", sn_error_message(cx));
    double tolerance = absolute;
    if (relative > 0)
        tolerance += relative * largest(b);
    if (!isfinite(tolerance))
        tolerance = 0; /* or one infinity in b would excuse every other element */

    const double *actual = values_of(a);
    const double *expected = values_of(b);
    int64_t count = sn_tensor_count(a);
    for (int64_t i = 0; i < count; i++)
        if (!is_near(actual[i], expected[i], tolerance))
            fail_at(file, line, "element %" PRId64 ": %.9g is not within %g of %.9g", i, actual[i],
                    tolerance, expected[i]);
}

void expect_same_dicts_at(const char *file, int line, const sn_dict *a, const sn_dict *b)
{
    double magnitude = 0;
    for (int64_t i = 0; i < sn_dict_count(a); i++) {
        const char *name = sn_dict_name(a, i);
        sn_tensor *tensor = sn_dict_tensor_at(a, i);
        if (!same_bits(tensor, sn_dict_tensor(cx, b, name)))
            fail_at(file, line, "%s differs. %s", name, sn_error_message(cx));
        magnitude += largest(tensor);
    }
    if (sn_dict_count(a) != sn_dict_count(b))
        fail_at(file, line, "one has %" PRId64 " entries, and the other %" PRId64 ". %s",
                sn_dict_count(a), sn_dict_count(b), sn_error_message(cx));
    if (magnitude == 0 || isnan(magnitude))
        fail_at(file, line, "all is zero, or some is NaN. %s", sn_error_message(cx));
}
