/* The safetensors layout: eight bytes that give the header's length, a JSON header, and the
 * tensors' bytes with no gaps. checkpoint.c adds to it through these. */
#ifndef SN_CKPT_SAFETENSORS_H
#define SN_CKPT_SAFETENSORS_H

#include <sennit/checkpoint.h>

#include "tensor/mapped.h"
#include "tensor/ranks.h"

#define SN_LENGTH_BYTES 8
#define SN_METADATA_KEY "__metadata__"

/* The format's name for a dtype. The rows of a quantised tensor are stored as bytes. */
const char *sn_safetensors_dtype(sn_dtype dtype);

/* The names of a dictionary's tensors, sorted by their bytes and ending with NULL. */
const char **sn_tensor_names(sn_ctx *cx, const sn_dict *dict);

/* Writing */

/* The length and the header for these tensors and for text `metadata`. The JSON is compact, and
 * starts with the metadata in the dictionary's order. */
sn_buffer *sn_safetensors_header(sn_ctx *cx, const sn_dict *tensors, const sn_dict *metadata);

/* Makes the tensor to write, given one that has only its shape and dtype. */
typedef sn_tensor *sn_producer(sn_ctx *cx, void *state, const char *name, sn_tensor *outline);

/* Writes the file. A NULL `path` is for an MPI rank that only contributes its shards. If `produce`
 * is given, it makes each tensor from its outline in `tensors`. */
void sn_safetensors_commit(sn_ctx *cx, const char *path, const sn_buffer *header,
                           const sn_dict *tensors, sn_producer *produce, void *state);

/* The path, or NULL if there are shards among the tensors and this is not MPI rank 0. */
const char *sn_own_path(const sn_ctx *cx, const char *path, const sn_dict *tensors);

/* Reading */

/* Fills the two dictionaries, and returns the size of the length and the header together. The
 * tensors may be unaligned; see sn_mapped(). */
int64_t sn_safetensors_parse(sn_ctx *cx, sn_mapping *file, sn_dict *tensors, sn_dict *metadata);

/* Sets them in `content`, aligned. */
void sn_merge_aligned(sn_ctx *cx, sn_dict *content, const sn_dict *tensors);

#endif
