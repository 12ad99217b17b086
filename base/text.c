#include "base/text.h"

#include <errno.h>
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
    if (!buffer || !sn_reserve(cx, &buffer->text, &buffer->capacity, buffer->length + count + 1, 1))
        return NULL;
    buffer->length += count;
    buffer->text[buffer->length] = '\0';
    return buffer->text + buffer->length - count;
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
    locale_t previous = enter_c_locale();
    if (!isnan(value) && snprintf(digits.text, sizeof digits.text, "%.17g", value) > 15) {
        /* A run of zeros or nines is what the rounding of a short decimal leaves. */
        sn_digits brief = digits;
        if (strstr(digits.text, "000") || strstr(digits.text, "999"))
            snprintf(brief.text, sizeof brief.text, "%.15g", value);
        if (strcmp(brief.text, digits.text) != 0 && strtod(brief.text, NULL) == value)
            digits = brief;
    }
    leave_c_locale(previous);
    return digits;
}

sn_digits sn_brief_digits(double value)
{
    sn_digits digits = {"nan"};
    if (value != 0 && (fabs(value) < 0.001 || fabs(value) >= 1e15)) {
        sn_print(digits.text, sizeof digits.text, "%.2e", value);
    } else if (!isnan(value)) {
        char *end = digits.text + sn_print(digits.text, sizeof digits.text, "%.3f", value + 0.0);
        while (end[-1] == '0')
            end--;
        end[end[-1] == '.' ? -1 : 0] = '\0';
    }
    return digits;
}

void sn_make_printable(char *text)
{
    for (int64_t left = (int64_t)strlen(text), length; left > 0; left -= length, text += length) {
        unsigned char first = (unsigned char)text[0], second = (unsigned char)text[1];
        length = sn_utf8_length(text, left);
        if (length == 0 || length > left || first < ' ' || first == 0x7f ||
            (first == 0xc2 && second < 0xa0)) {
            *text = '?';
            length = 1;
        }
    }
}

const char *sn_printable(sn_ctx *cx, const char *text)
{
    char *copy = sn_ok(cx) ? sn_alloc(cx, strlen(text) + 1, NULL) : NULL;
    if (!copy)
        return "";
    sn_make_printable(memcpy(copy, text, strlen(text) + 1));
    return copy;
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
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

int sn_utf8_length(const char *bytes, int64_t count)
{
    const unsigned char *b = (const unsigned char *)bytes;
    int length = b[0] < 0x80   ? 1
                 : b[0] < 0xc2 ? 0
                 : b[0] < 0xe0 ? 2
                 : b[0] < 0xf0 ? 3
                 : b[0] < 0xf5 ? 4
                               : 0;

    /* The second byte's range excludes overlong forms, surrogates and what lies past U+10FFFF. */
    int low = b[0] == 0xe0 ? 0xa0 : b[0] == 0xf0 ? 0x90 : 0x80;
    int high = b[0] == 0xed ? 0x9f : b[0] == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < length && i < count; i++, low = 0x80, high = 0xbf)
        if (b[i] < low || b[i] > high)
            return 0;
    return length;
}

bool sn_is_utf8(const char *text)
{
    for (int64_t left = (int64_t)strlen(text), length; left > 0; left -= length, text += length) {
        length = sn_utf8_length(text, left);
        if (length == 0 || length > left)
            return false;
    }
    return true;
}

int64_t sn_bom_length(const char *bytes, int64_t count)
{
    return count >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool sn_is_utf16(const char *bytes, int64_t count)
{
    return count >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0 ||
                          !bytes[0] != !bytes[1]);
}

sn_lines sn_lines_of(const char *bytes, int64_t count)
{
    return (sn_lines){.next = bytes + sn_bom_length(bytes, count), .end = bytes + count};
}

bool sn_next_line(sn_lines *lines)
{
    if (lines->next == lines->end)
        return false;
    const char *newline = memchr(lines->next, '\n', (size_t)(lines->end - lines->next));
    lines->text = lines->next;
    lines->length = (newline ? newline : lines->end) - lines->text;
    lines->length -= lines->length > 0 && lines->text[lines->length - 1] == '\r';
    lines->next = newline ? newline + 1 : lines->end;
    lines->number++;
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sn_sort_names(const char **names, int64_t count)
{
    qsort(names, (size_t)count, sizeof *names, compare_names);
}

int sn_name_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

/* Levenshtein's distance, over the first bytes of each string. */
static int64_t edit_distance(const char *a, const char *b)
{
    enum {
        LONGEST = 63
    };
    int64_t row[LONGEST + 1], length = (int64_t)strnlen(b, LONGEST);
    for (int64_t j = 0; j <= LONGEST; j++)
        row[j] = j;
    for (int64_t i = 0; i < LONGEST && a[i]; i++) {
        int64_t diagonal = row[0]++;
        for (int64_t j = 1; j <= length; j++) {
            int64_t replace = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = sn_least(replace, 1 + sn_least(row[j], row[j - 1]));
        }
    }
    return row[length];
}

const char *sn_nearest_name(const char *const *names, const char *name)
{
    const char *nearest = NULL;
    int64_t least = INT64_MAX;
    for (; *names; names++) {
        int64_t distance = sn_starts_with(*names, name) ? 1 : edit_distance(*names, name);
        if (distance < least) {
            least = distance;
            nearest = *names;
        }
    }
    return nearest;
}

const char *sn_join_names(sn_ctx *cx, const char *const *names)
{
    sn_buffer *list = sn_buffer_new(cx);
    for (int i = 0; names[i]; i++)
        sn_append(cx, list, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
    return list ? list->text : "";
}
