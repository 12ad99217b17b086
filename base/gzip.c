/* Compressing and decompressing gzip files, and their checksum. */
#include "base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

/* Real data stays under a tenth of this, and what our own writer makes of zeros under half. */
#define MAX_EXPANSION 500
#define FREE_BYTES ((int64_t)16 << 20) /* of output that the limit does not count */

#define CHUNK (1 << 16)
#define GZIP_WINDOW (MAX_WBITS + 16) /* zlib's way to ask for the gzip wrapper */
#define MEMORY_LEVEL 8               /* zlib's default */

struct sn_gzip {
    z_stream z;
    unsigned char in[CHUNK], out[CHUNK];
};

/* The scope frees zlib's memory, so no stream needs to be ended. */
static void *allocate(void *cx, unsigned count, unsigned each)
{
    return sn_array(cx, count, each);
}

static void leave_to_scope(void *cx, void *memory)
{
    (void)cx;
    (void)memory;
}

static sn_gzip *new_stream(sn_ctx *cx)
{
    sn_gzip *gzip = sn_alloc(cx, sizeof *gzip, NULL);
    if (gzip)
        gzip->z = (z_stream){.zalloc = allocate, .zfree = leave_to_scope, .opaque = cx};
    return gzip;
}

/* Tapes and some tools pad a member with zeros, which gzip itself passes over. */
static void skip_padding(z_stream *z)
{
    while (z->avail_in > 0 && *z->next_in == 0) {
        z->next_in++;
        z->avail_in--;
    }
}

bool sn_gunzip(sn_ctx *cx, sn_file *from, sn_file *to)
{
    sn_scope scope = sn_scope_open(cx);
    sn_gzip *gzip = new_stream(cx);
    int result = gzip ? inflateInit2(&gzip->z, GZIP_WINDOW) : Z_MEM_ERROR;
    int64_t bytes_in = 0;
    int64_t bytes_out = 0;
    while (result == Z_OK || result == Z_STREAM_END) {
        if (gzip->z.avail_in == 0) {
            gzip->z.next_in = gzip->in;
            gzip->z.avail_in = (unsigned)sn_file_read(cx, from, gzip->in, CHUNK);
        }
        if (!sn_ok(cx) || (result == Z_STREAM_END && gzip->z.avail_in == 0))
            break;
        if (result == Z_STREAM_END) {
            skip_padding(&gzip->z);
            if (gzip->z.avail_in == 0)
                continue;
            inflateReset(&gzip->z); /* another member follows */
        }
        gzip->z.next_out = gzip->out;
        gzip->z.avail_out = CHUNK;
        int64_t offered = gzip->z.avail_in;
        result = inflate(&gzip->z, Z_NO_FLUSH);
        int64_t produced = CHUNK - gzip->z.avail_out;
        bytes_in += offered - gzip->z.avail_in;
        bytes_out += produced;
        if (bytes_out > FREE_BYTES + MAX_EXPANSION * bytes_in)
            sn_fail(cx, SN_ERR_FORMAT,
                    "%s: it expands more than %d times, which is the limit; decompress it yourself "
                    "if that is intended",
                    from->path, MAX_EXPANSION);
        sn_file_write(cx, to, gzip->out, produced);
    }
    if (sn_ok(cx) && result != Z_STREAM_END)
        sn_fail(cx, SN_ERR_FORMAT, "%s: not a sound gzip file: %s", from->path,
                gzip->z.msg ? gzip->z.msg : "it is cut short");
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

sn_gzip *sn_gzip_new(sn_ctx *cx)
{
    sn_gzip *gzip = new_stream(cx);
    if (!gzip)
        return NULL;
    /* Weights hardly repeat, so a harder search would gain nothing. */
    int result = deflateInit2(&gzip->z, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    if (result != Z_OK)
        return SN_REFUSE(cx, SN_ERR_MEMORY, "zlib cannot start to compress");
    return gzip;
}

bool sn_gzip_write(sn_ctx *cx, sn_gzip *gzip, sn_file *to, const void *bytes, int64_t count,
                   bool finish)
{
    gzip->z.next_in = bytes;
    do {
        unsigned piece = (unsigned)sn_imin(count, CHUNK);
        gzip->z.avail_in = piece;
        gzip->z.next_out = gzip->out;
        gzip->z.avail_out = CHUNK;
        deflate(&gzip->z, finish && piece == count ? Z_FINISH : Z_NO_FLUSH);
        count -= piece - gzip->z.avail_in;
        if (!sn_file_write(cx, to, gzip->out, CHUNK - gzip->z.avail_out))
            return false;
    } while (count > 0 || gzip->z.avail_out == 0);
    return true;
}

uint32_t sn_crc32(uint32_t so_far, const void *bytes, int64_t count)
{
    return count > 0 ? (uint32_t)crc32_z(so_far, bytes, (size_t)count) : so_far;
}
