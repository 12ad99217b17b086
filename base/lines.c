/* Walking over the lines of a text. */
#include "base/lines.h"

#include "base/utf8.h"

#include <string.h>

sn_lines sn_lines_of(const char *bytes, int64_t count)
{
    return (sn_lines){.next = bytes + sn_bom_length(bytes, count), .end = bytes + count};
}

bool sn_next_line(sn_lines *lines)
{
    if (lines->next == lines->end)
        return false;
    const char *start = lines->next;
    const char *newline = memchr(start, '\n', (size_t)(lines->end - start));
    const char *stop = newline ? newline : lines->end;
    if (stop > start && stop[-1] == '\r')
        stop--;

    lines->text = start;
    lines->length = stop - start;
    lines->number++;
    lines->terminated = newline != NULL;
    lines->next = newline ? newline + 1 : lines->end;
    return true;
}

const char *sn_line_text(sn_ctx *cx, const sn_lines *lines)
{
    char *copy = sn_array(cx, lines->length + 1, 1);
    return copy ? memcpy(copy, lines->text, (size_t)lines->length) : "";
}

bool sn_line_is_blank(const sn_lines *lines)
{
    for (int64_t i = 0; i < lines->length; i++) {
        char c = lines->text[i];
        if (c != ' ' && c != '\t' && c != '\r')
            return false;
    }
    return true;
}

int64_t sn_line_number(const char *bytes, int64_t offset)
{
    int64_t number = 1;
    for (int64_t i = 0; i < offset; i++)
        if (bytes[i] == '\n')
            number++;
    return number;
}
