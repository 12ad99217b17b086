/* Opening a file of ids, whose kind its extension gives. */
#include "data/ids.h"

#include "data/id_files.h"

sn_tensor *sn_ids_read(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer,
                       sn_ids_opts opts)
{
    if (!SN_GIVEN(cx, "ids", path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return NULL;

    sn_tensor *ids;
    if (sn_has_extension(path, ".npy"))
        ids = sn_read_npy(cx, file, tokenizer);
    else if (sn_has_extension(path, ".bin"))
        ids = sn_read_bin(cx, file, path, tokenizer);
    else
        ids = sn_read_corpus(cx, file, path, tokenizer, opts);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, ids);
}

sn_tensor *sn_ids_open(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer)
{
    return sn_ids_read(cx, path, tokenizer, (sn_ids_opts){0});
}
