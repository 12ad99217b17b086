/* Opening a table of numbers: a NumPy array, or a sheet that was saved as text. */
#include <sennit/data.h>

#include "data/csv.h"
#include "data/kinds.h"
#include "data/table.h"
#include "tensor/kernels.h"

#include <math.h>

/* Arrays */

static bool check_array(sn_ctx *cx, const sn_tensor *array)
{
    if (!array)
        return false;
    sn_dims shape = array->shape;
    if (shape.rank != 1 && shape.rank != 2)
        sn_fail(cx, SN_ERR_SHAPE, "its shape is %s, but a table is [rows] or [rows,columns]",
                SN_SHOW(shape));
    else if (sn_tensor_count(array) == 0)
        sn_fail(cx, SN_ERR_SHAPE, "its shape is %s, so it has no values", SN_SHOW(shape));
    else if (shape.rank == 2 && shape.at[1] > SN_CSV_MAX_FIELDS)
        sn_fail(cx, SN_ERR_SHAPE, "its shape is %s, but a table has at most %s; transpose it",
                SN_SHOW(shape), sn_counted(cx, SN_CSV_MAX_FIELDS, "column"));
    return sn_ok(cx);
}

static const char **numbered_header(sn_ctx *cx, int64_t count)
{
    const char **header = sn_array(cx, count + 1, sizeof *header);
    for (int64_t i = 0; header && i < count; i++)
        header[i] = sn_format(cx, "%" PRId64, i);
    return header;
}

/* Copies some columns of an array, row by row. values: f32 [rows, columns.count] */
static void copy_columns(sn_ctx *cx, float *values, const sn_tensor *array, sn_columns columns)
{
    int64_t column_stride = array->shape.rank == 2 ? array->stride[1] : 0;
    for (int64_t row = 0; row < array->shape.at[0]; row++) {
        for (int64_t i = 0; i < columns.count; i++) {
            int64_t at = row * array->stride[0] + columns.places[i] * column_stride;
            double value = sn_load(array->dtype, array->data, at);
            if (!isfinite((float)value)) {
                sn_fail(cx, SN_ERR_NUMERIC,
                        "row %" PRId64 ", column %" PRId64 ", both from 0: %g is not finite as f32",
                        row, columns.places[i], value);
                return;
            }
            values[row * columns.count + i] = (float)value;
        }
    }
}

static sn_table read_array(sn_ctx *cx, sn_mapping *file, const char *const *wanted)
{
    sn_tensor *array = sn_aligned(cx, sn_read_npy_array(cx, file));
    if (!check_array(cx, array))
        return (sn_table){0};
    const char **header = numbered_header(cx, array->shape.rank == 2 ? array->shape.at[1] : 1);
    if (!sn_ok(cx))
        return (sn_table){0};

    sn_columns columns = sn_find_columns(cx, header, wanted ? wanted : header);
    sn_tensor *values = sn_empty(cx, SN_F32, SN_DIMS(array->shape.at[0], columns.count));
    if (values)
        copy_columns(cx, values->data, array, columns);
    return (sn_table){.values = values, .names = sn_column_names(cx, header, columns)};
}

/* Either kind */

static bool check_name(sn_ctx *cx, const char *path)
{
    const char *what = sn_foreign_kind(path);
    if (sn_kind_by_name(path) == SN_DATA_RECORDS)
        what = "JSON";
    if (sn_has_extension(path, ".bin"))
        what = "a file of ids";
    return SN_CHECK(cx, !what, SN_ERR_UNSUPPORTED,
                    "%s: by its name it is %s; save the table as .csv, .tsv or .npy", path, what);
}

static sn_table read_table(sn_ctx *cx, const char *path, const char *const *wanted)
{
    sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return (sn_table){0};
    sn_table table = {0};
    if (sn_check_data_present(cx, file))
        table = sn_has_extension(path, ".npy") ? read_array(cx, file, wanted)
                                               : sn_read_sheet(cx, file, path, wanted);
    sn_error_within(cx, path);
    return table;
}

sn_tensor *sn_table_open_sized(sn_ctx *cx, const char *path, const sn_table_opts *opts, size_t size)
{
    sn_table_opts options;
    if (!SN_READ_OPTS(cx, "table", options, opts, size) || !SN_GIVEN(cx, "table", path) ||
        !check_name(cx, path))
        return NULL;
    if (options.columns && !options.columns[0])
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "table: the list of columns is empty");

    sn_scope scope = sn_scope_open(cx);
    sn_table table = read_table(cx, path, options.columns);
    const char **names = options.names && sn_ok(cx) ? sn_retain(table.names) : NULL;
    sn_tensor *values = sn_scope_keep(cx, scope, table.values);
    if (options.names)
        *options.names = sn_scope_adopt(cx, names);
    return sn_ok(cx) ? values : NULL;
}
