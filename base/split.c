/* Cutting a text into a list of names. */
#include "base/split.h"

#include <string.h>

const char *const *sn_split_names(sn_ctx *cx, const char *text, char separator)
{
    static const char *const none[] = {NULL};
    int64_t length = (int64_t)strlen(text);
    char *copy = sn_array(cx, length + 1, 1);
    const char **names = sn_array(cx, length + 2, sizeof *names);
    if (!names)
        return none;
    memcpy(copy, text, (size_t)length + 1);
    names[0] = copy;
    int64_t count = 1;
    for (int64_t i = 0; i < length; i++) {
        if (copy[i] == separator) {
            copy[i] = '\0';
            names[count++] = copy + i + 1;
        }
    }
    return names;
}
