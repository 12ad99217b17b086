/* A dictionary of named tensors and values, in the order of their first insertion. It carries
 * batches, parameter lists, metrics, saved state and the content of checkpoints. */
#ifndef SENNIT_DICT_H
#define SENNIT_DICT_H

#include <sennit/tensor.h>

SN_BEGIN_DECLS

typedef struct sn_dict sn_dict;

typedef enum sn_kind {
    SN_KIND_ABSENT,
    SN_KIND_TENSOR,
    SN_KIND_TEXT,
    SN_KIND_INT,
    SN_KIND_REAL,
} sn_kind;

SN_API sn_dict *sn_dict_new(sn_ctx *cx);

/* These cannot fail: NULL is an empty dictionary, and the name past the last is NULL. */
SN_API int64_t sn_dict_count(const sn_dict *dict);
SN_API const char *sn_dict_name(const sn_dict *dict, int64_t index);
SN_API sn_tensor *sn_dict_tensor_at(const sn_dict *dict, int64_t index); /* NULL if it is none */
SN_API sn_kind sn_dict_kind(const sn_dict *dict, const char *name);

/* Add or replace an entry. Names and text are copied, and tensors are shared. */
SN_API sn_status sn_dict_set_tensor(sn_ctx *cx, sn_dict *dict, const char *name, sn_tensor *value);
SN_API sn_status sn_dict_set_text(sn_ctx *cx, sn_dict *dict, const char *name, const char *value);
SN_API sn_status sn_dict_set_int(sn_ctx *cx, sn_dict *dict, const char *name, int64_t value);
SN_API sn_status sn_dict_set_real(sn_ctx *cx, sn_dict *dict, const char *name, double value);

/* Look an entry up. It is an error if it is absent or of another kind, except that an integer also
 * reads as a real. Pointers are borrowed until the entry is replaced or removed. */
SN_API sn_tensor *sn_dict_tensor(sn_ctx *cx, const sn_dict *dict, const char *name);
SN_API const char *sn_dict_text(sn_ctx *cx, const sn_dict *dict, const char *name);
SN_API int64_t sn_dict_int(sn_ctx *cx, const sn_dict *dict, const char *name);
SN_API double sn_dict_real(sn_ctx *cx, const sn_dict *dict, const char *name);

/* Sets every entry of `from` in `dict`, with `prefix` before its name. */
SN_API sn_status sn_dict_merge(sn_ctx *cx, sn_dict *dict, const char *prefix, const sn_dict *from);

/* A new dictionary of the entries whose names start with `prefix`, without it. */
SN_API sn_dict *sn_dict_under(sn_ctx *cx, const sn_dict *dict, const char *prefix);

/* Removes the entries whose names start with `prefix`. */
SN_API void sn_dict_remove_under(sn_dict *dict, const char *prefix);

SN_END_DECLS
#endif
