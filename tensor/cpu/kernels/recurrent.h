/* One layer of a GRU or an LSTM, over all steps. A task takes some rows of the batch through the
 * whole sequence, so no step needs a barrier. The weights are packed once, and a step's products
 * and gates run back to back, while its records are in cache. */
#ifndef SN_KERNELS_RECURRENT_H
#define SN_KERNELS_RECURRENT_H

#include "tensor/cpu/kernels/math.h"
#include "tensor/cpu/kernels/packed.h"

#define MAX_TASK_ROWS 48

/* A task with too few rows to fill a panel takes so many steps through the input's product. */
#define STEPS_AT_ONCE 48

/* The cells, for one row and one step. h, c and their gradients are [width], and are updated. */

/* gates: [4, width], which go from sums to i, f, g and o; then [width], for c before the step.
 *
 *     c = f c + i g,  h = o tanh(c) */
static void lstm_cell(int64_t width, float *gates, float *h, float *c)
{
    for (int64_t j = 0; j < width; j += LANES) {
        int64_t left = width - j;
        float *at = gates + j;
        vec i = vsigmoid(vload_n(at, left));
        vec f = vsigmoid(vload_n(at + width, left));
        vec g = vtanh(vload_n(at + 2 * width, left));
        vec o = vsigmoid(vload_n(at + 3 * width, left));
        vec before = vload_n(c + j, left);
        vstore_n(at, i, left);
        vstore_n(at + width, f, left);
        vstore_n(at + 2 * width, g, left);
        vstore_n(at + 3 * width, o, left);
        vstore_n(at + 4 * width, before, left);
        vstore_n(c + j, vfma(f, before, i * g), left);
    }
    /* In a loop of its own, this does not wait for the gates' long chains. */
    for (int64_t j = 0; j < width; j += LANES) {
        int64_t left = width - j;
        vec o = vload_n(gates + 3 * width + j, left);
        vstore_n(h + j, o * vtanh(vload_n(c + j, left)), left);
    }
}

/* Replaces the gates with the gradients of their sums. The earlier h has no way to the result but
 * through those, so dh becomes zero. */
static void lstm_cell_backward(int64_t width, float *gates, const float *dy, float *dh, float *dc)
{
    for (int64_t j = 0; j < width; j += LANES) {
        int64_t left = width - j;
        float *at = gates + j;
        vec i = vload_n(at, left);
        vec f = vload_n(at + width, left);
        vec g = vload_n(at + 2 * width, left);
        vec o = vload_n(at + 3 * width, left);
        vec before = vload_n(at + 4 * width, left);
        vec tanh_c = vtanh(vfma(f, before, i * g));
        vec dout = vload_n(dh + j, left) + vload_n(dy + j, left);
        vec dcell = vfma(dout * o, 1 - tanh_c * tanh_c, vload_n(dc + j, left));
        vstore_n(at, dcell * (g * i * (1 - i)), left);
        vstore_n(at + width, dcell * (before * f * (1 - f)), left);
        vstore_n(at + 2 * width, dcell * (i * (1 - g * g)), left);
        vstore_n(at + 3 * width, dout * tanh_c * (o * (1 - o)), left);
        vstore_n(dc + j, dcell * f, left);
        vstore_n(dh + j, splat(0), left);
    }
}

/* gates: [3, width], which go from the input's sums to r, z and n; then the state's sums, likewise.
 *
 *     n = tanh(the input's sum + r * the state's sum),  h = (1 - z) n + z h */
static void gru_cell(int64_t width, float *gates, float *h)
{
    for (int64_t j = 0; j < width; j += LANES) {
        int64_t left = width - j;
        float *at = gates + j;
        const float *of_state = at + 3 * width;
        vec r = vsigmoid(vload_n(at, left) + vload_n(of_state, left));
        vec z = vsigmoid(vload_n(at + width, left) + vload_n(of_state + width, left));
        vec n = vtanh(vfma(r, vload_n(of_state + 2 * width, left), vload_n(at + 2 * width, left)));
        vstore_n(at, r, left);
        vstore_n(at + width, z, left);
        vstore_n(at + 2 * width, n, left);
        vstore_n(h + j, vfma(z, vload_n(h + j, left) - n, n), left);
    }
}

