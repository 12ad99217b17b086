/* gzip streams, through zlib, with its memory from the context. */
#ifndef SN_BASE_GZIP_H
#define SN_BASE_GZIP_H

#include "base/file.h"

/* Writes the content of a gzip file, of one member or several, to another file. */
bool sn_gunzip(sn_ctx *cx, sn_file *from, sn_file *to);

/* A compressor lives in the current scope. `finish` ends the stream after these bytes. */
typedef struct sn_gzip sn_gzip;
sn_gzip *sn_gzip_new(sn_ctx *cx);
bool sn_gzip_write(sn_ctx *cx, sn_gzip *gzip, sn_file *to, const void *bytes, int64_t count,
                   bool finish);

uint32_t sn_crc32(uint32_t so_far, const void *bytes, int64_t count);

#endif
