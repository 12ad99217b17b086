/* Lists of names. strings.h declares these. */
#include "base/strings.h"

#include <stdlib.h>
#include <string.h>

#define COMPARED_BYTES 63 /* of each name, in search of the nearest */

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
    int64_t a_length = (int64_t)strnlen(a, COMPARED_BYTES);
    int64_t b_length = (int64_t)strnlen(b, COMPARED_BYTES);
    int64_t row[COMPARED_BYTES + 1]; /* row[j]: from the first i bytes of a to the first j of b */
    for (int64_t j = 0; j <= COMPARED_BYTES; j++)
        row[j] = j;
    for (int64_t i = 1; i <= a_length; i++) {
        int64_t diagonal = row[0];
        row[0] = i;
        for (int64_t j = 1; j <= b_length; j++) {
            int64_t by_replacing = a[i - 1] == b[j - 1] ? diagonal : diagonal + 1;
            int64_t by_skipping = sn_imin(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = sn_imin(by_replacing, by_skipping);
        }
    }
    return row[b_length];
}

const char *sn_nearest_name(const char *const *names, const char *name)
{
    const char *nearest = NULL;
    int64_t min_distance = INT64_MAX;
    for (; *names; names++) {
        int64_t distance = sn_starts_with(*names, name) ? 1 : edit_distance(*names, name);
        if (distance < min_distance) {
            min_distance = distance;
            nearest = *names;
        }
    }
    return nearest;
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
