/* Writing typed values as strings, and reading them back exactly. */
#include "ckpt/values.h"

#include "base/strings.h"

#include <stdlib.h>
#include <string.h>

#define ESCAPE_LENGTH 3 /* "%XX" */

/* Metadata must be UTF-8 and text need not be, so "%" and bytes beyond ASCII are written as %XX. */
static const char *quote(sn_ctx *cx, const char *text)
{
    sn_buffer *quoted = sn_buffer_new(cx);
    if (!quoted)
        return "";
    sn_append(cx, quoted, "'");
    for (const char *at = text; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte == '%' || byte >= 0x80)
            sn_append(cx, quoted, "%%%02X", byte);
        else
            sn_append_bytes(cx, quoted, at, 1);
    }
    sn_append(cx, quoted, "'");
    return quoted->text;
}

static bool is_quoted(const char *string)
{
    return string[0] == '\'' && sn_ends_with(string + 1, "'");
}

static const char *unquote(sn_ctx *cx, const char *quoted)
{
    const char *at = quoted + 1;
    const char *closing_quote = quoted + strlen(quoted) - 1;
    char *text = sn_array(cx, closing_quote - at + 1, 1);
    if (!text)
        return NULL;
    for (int64_t length = 0; at < closing_quote; length++) {
        if (*at == '%' && closing_quote - at >= ESCAPE_LENGTH) {
            const char digits[] = {at[1], at[2], '\0'};
            text[length] = (char)strtol(digits, NULL, 16);
            at += ESCAPE_LENGTH;
        } else {
            text[length] = *at;
            at++;
        }
    }
    return text;
}

const char *sn_value_to_metadata(sn_ctx *cx, const sn_dict *content, const char *name)
{
    sn_kind kind = sn_dict_kind(content, name);
    if (kind == SN_KIND_TEXT)
        return quote(cx, sn_dict_text(cx, content, name));
    if (kind == SN_KIND_INT)
        return sn_format(cx, "%" PRId64, sn_dict_int(cx, content, name));

    sn_digits digits = sn_real_digits(sn_dict_real(cx, content, name));
    bool looks_real = strpbrk(digits.text, ".en") != NULL; /* 0.5, 1e+30, inf or nan */
    return sn_format(cx, "%s%s", digits.text, looks_real ? "" : ".0");
}

void sn_value_from_metadata(sn_ctx *cx, sn_dict *content, const char *name, const char *string)
{
    int64_t integer;
    double real;
    if (is_quoted(string))
        sn_dict_set_text(cx, content, name, unquote(cx, string));
    else if (sn_parse_int(string, &integer))
        sn_dict_set_int(cx, content, name, integer);
    else if (sn_parse_real(string, &real))
        sn_dict_set_real(cx, content, name, real);
    else
        sn_fail(cx, SN_ERR_FORMAT, "the value of \"%s\" is neither quoted text nor a number", name);
}
