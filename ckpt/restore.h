/* Taking saved state back: check everything first, and only then change anything. */
#ifndef SN_CKPT_RESTORE_H
#define SN_CKPT_RESTORE_H

#include <sennit/dict.h>

/* A value as text, or a tensor's whole shape. Two entries agree if their descriptions do. */
const char *sn_describe_entry(sn_ctx *cx, const sn_dict *dict, const char *name);

void sn_dict_copy_entry(sn_ctx *cx, sn_dict *to, const sn_dict *from, const char *name);

/* Checks that `saved` has exactly the entries of `live`: tensors of the same shapes, real where
 * those are real, and equal values. The one that `exempt` names, if any, may differ. */
bool sn_check_saved(sn_ctx *cx, const sn_dict *live, const sn_dict *saved, const char *exempt);

/* Copies the tensors of `saved` into those of `live`, after that check. Those that are read-only
 * must be equal already, or nothing changes. */
void sn_restore_tensors(sn_ctx *cx, const sn_dict *live, const sn_dict *saved);

#endif
