/* Lists of names. strings.h declares these. */
#include "base/strings.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define COMPARED_BYTES 63 /* of each name, in search of the nearest */
#define LONG_NAME_BYTES 7 /* from which a name with two slips is still close */

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sn_sort_names(const char **names, int64_t count)
{
    qsort(names, (size_t)count, sizeof *names, compare_names);
}

bool sn_matches_any(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

int sn_name_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, replacements and swaps of neighbours between the first bytes of
 * two strings. Letter case is free. */
static int edit_distance(const char *a, const char *b)
{
    int a_length = (int)strnlen(a, COMPARED_BYTES);
    int b_length = (int)strnlen(b, COMPARED_BYTES);
    /* edits[i][j]: from the first i bytes of a to the first j of b */
    int edits[COMPARED_BYTES + 1][COMPARED_BYTES + 1];
    for (int i = 0; i <= COMPARED_BYTES; i++) {
        edits[i][0] = i;
        edits[0][i] = i;
    }
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int64_t by_replacing = edits[i - 1][j - 1] + (same_letter(a[i - 1], b[j - 1]) ? 0 : 1);
            int64_t by_skipping = sn_imin(edits[i - 1][j], edits[i][j - 1]) + 1;
            int64_t fewest = sn_imin(by_replacing, by_skipping);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                fewest = sn_imin(fewest, edits[i - 2][j - 2] + 1);
            edits[i][j] = (int)fewest;
        }
    }
    return edits[a_length][b_length];
}

const char *sn_nearest_name(const char *const *names, const char *name)
{
    if (*name == '\0')
        return NULL;
    int max_slips = strlen(name) < LONG_NAME_BYTES ? 1 : 2;
    const char *nearest = NULL;
    int min_distance = max_slips + 1;
    for (; *names; names++) {
        int distance = edit_distance(*names, name);
        if (distance > 1 && sn_starts_with(*names, name))
            distance = 1;
        if (distance < min_distance) {
            min_distance = distance;
            nearest = *names;
        }
    }
    return nearest;
}

const char *sn_counted(sn_ctx *cx, int64_t count, const char *noun)
{
    return sn_format(cx, "%s %s%s", sn_count_text(cx, count), noun, count == 1 ? "" : "s");
}

const char *sn_join_names(sn_ctx *cx, const char *const *names)
{
    sn_buffer *list = sn_buffer_new(cx);
    for (int i = 0; names[i]; i++) {
        const char *separator = names[i + 1] ? ", " : " or ";
        sn_append(cx, list, "%s%s", i > 0 ? separator : "", names[i]);
    }
    return list ? list->text : "";
}
