/* The start of a NumPy .npy file: a magic string, two bytes of version, the header's length, and a
 * header that is a Python dictionary. The elements follow. */
#ifndef SN_BASE_NPY_H
#define SN_BASE_NPY_H

#include "base/temp_file.h"

#define SN_NPY_MAGIC "\x93NUMPY"
#define SN_NPY_MAGIC_BYTES 6

/* Writes 128 bytes of version 1.0, for a type such as "<f4" and a shape such as "3, 4". */
void sn_write_npy_header(sn_ctx *cx, sn_temp_file *file, const char *type, const char *shape,
                         const char *comment);

#endif
