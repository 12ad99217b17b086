/* Formatting text, buffers that grow, and numbers to and from text. */
#include "base/strings.h"

#include <errno.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Switches this thread alone to the C locale, and returns what to switch back to. */
static locale_t enter_c_locale(void)
{
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : c;
}

static void leave_c_locale(locale_t previous)
{
    if (previous)
        freelocale(uselocale(previous));
}

int sn_vprint(char *buffer, size_t size, const char *format, va_list args)
{
    locale_t previous = enter_c_locale();
    int length = vsnprintf(buffer, size, format, args);
    leave_c_locale(previous);
    return length < 0 ? 0 : length;
}

int sn_print(char *buffer, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = sn_vprint(buffer, size, format, args);
    va_end(args);
    return length;
}

static SN_PRINTF(1, 0) size_t measure(const char *format, va_list args)
{
    va_list copy;
    va_copy(copy, args);
    int length = sn_vprint(NULL, 0, format, copy);
    va_end(copy);
    return (size_t)length;
}

const char *sn_format(sn_ctx *cx, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = measure(format, args) + 1;
    char *text = sn_alloc(cx, size, NULL);
    if (text)
        sn_vprint(text, size, format, args);
    va_end(args);
    return text ? text : "";
}

char *sn_keep_text(sn_ctx *cx, const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;
    sn_scope scope = sn_scope_open(cx);
    char *copy = sn_retain(sn_alloc(cx, size, NULL));
    sn_scope_close(cx, scope);
    return copy ? memcpy(copy, text, size) : NULL;
}

static void destroy_buffer(void *object)
{
    sn_release(((sn_buffer *)object)->text);
}

/* Lengthens the buffer, and returns where the new bytes go. */
static char *extend(sn_ctx *cx, sn_buffer *buffer, int64_t count)
{
    if (!buffer)
        return NULL;
    int64_t start = buffer->length;
    if (!sn_reserve(cx, &buffer->text, &buffer->capacity, start + count + 1, 1))
        return NULL;
    buffer->length = start + count;
    buffer->text[buffer->length] = '\0';
    return buffer->text + start;
}

sn_buffer *sn_buffer_new(sn_ctx *cx)
{
    sn_buffer *buffer = sn_alloc(cx, sizeof *buffer, destroy_buffer);
    return extend(cx, buffer, 0) ? buffer : NULL;
}

void sn_append(sn_ctx *cx, sn_buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t length = measure(format, args);
    char *end = extend(cx, buffer, (int64_t)length);
    if (end)
        sn_vprint(end, length + 1, format, args);
    va_end(args);
}

void sn_append_bytes(sn_ctx *cx, sn_buffer *buffer, const void *bytes, int64_t count)
{
    char *end = extend(cx, buffer, count);
    if (end && count > 0)
        memcpy(end, bytes, (size_t)count);
}

sn_digits sn_real_digits(double value)
{
    sn_digits digits = {"nan"};
    if (isnan(value))
        return digits;
    locale_t previous = enter_c_locale();
    int length = snprintf(digits.text, sizeof digits.text, "%.*g", DBL_DECIMAL_DIG, value);

    /* A run of zeros or nines is what the rounding of a short decimal leaves. */
    if (length > DBL_DIG && (strstr(digits.text, "000") || strstr(digits.text, "999"))) {
        sn_digits brief = {""};
        snprintf(brief.text, sizeof brief.text, "%.*g", DBL_DIG, value);
        if (strtod(brief.text, NULL) == value)
            digits = brief;
    }
    leave_c_locale(previous);
    return digits;
}

sn_digits sn_brief_digits(double value)
{
    if (isnan(value))
        return (sn_digits){"nan"};
    if (value == 0)
        return (sn_digits){"0"}; /* with either sign */
    sn_digits digits = {""};
    if (fabs(value) < 0.001 || fabs(value) >= 1e15) {
        sn_print(digits.text, sizeof digits.text, "%.2e", value);
        return digits;
    }
    int length = sn_print(digits.text, sizeof digits.text, "%.3f", value);
    while (digits.text[length - 1] == '0')
        length--;
    if (digits.text[length - 1] == '.')
        length--;
    digits.text[length] = '\0';
    return digits;
}

bool sn_parse_int(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0;
}

bool sn_parse_real(const char *text, double *value)
{
    char *end;
    locale_t previous = enter_c_locale();
    *value = strtod(text, &end);
    leave_c_locale(previous);
    return end != text && !*end;
}

bool sn_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool sn_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

const char *sn_count_text(sn_ctx *cx, int64_t count)
{
    if (count < 1000)
        return sn_format(cx, "%" PRId64, count);
    const char *thousands = sn_count_text(cx, count / 1000);
    return sn_format(cx, "%s,%03" PRId64, thousands, count % 1000);
}

const char *sn_size_text(sn_ctx *cx, double bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double size = bytes / 1024;
    int unit = 0;
    while (size >= 1024 && unit + 1 < SN_LENGTH(units)) {
        size /= 1024;
        unit++;
    }
    return sn_format(cx, "%.1f %s", size, units[unit]);
}