/* Replaces both sets of sums with their gradients. dh becomes the share that bypasses them. */
static void gru_cell_backward(int64_t width, float *gates, const float *h_before, const float *dy,
                              float *dh)
{
    for (int64_t j = 0; j < width; j += LANES) {
        int64_t left = width - j;
        float *at = gates + j;
        float *of_state = at + 3 * width;
        vec r = vload_n(at, left);
        vec z = vload_n(at + width, left);
        vec n = vload_n(at + 2 * width, left);
        vec dout = vload_n(dh + j, left) + vload_n(dy + j, left);
        vec dn = dout * (1 - z) * (1 - n * n);
        vec dz = dout * (vload_n(h_before + j, left) - n) * (z * (1 - z));
        vec dr = dn * vload_n(of_state + 2 * width, left) * (r * (1 - r));
        vstore_n(at, dr, left);
        vstore_n(at + width, dz, left);
        vstore_n(at + 2 * width, dn, left);
        vstore_n(of_state, dr, left);
        vstore_n(of_state + width, dz, left);
        vstore_n(of_state + 2 * width, dn * r, left);
        vstore_n(dh + j, dout * z, left);
    }
}

/* What both passes share */

typedef struct recurrent_job {
    const sn_recurrent_args *args;
    sn_record_layout record;
    bool backward;
    float *packed_ih, *packed_hh; /* transposed in the forward pass */
} recurrent_job;

/* A task's rows of the batch. */
typedef struct row_group {
    int64_t first, count;
    int64_t longest; /* of their lengths */
    int64_t stretch; /* how many steps go through the input's product together */
} row_group;

static int64_t row_length(const sn_recurrent_args *args, int64_t row)
{
    return args->lengths ? args->lengths[row] : args->steps;
}

static row_group row_group_of(const sn_recurrent_args *args, int64_t begin, int64_t end)
{
    row_group rows = {.first = begin, .count = end - begin};
    rows.stretch = rows.count < PANEL_ROWS ? STEPS_AT_ONCE : 1;
    for (int64_t row = begin; row < end; row++)
        rows.longest = sn_imax(rows.longest, row_length(args, row));
    return rows;
}

static float *record_at(const recurrent_job *job, int64_t step, int64_t row)
{
    return job->args->tape + (step * job->args->batch + row) * job->record.size;
}

/* A row's step in x, y or one of their gradients. sequence: [B, T, width] */
static float *step_of(const sn_recurrent_args *args, float *sequence, int64_t width, int64_t step,
                      int64_t row)
{
    return sequence + (row * args->steps + step) * width;
}

/* Plans to fetch a step's records, and its rows of `sequence`, within so many blocks. */
static void look_at_step(const recurrent_job *job, row_group rows, int64_t step, float *sequence,
                         int64_t blocks, lookahead ahead[2])
{
    const sn_recurrent_args *args = job->args;
    if (step < 0 || step >= args->steps)
        return;
    sn_matrix records = {
        .data = record_at(job, step, rows.first), .row = job->record.size, .column = 1};
    sn_matrix outputs = {.data = step_of(args, sequence, args->hidden, step, rows.first),
                         .row = args->steps * args->hidden,
                         .column = 1};
    ahead[AHEAD_A] = look_at_rows(records, rows.count, job->record.size, blocks);
    ahead[AHEAD_B] = look_at_rows(outputs, rows.count, args->hidden, blocks);
}

/* The product with the input's weights for the steps from `first` to `end`: from x to the gates'
 * sums, or from their gradients to dx. Its rows are those of the batch if there is one step, and
 * otherwise the steps. The bits are the same either way. */
