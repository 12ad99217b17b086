/* Lists of names. strings.h declares these. */
#include "base/strings.h"

#include <stdlib.h>
#include <string.h>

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
            row[j] = sn_imin(replace, 1 + sn_imin(row[j], row[j - 1]));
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
