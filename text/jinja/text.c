/* A template's strings: building, comparing and searching them. */
#include "base/utf8.h"
#include "text/jinja/value.h"

#include <string.h>

#define REPLACEMENT_CHARACTER 0xfffd
#define FIRST_SEPARATOR 0x1c /* from here to the space, Python sees white space */

static bool make_room(jinja *j, jinja_builder *out, int64_t more)
{
    int64_t needed = out->count + more;
    if (needed <= out->capacity)
        return true;
    if (needed > SN_JINJA_MAX_CHARACTERS)
        sn_fail(j->cx, SN_ERR_RANGE, "line %d: a text is longer than the limit of %s", j->line,
                sn_counted(j->cx, SN_JINJA_MAX_CHARACTERS, "character"));
    int64_t capacity = sn_imin(sn_imax(needed, 2 * out->capacity), SN_JINJA_MAX_CHARACTERS);
    jinja_char *larger = sn_jinja_alloc(j, capacity, sizeof *larger);
    if (!larger)
        return false;
    if (out->count > 0)
        memcpy(larger, out->at, (size_t)out->count * sizeof *larger);
    out->at = larger;
    out->capacity = capacity;
    return true;
}

void sn_jinja_put(jinja *j, jinja_builder *out, jinja_text text)
{
    if (text.count == 0 || !make_room(j, out, text.count))
        return;
    memcpy(out->at + out->count, text.at, (size_t)text.count * sizeof *text.at);
    out->count += text.count;
}

void sn_jinja_put_char(jinja *j, jinja_builder *out, jinja_char character)
{
    sn_jinja_put(j, out, (jinja_text){.at = &character, .count = 1});
}

void sn_jinja_put_bytes(jinja *j, jinja_builder *out, const char *bytes, int64_t count,
                        int32_t origin)
{
    if (!make_room(j, out, count))
        return;
    for (int64_t at = 0; at < count;) {
        sn_character next = sn_character_at(bytes + at, count - at);
        out->at[out->count] = (next.code < 0 ? REPLACEMENT_CHARACTER : next.code) | origin;
        out->count++;
        at += next.length;
    }
}

void sn_jinja_put_string(jinja *j, jinja_builder *out, const char *string)
{
    sn_jinja_put_bytes(j, out, string, (int64_t)strlen(string), 0);
}

jinja_value sn_jinja_built(jinja_builder built)
{
    return jinja_of_text((jinja_text){.at = built.at, .count = built.count});
}

jinja_value sn_jinja_string(jinja *j, const char *string)
{
    jinja_builder out = {0};
    sn_jinja_put_string(j, &out, string);
    return sn_jinja_built(out);
}

const char *sn_jinja_utf8(jinja *j, jinja_text text)
{
    const int64_t longest = 400; /* it is for names, formats and messages */
    char *bytes = sn_jinja_alloc(j, 4 * sn_imin(text.count, longest) + 1, 1);
    if (!bytes)
        return "";
    char *end = bytes;
    for (int64_t i = 0; i < sn_imin(text.count, longest); i++)
        end += sn_write_character(end, jinja_code(text.at[i]));
    return bytes;
}

bool sn_jinja_text_is(jinja_text text, const char *ascii)
{
    for (int64_t i = 0; i < text.count; i++)
        if (ascii[i] == '\0' || jinja_code(text.at[i]) != ascii[i])
            return false;
    return ascii[text.count] == '\0';
}

/* How many of the first characters agree, of at most `count`. */
static int64_t common_length(jinja *j, const jinja_char *a, const jinja_char *b, int64_t count)
{
    int64_t same = 0;
    while (same < count && jinja_code(a[same]) == jinja_code(b[same]))
        same++;
    sn_jinja_spend_on_text(j, same);
    return same;
}

int sn_jinja_compare_texts(jinja *j, jinja_text a, jinja_text b)
{
    int64_t shorter = sn_imin(a.count, b.count);
    int64_t same = common_length(j, a.at, b.at, shorter);
    if (same < shorter)
        return jinja_code(a.at[same]) - jinja_code(b.at[same]);
    return (int)(a.count - b.count);
}

int64_t sn_jinja_find(jinja *j, jinja_text text, jinja_text part, int64_t from)
{
    if (part.count == 0)
        return from;
    int64_t at = from;
    for (; at + part.count <= text.count; at++) {
        if (jinja_code(text.at[at]) != jinja_code(part.at[0]))
            continue;
        if (common_length(j, text.at + at, part.at, part.count) == part.count || !sn_ok(j->cx))
            break;
    }
    bool found = at + part.count <= text.count;
    return sn_jinja_spend_on_text(j, at - from) && found ? at : -1;
}

bool sn_jinja_is_space(jinja_char character)
{
    int32_t code = jinja_code(character);
    return sn_is_white_space(code) || (code >= FIRST_SEPARATOR && code < ' ');
}
