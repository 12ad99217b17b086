/* Matching the names that a caller asks for with those of a table's header. */
#include "data/columns.h"

#include <sennit/dict.h>

#include "base/utf8.h"

#include <string.h>

#define REPEATED (-1) /* in place of the column of a name that several have */
#define NAMES_SHOWN 12
#define BYTES_SHOWN 40

const char *sn_quoted_cell(sn_ctx *cx, const char *text)
{
    int64_t shown = sn_utf8_span(text, (int64_t)strnlen(text, BYTES_SHOWN));
    const char *more = text[shown] ? "..." : "";
    return sn_printable(cx, sn_format(cx, "\"%.*s%s\"", (int)shown, text, more));
}

/* tolower() would follow the host's locale. */
static char lower_case(char c)
{
    if (c >= 'A' && c <= 'Z')
        return (char)(c - 'A' + 'a');
    return c;
}

bool sn_same_name(const char *a, const char *b)
{
    while (*a && lower_case(*a) == lower_case(*b)) {
        a++;
        b++;
    }
    return *a == *b;
}

static const char *in_lower_case(sn_ctx *cx, const char *name)
{
    size_t length = strlen(name);
    char *lower = sn_alloc(cx, length + 1, NULL);
    if (!lower)
        return "";
    for (size_t i = 0; i < length; i++)
        lower[i] = lower_case(name[i]);
    return lower;
}

/* From names to columns. */
typedef struct header_index {
    sn_dict *exact, *lower;
} header_index;

static void add_name(sn_ctx *cx, sn_dict *places, const char *name, int64_t place)
{
    bool is_new = sn_dict_kind(places, name) == SN_KIND_ABSENT;
    sn_dict_set_int(cx, places, name, is_new ? place : REPEATED);
}

static header_index index_of(sn_ctx *cx, const char *const *header)
{
    header_index index = {.exact = sn_dict_new(cx), .lower = sn_dict_new(cx)};
    for (int64_t place = 0; header[place]; place++) {
        add_name(cx, index.exact, header[place], place);
        add_name(cx, index.lower, in_lower_case(cx, header[place]), place);
    }
    return index;
}

static void refuse_missing(sn_ctx *cx, const char *const *header, const char *name)
{
    sn_buffer *list = sn_buffer_new(cx);
    int shown = 0;
    while (header[shown] && shown < NAMES_SHOWN) {
        sn_append(cx, list, "%s%s", shown > 0 ? ", " : "", sn_quoted_cell(cx, header[shown]));
        shown++;
    }
    if (list)
        sn_fail(cx, SN_ERR_ARGUMENT, "no column is named %s; it has %s%s", sn_quoted_cell(cx, name),
                list->text, header[shown] ? " and more" : "");
}

static int64_t place_of(sn_ctx *cx, const char *const *header, header_index index, const char *name)
{
    const char *lower = in_lower_case(cx, name);
    if (sn_dict_kind(index.lower, lower) == SN_KIND_ABSENT) {
        refuse_missing(cx, header, name);
        return 0;
    }
    bool is_exact = sn_dict_kind(index.exact, name) != SN_KIND_ABSENT;
    int64_t place =
        is_exact ? sn_dict_int(cx, index.exact, name) : sn_dict_int(cx, index.lower, lower);
    if (place == REPEATED)
        sn_fail(cx, SN_ERR_FORMAT, "several columns are named %s", sn_quoted_cell(cx, name));
    return place;
}

sn_columns sn_find_columns(sn_ctx *cx, const char *const *header, const char *const *wanted)
{
    sn_columns found = {0};
    while (wanted[found.count])
        found.count++;
    found.places = sn_array(cx, found.count, sizeof *found.places);

    sn_scope scope = sn_scope_open(cx);
    header_index index = index_of(cx, header);
    for (int64_t i = 0; i < found.count && sn_ok(cx); i++)
        found.places[i] = place_of(cx, header, index, wanted[i]);
    sn_scope_close(cx, scope);
    return found;
}

const char **sn_column_names(sn_ctx *cx, const char *const *header, sn_columns columns)
{
    if (!sn_ok(cx))
        return NULL;
    size_t list_bytes = (size_t)(columns.count + 1) * sizeof(char *);
    size_t text_bytes = 0;
    for (int64_t i = 0; i < columns.count; i++)
        text_bytes += strlen(header[columns.places[i]]) + 1;
    const char **names = sn_alloc(cx, list_bytes + text_bytes, NULL);
    if (!names)
        return NULL;

    char *text = (char *)names + list_bytes;
    for (int64_t i = 0; i < columns.count; i++) {
        names[i] = text;
        text = stpcpy(text, header[columns.places[i]]) + 1;
    }
    return names;
}
