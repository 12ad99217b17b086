/* Samples that are windows of one series, such as the ids of a text. */
#include <sennit/data.h>
#include <sennit/ops.h>

#include "base/hash.h"
#include "tensor/kernels.h"
#include "tensor/mapped.h"

typedef struct windows {
    sn_data_opts opts;
    sn_tensor *series; /* the part in use */
    int64_t offset;    /* of that part in the whole */
    int64_t count;
    char *name;
} windows;

static void destroy_windows(void *object)
{
    windows *w = object;
    sn_release(w->series);
    sn_release(w->name);
}

static int64_t windows_length(void *state)
{
    return ((windows *)state)->count;
}

/* Checked before they are narrowed to i32, so that the error has the id as it is stored. */
static void check_ids(sn_ctx *cx, const windows *w, int64_t start, int64_t length)
{
    const sn_tensor *ids = sn_packed(cx, sn_view_slice(cx, w->series, 0, start, length, 1));
    for (int64_t i = 0, count = sn_tensor_count(ids); i < count; i++) {
        double id = sn_load(ids->dtype, ids->data, i);
        if (id < 0 || id >= (double)w->opts.vocab) {
            sn_fail(cx, SN_ERR_RANGE,
                    "%s: id %.0f, at offset %" PRId64 ", is outside the vocabulary of %" PRId64,
                    w->name, id, w->offset + start + i / (count / length), w->opts.vocab);
            return;
        }
    }
}

static void fetch_windows(sn_ctx *cx, void *state, const int64_t *indices, int64_t count,
                          sn_dict *batch)
{
    const windows *w = state;
    sn_check_mapped(cx, w->series);
    sn_dims shape = {w->series->shape.rank + 1, {count, w->opts.seq}};
    for (int64_t i = 2; i < shape.rank; i++)
        shape.at[i] = w->series->shape.at[i - 1];

    for (int ahead = 0; ahead <= 1; ahead++) {
        sn_tensor *out = sn_empty(cx, sn_is_real(w->series->dtype) ? SN_F32 : SN_I32, shape);
        sn_fill(cx, out, ahead ? SN_IGNORE : 0);
        sn_scope scope = sn_scope_open(cx);
        for (int64_t i = 0; i < count; i++) {
            int64_t start = indices[i] * w->opts.stride;
            int64_t length = sn_imin(w->opts.seq, w->series->shape.at[0] - w->opts.horizon - start);
            start += ahead * w->opts.horizon;
            if (w->opts.vocab)
                check_ids(cx, w, start, length);
            sn_copy(cx, sn_view_slice(cx, sn_view_slice(cx, out, 0, i, 1, 1), 1, 0, length, 1),
                    sn_view_slice(cx, w->series, 0, start, length, 1));
            sn_scope_close(cx, scope);
        }
        sn_dict_set_tensor(cx, batch, ahead ? "targets" : "inputs", out);
    }
}

static uint64_t fingerprint_windows(sn_ctx *cx, void *state)
{
    const windows *w = state;
    uint64_t hash = sn_hash(sn_checksum(cx, 0, w->series), (uint64_t)w->opts.seq);
    return sn_hash(sn_hash(hash, (uint64_t)w->opts.stride), (uint64_t)w->opts.horizon);
}

static bool settle_options(sn_ctx *cx, sn_data_opts *o, const sn_tensor *series)
{
    const char *what = "windows";
    o->stride = sn_int_or(o->stride, o->seq);
    o->horizon = sn_int_or(o->horizon, 1);
    o->to = sn_real_or(o->to, 1);
    return SN_GIVEN(cx, what, series) &&
           sn_check_range(cx, what, "the rank of the series", series->shape.rank, 1,
                          SN_MAX_RANK - 1) &&
           sn_check_range(cx, what, "seq", o->seq, 1, SN_MAX_ELEMENTS) &&
           sn_check_range(cx, what, "stride", o->stride, 1, SN_MAX_ELEMENTS) &&
           sn_check_range(cx, what, "horizon", o->horizon, 1, SN_MAX_ELEMENTS) &&
           sn_check_range(cx, what, "vocab", o->vocab, 0, INT32_MAX) &&
           SN_CHECK(cx, o->from >= 0 && o->from < o->to && o->to <= 1, SN_ERR_ARGUMENT,
                    "%s: from %g to %g is no part of 0 to 1", what, o->from, o->to) &&
           SN_CHECK(cx, !sn_is_real(series->dtype) || !(o->vocab || o->allow_short),
                    SN_ERR_ARGUMENT, "%s: vocab and allow_short are for ids, but the series is %s",
                    what, sn_dtype_name(series->dtype));
}

static sn_data *new_windows(sn_ctx *cx, const char *name, sn_tensor *series, sn_data_opts o)
{
    name = o.name ? o.name : name;
    static const sn_data_class type = {windows_length, fetch_windows, fingerprint_windows,
                                       sn_release, NULL};
    if (!settle_options(cx, &o, series))
        return NULL;
    int64_t whole = series->shape.at[0], first = (int64_t)(o.from * (double)whole);
    int64_t length = (int64_t)(o.to * (double)whole) - first,
            least = (o.allow_short ? 1 : o.seq) + o.horizon;
    if (length < least)
        return SN_REFUSE(
            cx, SN_ERR_SHAPE, "%s is too short: %s has %" PRId64 " tokens, and %s needs %" PRId64,
            name,
            length < whole ? sn_format(cx, "the part from %g%% to %g%%", 100 * o.from, 100 * o.to)
                           : "it",
            length, o.allow_short ? "scoring" : sn_format(cx, "one window of %" PRId64, o.seq),
            least);

    int64_t inputs = length - o.horizon,
            full = inputs < o.seq ? 0 : (inputs - o.seq) / o.stride + 1;
    bool tail = !sn_is_real(series->dtype) && full * o.stride < inputs &&
                (full == 0 || (full - 1) * o.stride + o.seq < inputs);
    windows *w = sn_alloc(cx, sizeof *w, destroy_windows);
    if (w)
        *w = (windows){o, sn_retain(sn_view_slice(cx, series, 0, first, length, 1)), first,
                       full + tail, sn_keep_text(cx, name)};
    return sn_data_new(cx, &type, sn_retain(w));
}

sn_data *sn_data_windows_sized(sn_ctx *cx, sn_tensor *series, const sn_data_opts *opts, size_t size)
{
    sn_data_opts o;
    if (!SN_READ_OPTS(cx, "windows", o, opts, size) ||
        !SN_CHECK(cx, !o.tokenizer, SN_ERR_ARGUMENT, "windows: a tokenizer is for a file of text"))
        return NULL;
    return new_windows(cx, "the series", series, o);
}

sn_data *sn_data_open_sized(sn_ctx *cx, const char *path, const sn_data_opts *opts, size_t size)
{
    sn_scope scope = sn_scope_open(cx);
    sn_data_opts o;
    SN_READ_OPTS(cx, "windows", o, opts, size);
    return sn_scope_keep(cx, scope, new_windows(cx, path, sn_ids_open(cx, path, o.tokenizer), o));
}