static void multiply_inputs(const recurrent_job *job, row_group rows, int64_t first, int64_t end,
                            lookahead *ahead)
{
    const sn_recurrent_args *args = job->args;
    bool along_time = end - first > 1;
    int64_t record_stride = along_time ? args->batch * job->record.size : job->record.size;
    int64_t products = along_time ? rows.count : 1;
    for (int64_t row = rows.first; row < rows.first + products; row++) {
        float *record = record_at(job, first, row);
        float *gates = record + job->record.gates;
        product p = {.m = along_time ? end - first : rows.count,
                     .a = {.row = record_stride, .column = 1},
                     .b = job->packed_ih,
                     .ahead = ahead};
        if (job->backward) {
            p.n = args->in;
            p.k = job->record.gate_count;
            p.a.data = gates;
            p.c = step_of(args, args->x, args->in, first, row);
            p.c_row = along_time ? args->in : args->steps * args->in;
            p.base = p.c;
        } else {
            p.n = job->record.gate_count;
            p.k = args->in;
            p.a.data = record;
            p.c = gates;
            p.c_row = record_stride;
            p.bias = args->bias_ih;
        }
        multiply_packed(p);
    }
}

/* The forward pass */

/* Starts a step's records with x and the 1. Past a row's length, x is not read. */
static void load_inputs(const recurrent_job *job, row_group rows, int64_t step)
{
    const sn_recurrent_args *args = job->args;
    size_t bytes = (size_t)args->in * sizeof(float);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        float *record = record_at(job, step, row);
        if (step < row_length(args, row))
            memcpy(record, step_of(args, args->x, args->in, step, row), bytes);
        else
            memset(record, 0, bytes);
        record[job->record.one] = 1;
    }
}

static void multiply_state(const recurrent_job *job, row_group rows, int64_t step, lookahead *ahead)
{
    const sn_recurrent_args *args = job->args;
    float *sums = record_at(job, step, rows.first) + job->record.state_gates;
    multiply_packed((product){
        .m = rows.count,
        .n = job->record.gate_count,
        .k = args->hidden,
        .a = {.data = args->h + rows.first * args->hidden, .row = args->hidden, .column = 1},
        .b = job->packed_hh,
        .c = sums,
        .c_row = job->record.size,
        .bias = args->bias_hh,
        .base = args->lstm ? sums : NULL,
        .ahead = ahead,
    });
}

static void advance_row(const recurrent_job *job, int64_t step, int64_t row)
{
    const sn_recurrent_args *args = job->args;
    int64_t width = args->hidden;
    size_t bytes = (size_t)width * sizeof(float);
    float *record = record_at(job, step, row);
    float *h = args->h + row * width;
    float *y = step_of(args, args->y, width, step, row);
    if (step >= row_length(args, row)) {
        memset(record + job->record.h, 0, bytes);
        memset(y, 0, bytes);
        return;
    }
    memcpy(record + job->record.h, h, bytes);
    if (args->lstm)
        lstm_cell(width, record + job->record.gates, h, args->c + row * width);
    else
        gru_cell(width, record + job->record.gates, h);
    memcpy(y, h, bytes);
}

static void forward_rows(const void *erased, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const recurrent_job *job = erased;
    const sn_recurrent_args *args = job->args;
    row_group rows = row_group_of(args, begin, end);
    int64_t blocks = 2 * blocks_of(rows.count, job->record.gate_count);
    for (int64_t step = 0; step < args->steps; step++) {
        lookahead ahead[2] = {{0}, {0}};
        look_at_step(job, rows, step + 1, args->y, blocks, ahead);
        if (step % rows.stretch == 0) {
            int64_t stretch_end = sn_imin(step + rows.stretch, args->steps);
            for (int64_t t = step; t < stretch_end; t++)
                load_inputs(job, rows, t);
            if (step < rows.longest)
                multiply_inputs(job, rows, step, sn_imin(stretch_end, rows.longest), ahead);
        }
        if (step < rows.longest)
            multiply_state(job, rows, step, ahead);
        for (int64_t row = begin; row < end; row++)
            advance_row(job, step, row);
    }
}

/* The backward pass */

/* Past a row's length the gates' gradients are zero, so dh and dc pass through as they are. */
static void retreat_row(const recurrent_job *job, int64_t step, int64_t row)
{
    const sn_recurrent_args *args = job->args;
    int64_t width = args->hidden;
    float *record = record_at(job, step, row);
    float *gates = record + job->record.gates;
    float *dh = args->h + row * width;
    const float *dy = step_of(args, args->y, width, step, row);
    if (step >= row_length(args, row))
        memset(gates, 0, (size_t)(job->record.size - job->record.gates) * sizeof(float));
    else if (args->lstm)
        lstm_cell_backward(width, gates, dy, dh, args->c + row * width);
    else
        gru_cell_backward(width, gates, record + job->record.h, dy, dh);
}

