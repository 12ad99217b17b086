/* Data sources: numbered samples, fetched as batches of named tensors. A source keeps no position.
 * The trainer shuffles and batches, which is why any source resumes exactly. */
#ifndef SENNIT_DATA_H
#define SENNIT_DATA_H

#include <sennit/dict.h>
#include <sennit/tokenizer.h>

SN_BEGIN_DECLS

typedef struct sn_data sn_data;

/* A source of one's own. Its functions report a failure with sn_fail(). */
typedef struct sn_data_class {
    int64_t (*length)(void *state);

    /* Sets tensors in `batch` whose first axis has the `count` samples that `indices` names. */
    void (*fetch)(sn_ctx *cx, void *state, const int64_t *indices, int64_t count, sn_dict *batch);

    /* Optional: a hash of the content, by which a resumed run recognises it. */
    uint64_t (*fingerprint)(sn_ctx *cx, void *state);

    void (*destroy)(void *state); /* optional; also called if sn_data_new() fails */
    /* Optional: a sample's positions, from 1, if a batch pads its samples to the longest. Samples
     * of like length are then fetched together. */
    int64_t (*sample_length)(void *state, int64_t index);
} sn_data_class;

SN_API sn_data *sn_data_new_sized(sn_ctx *cx, const sn_data_class *type, size_t size, void *state);
static inline sn_data *sn_data_new(sn_ctx *cx, const sn_data_class *type, void *state)
{
    return sn_data_new_sized(cx, type, sizeof *type, state);
}

SN_API int64_t sn_data_length(const sn_data *data); /* 0 for NULL */
SN_API int64_t sn_data_sample_length(const sn_data *data,
                                     int64_t index); /* 1 if the source does not tell */
SN_API sn_dict *sn_data_fetch(sn_ctx *cx, sn_data *data, const int64_t *indices, int64_t count);
SN_API uint64_t sn_data_fingerprint(sn_ctx *cx, sn_data *data);

/* Sample i is row i of each tensor, under its name. The tensors are shared, not copied. */
SN_API sn_data *sn_data_rows(sn_ctx *cx, const sn_dict *tensors);

typedef struct sn_data_opts {
    int64_t seq;     /* the length of a window; required */
    int64_t stride;  /* from the start of one window to the next; default: seq */
    int64_t horizon; /* how far the targets lie ahead of the inputs; default 1 */
    int64_t vocab;   /* if set, fetching an id outside it is an error that gives the offset */
    double from, to; /* the part to use, as fractions of the length; `to` defaults to 1 */
    const sn_tokenizer *tokenizer; /* for sn_data_open(); default: text is bytes */
    const char *name;              /* of the series, in errors; default: the path */
    bool allow_short;              /* accept ids that do not fill one window */
} sn_data_opts;

/* Windows of a series [N, ...], as "inputs" and "targets" [B, seq, ...]. Real numbers come as f32,
 * in whole windows. Integers are ids and come as i32; a last window that the series does not fill
 * is padded with 0, and its targets with SN_IGNORE. */
SN_API sn_data *sn_data_windows_sized(sn_ctx *cx, sn_tensor *series, const sn_data_opts *opts,
                                      size_t size);
static inline sn_data *sn_data_windows(sn_ctx *cx, sn_tensor *series, const sn_data_opts *opts)
{
    return sn_data_windows_sized(cx, series, opts, sizeof *opts);
}

/* The ids of a file, as a read-only tensor [N] of integers that is mapped, not read in. By its name
 * it is NumPy's .npy, a .bin of llm.c or nanoGPT, or else text, and any of them may end in .gz.
 * The name of an archive, a file of tensors, a document or the like is an error.
 * Text goes through the tokenizer, by way of a temporary file; with NULL, its bytes are the ids.
 * The dtype is the file's; sn_cast() a part to i32 for sn_decode() or a model. */
SN_API sn_tensor *sn_ids_open(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer);

/* The same for a file that is text, whatever its name says and whatever bytes it holds. */
SN_API sn_tensor *sn_ids_open_text(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer);

/* Writes integers [N] as a .npy file. If a tokenizer is given, sn_ids_open() refuses any other. */
SN_API sn_status sn_ids_write(sn_ctx *cx, const char *path, sn_tensor *ids,
                              const sn_tokenizer *tokenizer);

/* sn_data_windows() of sn_ids_open(). */
SN_API sn_data *sn_data_open_sized(sn_ctx *cx, const char *path, const sn_data_opts *opts,
                                   size_t size);
static inline sn_data *sn_data_open(sn_ctx *cx, const char *path, const sn_data_opts *opts)
{
    return sn_data_open_sized(cx, path, opts, sizeof *opts);
}

typedef struct sn_table_opts {
    /* The columns to read, in this order; the list ends with NULL. A name may differ from the
     * header's in the case of ASCII letters. Those of a .npy file are named "0", "1" and so on.
     * Default: every column of numbers, with a notice of those that are left out. */
    const char *const *columns;

    /* Receives the names of the result's columns, as such a list in the current scope. */
    const char *const **names;
} sn_table_opts;

/* A table of numbers as f32 [rows, columns], for sn_data_windows() or sn_data_rows(). By its name
 * the file is NumPy's .npy, of one or two axes, or else text with a header and with commas,
 * semicolons or tabs between its fields. Either may end in .gz. In a column that is read, a value
 * that is missing, is no number or is not finite as f32 is an error that gives its place. */
SN_API sn_tensor *sn_table_open_sized(sn_ctx *cx, const char *path, const sn_table_opts *opts,
                                      size_t size);
static inline sn_tensor *sn_table_open(sn_ctx *cx, const char *path, const sn_table_opts *opts)
{
    return sn_table_open_sized(cx, path, opts, sizeof *opts);
}

/* What a file of data holds, whatever it is named. */
typedef enum sn_data_format {
    SN_FORMAT_DEFAULT, /* what its extension says */
    SN_FORMAT_TEXT,    /* any bytes */
    SN_FORMAT_JSONL,   /* records, one on each line or all in one array */
    SN_FORMAT_JSON,    /* the same */
    SN_FORMAT_CSV,     /* records under a header; commas, semicolons or tabs divide them */
    SN_FORMAT_TSV,
} sn_data_format;

typedef struct sn_vocab_opts {
    int64_t size; /* its ids, with the 256 bytes and the end token, <|endoftext|>; required */
    sn_data_format format; /* SN_FORMAT_TEXT takes every file, whatever its name and encoding */
    bool force;            /* write into a folder that is not empty */
} sn_vocab_opts;

/* Learns a byte-level BPE with GPT-2's splitting, and writes it into a folder as tokenizer.json.
 * `paths` are files of text or folders, and end with NULL. Returns the number of
 * its ids, which is less if the text has too few words; 0 under an error. */
SN_API int64_t sn_vocab_learn_sized(sn_ctx *cx, const char *const *paths, const char *folder,
                                    const sn_vocab_opts *opts, size_t size);
static inline int64_t sn_vocab_learn(sn_ctx *cx, const char *const *paths, const char *folder,
                                     const sn_vocab_opts *opts)
{
    return sn_vocab_learn_sized(cx, paths, folder, opts, sizeof *opts);
}

SN_END_DECLS
#endif
