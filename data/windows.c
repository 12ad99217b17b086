/* Samples that are windows of one series, such as the ids of a text. */
#include <sennit/data.h>
#include <sennit/ops.h>

#include "base/hash.h"
#include "data/watch.h"
#include "tensor/kernels.h"
#include "tensor/mapped.h"

typedef struct window_source {
    sn_data_opts opts; /* with the defaults filled in */
    sn_tensor *series; /* [N, ...], the part in use */
    int64_t offset;    /* of that part in the whole */
    int64_t count;     /* of windows */
    char *name;
} window_source;

static void destroy_windows(void *object)
{
    window_source *source = object;
    sn_release(source->series);
    sn_release(source->name);
}

static int64_t windows_length(void *state)
{
    const window_source *source = state;
    return source->count;
}

/* Checked before they are narrowed to i32, so that the error has the id as it is stored.
 * window: [length, ...], from position `start` of the series */
static void check_ids(sn_ctx *cx, const window_source *source, sn_tensor *window, int64_t start)
{
    const sn_tensor *ids = sn_packed(cx, window);
    int64_t count = sn_tensor_count(ids);
    int64_t vocab = source->opts.vocab;
    for (int64_t i = 0; i < count; i++) {
        double id = sn_load(ids->dtype, ids->data, i);
        if (id >= 0 && id < (double)vocab)
            continue;
        int64_t ids_per_position = count / ids->shape.at[0];
        int64_t offset = source->offset + start + i / ids_per_position;
        sn_fail(cx, SN_ERR_RANGE,
                "%s: id %.0f, at offset %" PRId64 ", is outside the vocabulary of %" PRId64,
                source->name, id, offset, vocab);
        return;
    }
}

/* [count, seq, ...] */
static sn_dims batch_shape(const window_source *source, int64_t count)
{
    sn_dims series = source->series->shape;
    sn_dims shape = {.rank = series.rank + 1, .at = {count, source->opts.seq}};
    for (int64_t axis = 1; axis < series.rank; axis++)
        shape.at[axis + 1] = series.at[axis];
    return shape;
}

/* The windows that `indices` names, moved `ahead` positions on. A short one ends in `padding`. */
static sn_tensor *gather_windows(sn_ctx *cx, const window_source *source, const int64_t *indices,
                                 int64_t count, int64_t ahead, double padding)
{
    const sn_data_opts *opts = &source->opts;
    sn_tensor *series = source->series;
    int64_t input_count = series->shape.at[0] - opts->horizon;
    sn_dtype dtype = sn_is_real(series->dtype) ? SN_F32 : SN_I32;
    sn_tensor *gathered = sn_empty(cx, dtype, batch_shape(source, count));
    sn_fill(cx, gathered, padding);

    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < count; i++) {
        int64_t start = indices[i] * opts->stride;
        int64_t length = sn_imin(opts->seq, input_count - start);
        sn_tensor *window = sn_view_slice(cx, series, 0, start + ahead, length, 1);
        if (opts->vocab)
            check_ids(cx, source, window, start + ahead);
        sn_tensor *row = sn_view_slice(cx, gathered, 0, i, 1, 1);
        sn_copy(cx, sn_view_slice(cx, row, 1, 0, length, 1), window);
        sn_scope_close(cx, scope);
    }
    return gathered;
}

static void fetch_windows(sn_ctx *cx, void *state, const int64_t *indices, int64_t count,
                          sn_dict *batch)
{
    const window_source *source = state;
    if (!sn_check_mapped(cx, source->series))
        return;
    int64_t horizon = source->opts.horizon;
    sn_tensor *inputs = gather_windows(cx, source, indices, count, 0, 0);
    sn_tensor *targets = gather_windows(cx, source, indices, count, horizon, SN_IGNORE);
    sn_dict_set_tensor(cx, batch, "inputs", inputs);
    sn_dict_set_tensor(cx, batch, "targets", targets);
}

static uint64_t fingerprint_windows(sn_ctx *cx, void *state)
{
    const window_source *source = state;
    uint64_t hash = sn_checksum(cx, 0, source->series);
    hash = sn_hash(hash, (uint64_t)source->opts.seq);
    hash = sn_hash(hash, (uint64_t)source->opts.stride);
    return sn_hash(hash, (uint64_t)source->opts.horizon);
}

static const sn_data_class windows_class = {
    .length = windows_length,
    .fetch = fetch_windows,
    .fingerprint = fingerprint_windows,
    .destroy = sn_release,
};

