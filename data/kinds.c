/* The kinds of data files, and the files that are none. */
#include "data/kinds.h"

#include <string.h>

#define LFS_POINTER_START "version https://git-lfs.github.com/spec/"
#define LFS_POINTER_MAX_BYTES 1024

static bool has_any_extension(const char *path, const char *const *extensions)
{
    for (; *extensions; extensions++)
        if (sn_has_extension(path, *extensions))
            return true;
    return false;
}

sn_data_kind sn_kind_by_name(const char *path)
{
    if (has_any_extension(path, SN_NAMES(".jsonl", ".ndjson", ".json")))
        return SN_DATA_RECORDS;
    if (has_any_extension(path, SN_NAMES(".npy", ".bin")))
        return SN_DATA_IDS;
    return SN_DATA_TEXT;
}

sn_data_format sn_sheet_format(const char *path)
{
    if (sn_has_extension(path, ".csv"))
        return SN_FORMAT_CSV;
    return sn_has_extension(path, ".tsv") ? SN_FORMAT_TSV : SN_FORMAT_DEFAULT;
}

typedef struct foreign_kind {
    const char *what;
    const char *advice;
    const char *const *extensions;
} foreign_kind;

static const foreign_kind foreign_kinds[] = {
    {.what = "an archive",
     .advice = "unpack it, and give the text inside",
     .extensions =
         SN_NAMES(".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst", ".7z", ".rar")},
    {.what = "a compressed file",
     .advice = "decompress it, for only .gz is read",
     .extensions = SN_NAMES(".xz", ".lzma", ".lz", ".lz4", ".lzo", ".bz2", ".zst", ".zstd", ".br",
                            ".z", ".gzip", ".snappy")},
    {.what = "a file of tensors",
     .advice = "give text, records, or ids as one array in a .npy file",
     .extensions = SN_NAMES(".npz", ".ckpt", ".safetensors", ".pt", ".pth", ".gguf", ".onnx", ".h5",
                            ".hdf5")},
    {.what = "a table in a binary format",
     .advice = "write its rows to a .jsonl file",
     .extensions = SN_NAMES(".parquet", ".arrow", ".feather", ".orc", ".avro", ".tfrecord",
                            ".tfrecords", ".sqlite", ".sqlite3", ".xls", ".xlsx", ".ods")},
    {.what = "a Python pickle",
     .advice = "write what it holds as text, as .jsonl, or as ids in a .npy file",
     .extensions = SN_NAMES(".pkl", ".pickle", ".joblib")},
    {.what = "a document",
     .advice = "save it as plain text",
     .extensions =
         SN_NAMES(".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".ppt", ".pptx", ".odp")},
    {.what = "an image, a sound or a video",
     .advice = "give text, records or ids",
     .extensions = SN_NAMES(".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp",
                            ".wav", ".mp3", ".flac", ".ogg", ".mp4")},
};

static const foreign_kind *find_foreign_kind(const char *path)
{
    for (int i = 0; i < SN_LENGTH(foreign_kinds); i++)
        if (has_any_extension(path, foreign_kinds[i].extensions))
            return &foreign_kinds[i];
    return NULL;
}

const char *sn_foreign_kind(const char *path)
{
    const foreign_kind *kind = find_foreign_kind(path);
    return kind ? kind->what : NULL;
}

bool sn_check_text_name(sn_ctx *cx, const char *path)
{
    const foreign_kind *kind = find_foreign_kind(path);
    return SN_CHECK(
        cx, !kind, SN_ERR_UNSUPPORTED,
        "%s: by its name it is %s, not text; %s (--format text takes its bytes as they are)", path,
        kind->what, kind->advice);
}

bool sn_check_data_present(sn_ctx *cx, const sn_mapping *file)
{
    size_t length = strlen(LFS_POINTER_START);
    bool is_pointer = file->size >= (int64_t)length && file->size < LFS_POINTER_MAX_BYTES &&
                      memcmp(file->bytes, LFS_POINTER_START, length) == 0;
    return SN_CHECK(cx, !is_pointer, SN_ERR_FORMAT,
                    "it is a Git LFS pointer, and not the data; fetch that with `git lfs pull`");
}
