/* UTF-8, on utf8proc. */
#include "base/utf8.h"

#include "base/lines.h"

#include <string.h>
#include <utf8proc.h>

#define LONGEST_CHARACTER 4
#define REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns the length of the first character, or 0 if there is none. */
static int decode(const char *bytes, int64_t count, int32_t *code_point)
{
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)bytes, count, code_point);
    return length > 0 ? (int)length : 0;
}

int sn_utf8_length(const char *bytes, int64_t count)
{
    int32_t code_point;
    return decode(bytes, count, &code_point);
}

sn_character sn_character_at(const char *bytes, int64_t count)
{
    int32_t code;
    int length = decode(bytes, count, &code);
    return length > 0 ? (sn_character){.code = code, .length = length}
                      : (sn_character){.code = -1, .length = 1};
}

int sn_write_character(char *bytes, int32_t code)
{
    return (int)utf8proc_encode_char(code, (utf8proc_uint8_t *)bytes);
}

void sn_append_character(sn_ctx *cx, sn_buffer *out, int32_t code)
{
    char bytes[LONGEST_CHARACTER];
    sn_append_bytes(cx, out, bytes, sn_write_character(bytes, code));
}

bool sn_is_white_space(int32_t code)
{
    const int32_t next_line = 0x85;
    if ((code >= '\t' && code <= '\r') || code == next_line)
        return true;
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool sn_is_word_character(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC;
}

int64_t sn_utf8_span(const char *bytes, int64_t count)
{
    int64_t span = 0;
    while (span < count && bytes[span] != '\0') {
        bool ascii = (unsigned char)bytes[span] < 0x80;
        int length = ascii ? 1 : sn_utf8_length(bytes + span, count - span);
        if (length == 0)
            break;
        span += length;
    }
    return span;
}

bool sn_is_utf8(const char *text)
{
    int64_t length = (int64_t)strlen(text);
    return sn_utf8_span(text, length) == length;
}

void sn_refuse_encoding(sn_ctx *cx, int64_t line)
{
    sn_fail(cx, SN_ERR_FORMAT, "line %" PRId64 " is not UTF-8 text; save the file as UTF-8", line);
}

bool sn_check_utf8(sn_ctx *cx, const char *bytes, int64_t count)
{
    int64_t span = sn_utf8_span(bytes, count);
    if (span < count)
        sn_refuse_encoding(cx, sn_line_number(bytes, span));
    return sn_ok(cx);
}

int64_t sn_bom_length(const char *bytes, int64_t count)
{
    int64_t length = (int64_t)strlen(BYTE_ORDER_MARK);
    bool marked = count >= length && memcmp(bytes, BYTE_ORDER_MARK, (size_t)length) == 0;
    return marked ? length : 0;
}

/* Could more bytes make a character of these, which are none yet? Every range of valid
 * continuation bytes includes the lowest of them or the highest. */
static bool can_be_completed(const char *bytes, int64_t count)
{
    if (count >= LONGEST_CHARACTER)
        return false;
    char lowest[LONGEST_CHARACTER];
    char highest[LONGEST_CHARACTER];
    memset(lowest, 0x80, sizeof lowest);
    memset(highest, 0xbf, sizeof highest);
    memcpy(lowest, bytes, (size_t)count);
    memcpy(highest, bytes, (size_t)count);
    return sn_utf8_length(lowest, LONGEST_CHARACTER) > count ||
           sn_utf8_length(highest, LONGEST_CHARACTER) > count;
}

/* One U+FFFD stands for the longest start of a character, as Unicode advises. */
static int64_t broken_length(const char *bytes, int64_t count)
{
    int64_t length = 1;
    while (length < count && can_be_completed(bytes, length + 1))
        length++;
    return length;
}

int64_t sn_append_as_utf8(sn_ctx *cx, sn_buffer *out, const char *bytes, int64_t count,
                          bool more_to_come)
{
    int64_t taken = 0;
    while (taken < count) {
        const char *rest = bytes + taken;
        int64_t left = count - taken;
        int64_t sound = *rest == '\0' ? 1 : sn_utf8_span(rest, left);
        if (sound > 0) {
            sn_append_bytes(cx, out, rest, sound);
            taken += sound;
        } else if (more_to_come && can_be_completed(rest, left)) {
            break;
        } else {
            sn_append(cx, out, REPLACEMENT);
            taken += broken_length(rest, left);
        }
    }
    return taken;
}

static void mask_controls(char *text, int64_t count, bool prose)
{
    int64_t at = 0;
    while (at < count) {
        int32_t code_point;
        int length = decode(text + at, count - at, &code_point);
        bool layout = text[at] == '\n' || text[at] == '\t';
        bool visible = length > 0 && utf8proc_category(code_point) != UTF8PROC_CATEGORY_CC;
        if (visible || (prose && layout)) {
            at += length;
        } else {
            text[at] = '?';
            at++;
        }
    }
}

static const char *masked_copy(sn_ctx *cx, const char *bytes, int64_t count, bool prose)
{
    char *copy = sn_array(cx, count + 1, 1);
    if (!copy)
        return "";
    memcpy(copy, bytes, (size_t)count);
    mask_controls(copy, count, prose);
    return copy;
}

void sn_make_printable(char *text)
{
    mask_controls(text, (int64_t)strlen(text), false);
}

const char *sn_printable(sn_ctx *cx, const char *text)
{
    return sn_ok(cx) ? masked_copy(cx, text, (int64_t)strlen(text), false) : "";
}

const char *sn_printable_prose(sn_ctx *cx, const char *bytes, int64_t count)
{
    return masked_copy(cx, bytes, count, true);
}
