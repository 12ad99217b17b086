/* A growing list of named objects. */
#include "train/list.h"

#include "base/strings.h"

#include <string.h>

void sn_list_add(sn_ctx *cx, sn_list *list, const char *name, void *object)
{
    if (!sn_reserve(cx, &list->at, &list->capacity, list->count + 1, sizeof *list->at))
        return;
    char *kept = sn_keep_text(cx, name);
    if (!kept)
        return;
    list->at[list->count] = (sn_list_entry){.name = kept, .object = sn_retain(object)};
    list->count++;
}

bool sn_list_has(const sn_list *list, const char *name)
{
    for (int64_t i = 0; i < list->count; i++)
        if (strcmp(list->at[i].name, name) == 0)
            return true;
    return false;
}

void sn_list_clear(sn_list *list)
{
    for (int64_t i = 0; i < list->count; i++) {
        sn_release(list->at[i].name);
        sn_release(list->at[i].object);
    }
    sn_release(list->at);
    *list = (sn_list){0};
}
