/* A checkpoint's text and numbers as safetensors metadata, which holds only strings. Text stands in
 * single quotes, and a real never looks like an integer. */
#ifndef SN_CKPT_VALUES_H
#define SN_CKPT_VALUES_H

#include <sennit/dict.h>

/* The string for an entry that is no tensor, in the current scope. */
const char *sn_value_to_metadata(sn_ctx *cx, const sn_dict *content, const char *name);

/* Sets the entry that such a string stands for. */
void sn_value_from_metadata(sn_ctx *cx, sn_dict *content, const char *name, const char *string);

#endif
