/* Dictionaries to and from files; docs/checkpoints.md has the formats.
 *
 * A file is written whole or not at all, is durable when the call returns, and is streamed from the
 * tensors where they lie. A name that ends in ".gz" goes through gzip. Tensors that are read are
 * read-only views of the mapped file: sn_clone() or sn_assign() them to get ones to change.
 * If some tensors are slices, all tensor ranks make the call, and rank 0 writes them whole. */
#ifndef SENNIT_CHECKPOINT_H
#define SENNIT_CHECKPOINT_H

#include <sennit/dict.h>

SN_BEGIN_DECLS

/* Plain safetensors. Text entries are its metadata, and numbers are refused. */
SN_API sn_status sn_safetensors_write(sn_ctx *cx, const char *path, const sn_dict *content);
SN_API sn_dict *sn_safetensors_read(sn_ctx *cx, const char *path);

/* A checkpoint is a safetensors file that also holds numbers, a format version and checksums.
 * Reading verifies every byte. */
SN_API sn_status sn_checkpoint_write(sn_ctx *cx, const char *path, const sn_dict *content);
SN_API sn_dict *sn_checkpoint_read(sn_ctx *cx, const char *path);

/* Its numbers and text alone. No tensor is read, or verified. */
SN_API sn_dict *sn_checkpoint_peek(sn_ctx *cx, const char *path);

#define SN_BEST_CHECKPOINT "best.ckpt"
#define SN_LAST_CHECKPOINT "last.ckpt"

/* The checkpoint that a path stands for: the path itself, or of a run's folder its best.ckpt, or
 * else its last.ckpt. The string belongs to the current scope. For a Hugging Face or PEFT folder it
 * is NULL, with no error. */
SN_API const char *sn_checkpoint_find(sn_ctx *cx, const char *path);

/* The CRC-32 of the elements of all the tensors, taken in the order of their names' bytes. */
SN_API uint32_t sn_dict_crc32(sn_ctx *cx, const sn_dict *dict);

SN_END_DECLS
#endif
