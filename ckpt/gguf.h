/* The GGUF container: typed keys, and then tensors. It is little-endian: "GGUF", a version, the
 * numbers of tensors and of keys, the keys, a record for each tensor, and their aligned data.
 *
 * The keys are held as a JSON object. Integers are written as u32, or in a list as i32, and reals
 * as f32. */
#ifndef SN_CKPT_GGUF_H
#define SN_CKPT_GGUF_H

#include "base/json.h"
#include "ckpt/safetensors.h"

#define SN_GGUF_MAGIC "GGUF"
#define SN_GGUF_VERSION 3
#define SN_GGUF_ALIGNMENT 32

/* The types of values */
enum {
    SN_GGUF_U8,
    SN_GGUF_I8,
    SN_GGUF_U16,
    SN_GGUF_I16,
    SN_GGUF_U32,
    SN_GGUF_I32,
    SN_GGUF_F32,
    SN_GGUF_BOOL,
    SN_GGUF_STRING,
    SN_GGUF_ARRAY,
    SN_GGUF_U64,
    SN_GGUF_I64,
    SN_GGUF_F64,
};

/* ggml's number for a dtype, or -1. */
int32_t sn_gguf_type_of(sn_dtype dtype);

/* Both parts are in the current scope, and the tensors lie in the mapped file. */
typedef struct sn_gguf {
    json_t *keys;
    sn_dict *tensors;
} sn_gguf;

sn_gguf sn_gguf_read(sn_ctx *cx, const char *path);

/* As sn_safetensors_commit(): `produce` may be NULL, and so may `path`, for a rank that only lends
 * its shards. */
void sn_gguf_write(sn_ctx *cx, const char *path, sn_gguf content, sn_producer *produce,
                   void *state);

#endif