static bool check_options(sn_ctx *cx, const sn_data_opts *opts, const sn_tensor *series)
{
    const char *what = "windows";
    if (!SN_GIVEN(cx, what, series))
        return false;
    sn_check_range(cx, what, "the rank of the series", series->shape.rank, 1, SN_MAX_RANK - 1);
    sn_check_range(cx, what, "seq", opts->seq, 1, SN_MAX_ELEMENTS);
    sn_check_range(cx, what, "stride", opts->stride, 1, SN_MAX_ELEMENTS);
    sn_check_range(cx, what, "horizon", opts->horizon, 1, SN_MAX_ELEMENTS);
    sn_check_range(cx, what, "vocab", opts->vocab, 0, INT32_MAX);

    bool is_part = opts->from >= 0 && opts->from < opts->to && opts->to <= 1;
    if (!is_part)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: from %g to %g is no part of 0 to 1", what, opts->from,
                opts->to);
    if (sn_is_real(series->dtype) && (opts->vocab || opts->allow_short))
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: vocab and allow_short are for ids, but the series is %s",
                what, sn_dtype_name(series->dtype));
    return sn_ok(cx);
}

/* `length` is that of the part in use, and `noun` what it counts. */
static bool check_length(sn_ctx *cx, const sn_data_opts *opts, int64_t length, int64_t whole_length,
                         const char *noun)
{
    int64_t min_inputs = opts->allow_short ? 1 : opts->seq;
    int64_t min_length = min_inputs + opts->horizon;
    if (length >= min_length)
        return true;

    const char *part = "it";
    if (length < whole_length)
        part = sn_format(cx, "the part from %g%% to %g%%", 100 * opts->from, 100 * opts->to);
    const char *purpose = "scoring";
    if (!opts->allow_short)
        purpose = sn_format(cx, "one window of %" PRId64, opts->seq);
    sn_fail(cx, SN_ERR_SHAPE, "%s is too short: %s has %s, and %s needs %" PRId64, opts->name, part,
            sn_counted(cx, length, noun), purpose, min_length);
    return false;
}

/* The full windows, and for ids one padded window more if inputs are left over for it. */
static int64_t count_windows(const sn_data_opts *opts, int64_t length, bool are_ids)
{
    int64_t input_count = length - opts->horizon;
    if (input_count < opts->seq)
        return 1; /* only allow_short gets here, and that is for ids */
    int64_t full = (input_count - opts->seq) / opts->stride + 1;
    int64_t covered = (full - 1) * opts->stride + opts->seq;
    int64_t next_start = full * opts->stride;
    bool has_tail = are_ids && covered < input_count && next_start < input_count;
    return has_tail ? full + 1 : full;
}

static sn_data *new_windows(sn_ctx *cx, const char *default_name, sn_tensor *series,
                            sn_data_opts opts)
{
    opts.name = opts.name ? opts.name : default_name;
    opts.stride = sn_int_or(opts.stride, opts.seq);
    opts.horizon = sn_int_or(opts.horizon, 1);
    opts.to = sn_real_or(opts.to, 1);
    if (!check_options(cx, &opts, series))
        return NULL;

    int64_t whole_length = series->shape.at[0];
    int64_t first = (int64_t)(opts.from * (double)whole_length);
    int64_t length = (int64_t)(opts.to * (double)whole_length) - first;
    const char *noun = sn_is_real(series->dtype) ? "row" : "token";
    if (!check_length(cx, &opts, length, whole_length, noun))
        return NULL;

    window_source *source = sn_alloc(cx, sizeof *source, destroy_windows);
    if (!source)
        return NULL;
    source->opts = opts;
    source->series = sn_retain(sn_view_slice(cx, series, 0, first, length, 1));
    source->offset = first;
    source->count = count_windows(&opts, length, !sn_is_real(series->dtype));
    source->name = sn_keep_text(cx, opts.name);
    sn_data *data = sn_data_new(cx, &windows_class, sn_retain(source));
    return sn_data_watch(cx, data, series);
}

sn_data *sn_data_windows_sized(sn_ctx *cx, sn_tensor *series, const sn_data_opts *opts, size_t size)
{
    sn_data_opts options;
    if (!SN_READ_OPTS(cx, "windows", options, opts, size))
        return NULL;
    if (options.tokenizer)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "windows: a tokenizer is for a file of text");
    return new_windows(cx, "the series", series, options);
}

sn_data *sn_data_open_sized(sn_ctx *cx, const char *path, const sn_data_opts *opts, size_t size)
{
    sn_data_opts options;
    if (!SN_READ_OPTS(cx, "windows", options, opts, size))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *ids = sn_ids_open(cx, path, options.tokenizer);
    return sn_scope_keep(cx, scope, new_windows(cx, path, ids, options));
}
