/* The files of a model on disk. */
#include "base/model_files.h"

#include <string.h>

#define LFS_POINTER_START "version https://git-lfs."

/* transformers would apply an adapter that stayed beside a new model. */
static const char *const model_names[] = {
    SN_HUB_CONFIG,
    SN_PEFT_CONFIG,
    SN_PEFT_WEIGHTS,
    SN_HUB_WEIGHTS,
    SN_HUB_INDEX,
    "model-[0-9]*-of-[0-9]*.safetensors",
    "tokenizer.json",
    "tokenizer.model",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    SN_HUB_COMPANIONS,
    NULL,
};

static const char *const adapter_names[] = {SN_PEFT_CONFIG, SN_PEFT_WEIGHTS, "tokenizer.json",
                                            SN_HUB_COMPANIONS, NULL};

const char *const *sn_exported_names(bool adapter)
{
    return adapter ? adapter_names : model_names;
}

bool sn_is_gguf_name(const char *path)
{
    return sn_has_extension(path, ".gguf") && !sn_is_gzip_name(path);
}

const char *sn_modelfile_path(sn_ctx *cx, const char *gguf_path)
{
    return sn_format(cx, "%.*s.Modelfile", (int)(strlen(gguf_path) - strlen(".gguf")), gguf_path);
}

static bool is_lfs_pointer(const sn_mapping *file)
{
    size_t length = strlen(LFS_POINTER_START);
    return file->size >= (int64_t)length && memcmp(file->bytes, LFS_POINTER_START, length) == 0;
}

sn_mapping *sn_map_model_file(sn_ctx *cx, const char *path)
{
    sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return NULL;
    if (file->size == 0)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "%s: it is empty; download or copy it again", path);
    if (is_lfs_pointer(file))
        return SN_REFUSE(cx, SN_ERR_FORMAT,
                         "%s: it is a Git LFS pointer, not the file itself; run `git lfs pull` in "
                         "its repository, or download the file",
                         path);
    return file;
}
