/* A reader for each kind of file that gives ids. ids.c chooses among them, and puts the path before
 * their errors. Each returns integers [N] that are mapped from a file. `tokenizer` may be NULL. */
#ifndef SN_DATA_ID_FILES_H
#define SN_DATA_ID_FILES_H

#include "data/ids.h"
#include "text/tokenizer.h"

sn_tensor *sn_read_npy(sn_ctx *cx, sn_mapping *file, const sn_tokenizer *tokenizer);
sn_tensor *sn_read_bin(sn_ctx *cx, sn_mapping *file, const char *path,
                       const sn_tokenizer *tokenizer);
sn_tensor *sn_read_corpus(sn_ctx *cx, sn_mapping *file, const char *path,
                          const sn_tokenizer *tokenizer, sn_ids_opts opts);

/* A file's bytes from `offset` on, which must be exactly `count` ids. */
static inline sn_tensor *sn_rest_as_ids(sn_ctx *cx, sn_mapping *file, int64_t offset,
                                        sn_dtype dtype, int64_t count)
{
    int64_t id_size = (int64_t)sn_dtype_size(dtype);
    int64_t bytes = file->size - offset;
    if (bytes % id_size != 0 || bytes / id_size != count)
        return SN_REFUSE(cx, SN_ERR_FORMAT,
                         "its %" PRId64 " bytes of data are not %" PRId64 " ids of %s", bytes,
                         count, sn_dtype_name(dtype));
    return sn_aligned(cx, sn_mapped(cx, file, offset, dtype, SN_DIMS(count)));
}

/* Are the ids of a text other than its bytes? */
static inline bool sn_has_vocabulary(const sn_tokenizer *tokenizer)
{
    return tokenizer && !tokenizer->is_bytes;
}

#endif
