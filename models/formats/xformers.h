/* xFormers-style configs; docs/models.md lists their keys. */
#ifndef SN_MODELS_FORMATS_XFORMERS_H
#define SN_MODELS_FORMATS_XFORMERS_H

#include "base/json.h"
#include "models/stacks.h"

/* The stacks that a config describes, in the current scope. There are none under an error. */
sn_stacks sn_read_xformers(sn_ctx *cx, json_t *config);

#endif
