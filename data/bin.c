/* The .bin token files of llm.c, which have a header, and of nanoGPT, which are bare u16. */
#include "data/id_files.h"

#include <string.h>

#define LLMC_HEADER_BYTES 1024

/* The start of that header. */
typedef struct llmc_header {
    int32_t magic;
    int32_t version;
    int32_t count;
} llmc_header;

typedef struct llmc_format {
    int32_t magic;
    int32_t version;
    sn_dtype dtype;
} llmc_format;

static const llmc_format llmc_formats[] = {
    {.magic = 20240520, .version = 1, .dtype = SN_U16}, /* GPT-2 */
    {.magic = 20240801, .version = 7, .dtype = SN_U32}, /* Llama 3 */
};

static sn_tensor *read_llmc(sn_ctx *cx, sn_mapping *file, llmc_header header, llmc_format format)
{
    if (header.version != format.version)
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "it is an llm.c file of the unknown version %" PRId32, header.version);
    return sn_rest_as_ids(cx, file, LLMC_HEADER_BYTES, format.dtype, header.count);
}

static sn_tensor *read_nanogpt(sn_ctx *cx, sn_mapping *file, const char *path,
                               const sn_tokenizer *tokenizer)
{
    const char *meta = sn_path(cx, sn_folder_of(cx, path), "meta.pkl");
    if (sn_has_vocabulary(tokenizer) && sn_exists(meta))
        return SN_REFUSE(cx, SN_ERR_STATE,
                         "the meta.pkl beside it marks nanoGPT's ids of characters, which are not "
                         "those of the model's tokenizer");
    return sn_rest_as_ids(cx, file, 0, SN_U16, file->size / (int64_t)sizeof(uint16_t));
}

sn_tensor *sn_read_bin(sn_ctx *cx, sn_mapping *file, const char *path,
                       const sn_tokenizer *tokenizer)
{
    llmc_header header = {0};
    if (file->size >= LLMC_HEADER_BYTES)
        memcpy(&header, file->bytes, sizeof header);
    for (int i = 0; i < SN_LENGTH(llmc_formats); i++)
        if (header.magic == llmc_formats[i].magic)
            return read_llmc(cx, file, header, llmc_formats[i]);
    return read_nanogpt(cx, file, path, tokenizer);
}
