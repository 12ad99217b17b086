/* The safetensors layout: eight bytes that give the header's length, a JSON header, and the
 * tensors' bytes with no gaps. checkpoint.c adds to it through these. */
#ifndef SN_CKPT_SAFETENSORS_H
#define SN_CKPT_SAFETENSORS_H

#include <sennit/checkpoint.h>

#include "tensor/mapped.h"
#include "tensor/ranks.h"

#define SN_LENGTH_BYTES 8

/* The names of a dictionary's tensors, sorted by their bytes and ending with NULL. */
const char **sn_tensor_names(sn_ctx *cx, const sn_dict *dict);

/* The length and the header for these tensors and for text `metadata`, which comes first in it. */
sn_buffer *sn_safetensors_header(sn_ctx *cx, const sn_dict *tensors, const sn_dict *metadata);
/* Writes the file, unless `path` is NULL: a rank that only lends its slices. If `produce` is given,
 * it makes each tensor from its outline in `tensors`. */
typedef sn_tensor *sn_producer(sn_ctx *cx, void *state, const char *name, sn_tensor *outline);
void sn_safetensors_commit(sn_ctx *cx, const char *path, const sn_buffer *header,
                           const sn_dict *tensors, sn_producer *produce, void *state);

/* The path, or NULL if there are slices among the tensors and this is not rank 0. */
const char *sn_own_path(const sn_ctx *cx, const char *path, const sn_dict *tensors);

/* Fills the two dictionaries, and returns the size of the length and the header together. The
 * tensors may be unaligned; see sn_mapped(). */
int64_t sn_safetensors_parse(sn_ctx *cx, sn_mapping *file, sn_dict *tensors, sn_dict *metadata);

/* Sets them in `content`, aligned. */
void sn_merge_aligned(sn_ctx *cx, sn_dict *content, const sn_dict *tensors);

/* The format's name for a dtype. */
const char *sn_safetensors_dtype(sn_dtype dtype);

#endif
