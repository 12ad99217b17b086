/* A growing list of named objects, with a reference to each name and object. */
#ifndef SN_TRAIN_LIST_H
#define SN_TRAIN_LIST_H

#include <sennit/context.h>

typedef struct sn_list_entry {
    char *name;
    void *object; /* or NULL */
} sn_list_entry;

typedef struct sn_list {
    sn_list_entry *at; /* [count] */
    int64_t count;
    int64_t capacity;
} sn_list;

void sn_list_add(sn_ctx *cx, sn_list *list, const char *name, void *object);
bool sn_list_has(const sn_list *list, const char *name);
void sn_list_clear(sn_list *list);

#endif
