/* Writing the start of a .npy file. */
#include "base/npy.h"

#include "base/strings.h"

#define DATA_OFFSET 128

void sn_write_npy_header(sn_ctx *cx, sn_temp_file *file, const char *type, const char *shape,
                         const char *comment)
{
    const char *fields = sn_format(
        cx, "{'descr': '%s', 'fortran_order': False, 'shape': (%s), } %s", type, shape, comment);
    const uint8_t version[] = {1, 0};
    const uint16_t length = DATA_OFFSET - SN_NPY_MAGIC_BYTES - sizeof version - sizeof length;
    sn_buffer *start = sn_buffer_new(cx);
    sn_append_bytes(cx, start, SN_NPY_MAGIC, SN_NPY_MAGIC_BYTES);
    sn_append_bytes(cx, start, version, sizeof version);
    sn_append_bytes(cx, start, &length, sizeof length);
    sn_append(cx, start, "%-*s\n", length - 1, fields);
    if (start)
        sn_temp_file_write(cx, file, start->text, start->length);
}
