/* A reader for each kind of file that holds a table of numbers. table.c chooses between them, and
 * puts the path before their errors. */
#ifndef SN_DATA_TABLE_H
#define SN_DATA_TABLE_H

#include "data/columns.h"
#include "tensor/mapped.h"

/* Objects of the current scope, which mean nothing under an error. */
typedef struct sn_table {
    sn_tensor *values;  /* f32 [rows, columns] */
    const char **names; /* [columns], and then NULL */
} sn_table;

/* `wanted` is sn_table_opts.columns. */
sn_table sn_read_sheet(sn_ctx *cx, const sn_mapping *file, const char *path,
                       const char *const *wanted);

/* The array of a .npy file, mapped, with its own shape and dtype. It may not be aligned. */
sn_tensor *sn_read_npy_array(sn_ctx *cx, sn_mapping *file);

#endif