static void multiply_state_backward(const recurrent_job *job, row_group rows, int64_t step,
                                    lookahead *ahead)
{
    const sn_recurrent_args *args = job->args;
    float *dsums = record_at(job, step, rows.first) + job->record.state_gates;
    float *dh = args->h + rows.first * args->hidden;
    multiply_packed((product){
        .m = rows.count,
        .n = args->hidden,
        .k = job->record.gate_count,
        .a = {.data = dsums, .row = job->record.size, .column = 1},
        .b = job->packed_hh,
        .c = dh,
        .c_row = args->hidden,
        .base = dh,
        .ahead = ahead,
    });
}

static void backward_rows(const void *erased, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const recurrent_job *job = erased;
    const sn_recurrent_args *args = job->args;
    row_group rows = row_group_of(args, begin, end);
    int64_t blocks = blocks_of(rows.count, args->hidden);
    if (args->x)
        blocks += blocks_of(rows.count, args->in);
    for (int64_t step = args->steps - 1; step >= 0; step--) {
        for (int64_t row = begin; row < end; row++)
            retreat_row(job, step, row);
        if (step >= rows.longest)
            continue;
        lookahead ahead[2] = {{0}, {0}};
        look_at_step(job, rows, step - 1, args->y, blocks, ahead);
        multiply_state_backward(job, rows, step, ahead);
        if (args->x && step % rows.stretch == 0)
            multiply_inputs(job, rows, step, sn_imin(step + rows.stretch, rows.longest), ahead);
    }
}

/* Running a pass */

/* Item 0 is the state's weights, and item 1 the input's. */
static void pack_recurrent_weights(const void *erased, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const recurrent_job *job = erased;
    const sn_recurrent_args *args = job->args;
    for (int64_t i = begin; i < end; i++) {
        bool of_state = i == 0;
        int64_t width = of_state ? args->hidden : args->in;
        float *packed = of_state ? job->packed_hh : job->packed_ih;
        sn_matrix weight = {
            .data = of_state ? args->weight_hh : args->weight_ih, .row = width, .column = 1};
        if (job->backward)
            pack_panels(packed, weight, job->record.gate_count, width);
        else
            pack_panels(packed, sn_transposed(weight), width, job->record.gate_count);
    }
}

static float *room_for_weights(sn_ctx *cx, const recurrent_job *job, int64_t width)
{
    int64_t gates = job->record.gate_count;
    int64_t size = job->backward ? packed_size(gates, width) : packed_size(width, gates);
    return sn_object_new(cx, (size_t)size * sizeof(float), NULL);
}

static void run_recurrence(sn_ctx *cx, const sn_recurrent_args *args, bool backward)
{
    if (!sn_ok(cx) || args->batch == 0 || args->steps == 0)
        return;
    recurrent_job job = {.args = args, .record = sn_record_layout_of(args), .backward = backward};
    int64_t width = args->x ? args->in + args->hidden : args->hidden;
    sn_profile_flops(cx, 2 * (double)(args->batch * args->steps) *
                             (double)(job.record.gate_count * width));
    job.packed_hh = room_for_weights(cx, &job, args->hidden);
    if (args->x)
        job.packed_ih = room_for_weights(cx, &job, args->in);
    sn_parallel(cx, pack_recurrent_weights, &job, args->x ? 2 : 1, 1, 0);

    int64_t tasks = sn_round_up(sn_ceil_div(args->batch, MAX_TASK_ROWS), cx->threads);
    int64_t rows = sn_ceil_div(args->batch, tasks);
    sn_parallel(cx, backward ? backward_rows : forward_rows, &job, args->batch, rows, 0);
    sn_release(job.packed_ih);
    sn_release(job.packed_hh);
}

static void recurrent(sn_ctx *cx, const sn_recurrent_args *args)
{
    run_recurrence(cx, args, false);
}

static void recurrent_backward(sn_ctx *cx, const sn_recurrent_args *args)
{
    run_recurrence(cx, args, true);
}

#endif
