/* Files of ids. */
#include <sennit/data.h>

#include "tensor/mapped.h"

sn_tensor *sn_ids_open(sn_ctx *cx, const char *path)
{
    sn_mapping *file = SN_GIVEN(cx, "ids", path) ? sn_map_path(cx, path) : NULL;
    return file ? sn_mapped(cx, file, 0, SN_U8, SN_DIMS(file->size)) : NULL;
}
