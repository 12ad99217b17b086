#include "tests/support/test.h"

void fail_at(const char *file, int line, const char *format, ...)
{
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
    double top = 0;
    for (int64_t i = 0, count = sn_tensor_count(t); i < count && !isnan(top); i++)
        top = fabs(values[i]) <= top ? top : fabs(values[i]);
    return top;
}

bool has_shape(const sn_tensor *t, sn_dims shape)
{
    sn_dims own = sn_tensor_shape(t);
    return t && own.rank == shape.rank &&
           memcmp(own.at, shape.at, (size_t)own.rank * sizeof *own.at) == 0;
}

bool same_bits(sn_tensor *a, sn_tensor *b)
{
    return b && has_shape(a, sn_tensor_shape(b)) &&
           memcmp(values_of(a), values_of(b), (size_t)sn_tensor_count(a) * sizeof(double)) == 0;
}

void expect_close_at(const char *file, int line, sn_tensor *a, sn_tensor *b, double relative,
                     double absolute)
{
    if (!sn_ok(cx) || !b || !has_shape(a, sn_tensor_shape(b)))
        fail_at(file, line, "the shapes differ. %s", sn_error_message(cx));
    const double *x = values_of(a), *y = values_of(b);
    double tolerance = absolute + (relative > 0 ? relative * largest(b) : 0);
    for (int64_t i = 0, count = sn_tensor_count(a); i < count; i++)
        if (!is_near(x[i], y[i], isfinite(tolerance) ? tolerance : 0))
            fail_at(file, line, "element %" PRId64 ": %.9g is not within %g of %.9g", i, x[i],
                    tolerance, y[i]);
}

void expect_same_dicts_at(const char *file, int line, const sn_dict *a, const sn_dict *b)
{
    double top = 0;
    for (int64_t i = 0; i < sn_dict_count(a); i++) {
        if (!same_bits(sn_dict_tensor_at(a, i), sn_dict_tensor(cx, b, sn_dict_name(a, i))))
            fail_at(file, line, "%s differs. %s", sn_dict_name(a, i), sn_error_message(cx));
        top += largest(sn_dict_tensor_at(a, i));
    }
    if (sn_dict_count(a) != sn_dict_count(b) || !(top > 0))
        fail_at(file, line, "the counts differ, or all is zero or NaN. %s", sn_error_message(cx));
}
