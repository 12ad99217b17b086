/* Text as editors save it and terminals show it. text.h declares these. */
#include "base/text.h"

#include <string.h>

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
