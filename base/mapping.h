/* The content of a file, mapped read-only, so that it takes memory only where it is read. */
#ifndef SN_BASE_MAPPING_H
#define SN_BASE_MAPPING_H

#include "base/file.h"

typedef struct sn_mapping {
    const char *bytes; /* aligned to a page, and never NULL */
    int64_t size;
    sn_file *file;
} sn_mapping;

/* A name that ends in ".gz" is decompressed, and a pipe is drained, into a temporary file. */
sn_mapping *sn_map_path(sn_ctx *cx, const char *path);
sn_mapping *sn_map_file(sn_ctx *cx, sn_file *file);

/* Reading past the end of a file that has been shortened would raise SIGBUS, so whoever keeps a
 * mapping for long asks first. */
bool sn_check_mapping(sn_ctx *cx, const sn_mapping *mapping);

bool sn_same_content(sn_ctx *cx, const char *a, const char *b); /* false if either is missing */

#endif
