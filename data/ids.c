/* Opening a file of ids, whose kind its extension gives. */
#include "data/ids.h"

#include "data/id_files.h"
#include "data/kinds.h"

static sn_tensor *read_ids(sn_ctx *cx, sn_mapping *file, const char *path,
                           const sn_tokenizer *tokenizer, sn_ids_opts opts)
{
    if (!opts.any_bytes && !sn_check_data_present(cx, file))
        return NULL;
    if (opts.as_text || sn_kind_by_name(path) != SN_DATA_IDS)
        return sn_read_corpus(cx, file, path, tokenizer, opts);
    if (sn_has_extension(path, ".npy"))
        return sn_read_npy(cx, file, tokenizer);
    return sn_read_bin(cx, file, path, tokenizer);
}

sn_tensor *sn_ids_read(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer,
                       sn_ids_opts opts)
{
    if (!SN_GIVEN(cx, "ids", path))
        return NULL;
    if (!opts.any_bytes && !sn_check_text_name(cx, path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return NULL;
    sn_tensor *ids = read_ids(cx, file, path, tokenizer, opts);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, ids);
}

sn_tensor *sn_ids_open(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer)
{
    return sn_ids_read(cx, path, tokenizer, (sn_ids_opts){0});
}

sn_tensor *sn_ids_open_text(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer)
{
    return sn_ids_read(cx, path, tokenizer, (sn_ids_opts){.as_text = true, .any_bytes = true});
}
