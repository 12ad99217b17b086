#include "base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

/* Real data stays under a tenth of this, and what our own writer makes of zeros under half. */
#define MOST_EXPANSION 500
#define FREE_BYTES ((int64_t)16 << 20)

#define CHUNK (1 << 16)
#define GZIP_WINDOW (MAX_WBITS + 16) /* zlib's way to ask for the gzip wrapper */

struct sn_gzip {
    z_stream z;
    unsigned char in[CHUNK], out[CHUNK];
};

/* The scope frees zlib's memory, so no stream needs to be ended. */
static void *allocate(void *cx, unsigned count, unsigned each)
{
    return sn_array(cx, count, each);
}

static void leave(void *cx, void *memory)
{
    (void)cx, (void)memory;
}

static sn_gzip *new_stream(sn_ctx *cx)
{
    sn_gzip *g = sn_alloc(cx, sizeof *g, NULL);
    if (g)
        g->z = (z_stream){.zalloc = allocate, .zfree = leave, .opaque = cx};
    return g;
}

bool sn_gunzip(sn_ctx *cx, sn_file *from, sn_file *to)
{
    sn_scope scope = sn_scope_open(cx);
    sn_gzip *g = new_stream(cx);
    int result = g ? inflateInit2(&g->z, GZIP_WINDOW) : Z_MEM_ERROR;
    for (int64_t taken = 0, given = 0; result == Z_OK || result == Z_STREAM_END;) {
        if (g->z.avail_in == 0) {
            g->z.next_in = g->in;
            g->z.avail_in = (unsigned)sn_file_read(cx, from, g->in, CHUNK);
        }
        if (!sn_ok(cx) || (result == Z_STREAM_END && g->z.avail_in == 0))
            break;
        if (result == Z_STREAM_END)
            inflateReset(&g->z);
        g->z.next_out = g->out;
        g->z.avail_out = CHUNK;
        taken += g->z.avail_in;
        result = inflate(&g->z, Z_NO_FLUSH);
        taken -= g->z.avail_in;
        given += CHUNK - g->z.avail_out;
        if (given > FREE_BYTES + MOST_EXPANSION * taken)
            sn_fail(cx, SN_ERR_FORMAT,
                    "%s: it expands more than %d times, which is the limit; decompress it yourself "
                    "if that is intended",
                    from->path, MOST_EXPANSION);
        sn_file_write(cx, to, g->out, CHUNK - g->z.avail_out);
    }
    if (sn_ok(cx) && result != Z_STREAM_END)
        sn_fail(cx, SN_ERR_FORMAT, "%s: not a sound gzip file: %s", from->path,
                g->z.msg ? g->z.msg : "it is cut short");
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

sn_gzip *sn_gzip_new(sn_ctx *cx)
{
    /* Weights hardly repeat, so a harder search would gain nothing. */
    sn_gzip *g = new_stream(cx);
    if (g &&
        deflateInit2(&g->z, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return SN_REFUSE(cx, SN_ERR_MEMORY, "zlib cannot start to compress");
    return g;
}

bool sn_gzip_write(sn_ctx *cx, sn_gzip *g, sn_file *to, const void *bytes, int64_t count,
                   bool finish)
{
    g->z.next_in = bytes;
    do {
        unsigned piece = (unsigned)sn_imin(count, CHUNK);
        g->z.avail_in = piece;
        g->z.next_out = g->out;
        g->z.avail_out = CHUNK;
        deflate(&g->z, finish && piece == count ? Z_FINISH : Z_NO_FLUSH);
        count -= piece - g->z.avail_in;
    } while (sn_file_write(cx, to, g->out, CHUNK - g->z.avail_out) &&
             (count > 0 || g->z.avail_out == 0));
    return sn_ok(cx);
}

uint32_t sn_crc32(uint32_t so_far, const void *bytes, int64_t count)
{
    return count > 0 ? (uint32_t)crc32_z(so_far, bytes, (size_t)count) : so_far;
}
