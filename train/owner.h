/* Telling the objects of one context from those of another. */
#ifndef SN_TRAIN_OWNER_H
#define SN_TRAIN_OWNER_H

#include "base/context.h"

/* Checks that an object, which may be NULL, was made in this context. Training changes and keeps
 * what it is given, and only the owner may do that. */
static inline bool sn_check_owner(sn_ctx *cx, const char *what, const char *name,
                                  const void *object)
{
    return SN_CHECK(cx, !object || sn_block_of(object)->owner == cx, SN_ERR_ARGUMENT,
                    "%s: the %s belongs to another context; make it in this one", what, name);
}

#endif
