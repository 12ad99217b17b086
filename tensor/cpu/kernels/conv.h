/* The 1-D convolution, as a sum over taps of products with shifted rows of x. Nothing is unfolded
 * and no padding is stored: a tap only visits the positions for which it lands inside x. An output
 * adds its taps in order and reads no other input, so a causal convolution is causal to the bit. */
#ifndef SN_KERNELS_CONV_H
#define SN_KERNELS_CONV_H

#include "tensor/cpu/kernels/packed.h"

#define CONV_BLOCK 128 /* positions that are handled together, at most */

/* A tile of the weight's gradient */
#define CONV_TILE_INPUTS 320
#define CONV_TILE_OUTPUTS 128
#define CONV_MAX_PIECES 32

typedef struct conv_span {
    int64_t first, end;
} conv_span;

/* Some positions of one row of the batch. */
typedef struct conv_block {
    int64_t sample;
    conv_span inputs, outputs;
} conv_block;

/* The rows that one tap joins: row i from `y_at` on reads row i * stride from `x_at` on. */
typedef struct tap_rows {
    int64_t count;
    int64_t x_at, y_at; /* offsets */
} tap_rows;

static bool is_depthwise(const sn_conv_args *args)
{
    return args->in == 1 && args->out == 1;
}

static tap_rows rows_of_tap(const sn_conv_args *args, conv_block block, int64_t tap)
{
    int64_t shift = tap * args->dilation - args->left;
    int64_t first = sn_ceil_div(block.inputs.first - shift, args->stride);
    int64_t end = sn_ceil_div(block.inputs.end - shift, args->stride);
    first = sn_imax(first, block.outputs.first);
    end = sn_imin(end, block.outputs.end);
    if (end <= first)
        return (tap_rows){0};
    return (tap_rows){
        .count = end - first,
        .x_at = (block.sample * args->length + first * args->stride + shift) * args->x_row,
        .y_at = (block.sample * args->out_length + first) * args->y_row,
    };
}

/* Block `index` of the batch, when its inputs or else its outputs are cut into blocks of `size`. */
static conv_block conv_block_at(const sn_conv_args *args, bool of_inputs, int64_t size,
                                int64_t index)
{
    conv_block block = {.inputs.end = args->length, .outputs.end = args->out_length};
    conv_span *cut = of_inputs ? &block.inputs : &block.outputs;
    int64_t per_sample = sn_ceil_div(cut->end, size);
    block.sample = index / per_sample;
    cut->first = index % per_sample * size;
    cut->end = sn_imin(cut->first + size, cut->end);
    return block;
}

/* Plans to fetch the rows of x and y that lie at a block's last tap. */
static void look_at_block(const sn_conv_args *args, conv_block block, sn_matrix x, sn_matrix y,
                          int64_t in, int64_t out, int64_t blocks, lookahead ahead[2])
{
    tap_rows rows = rows_of_tap(args, block, args->taps - 1);
    x.data += rows.x_at;
    y.data += rows.y_at;
    ahead[AHEAD_A] = look_at_rows(x, rows.count * args->stride - args->stride + 1, in, blocks);
    ahead[AHEAD_B] = look_at_rows(y, rows.count, out, blocks);
}

static int64_t conv_weights(const sn_conv_args *args)
{
    return args->taps * args->groups * args->in * args->out;
}

/* The kernels work on the weight transposed, as [in, taps, groups * out]. This is one tap of such
 * an array. */
static sn_matrix tap_matrix(const sn_conv_args *args, float *transposed, int64_t tap)
{
    int64_t outputs = args->groups * args->out;
    return (sn_matrix){
        .data = transposed + tap * outputs, .row = args->taps * outputs, .column = 1};
}

static void count_conv_flops(sn_ctx *cx, const sn_conv_args *args)
{
    sn_profile_flops(cx, 2 * (double)(args->batch * args->out_length) * (double)conv_weights(args));
}

/* The result, and the gradient of x. Both multiply a source by each tap's weights and add that to a
 * target: x to y, or with the weights transposed dy to dx. */

typedef struct conv_job {
    const sn_conv_args *args;
    bool backward;
    int64_t k, n;      /* a group's channels in the source and in the target */
    float *transposed; /* [in, taps, groups * out] */
    float *packed;     /* [taps, groups, packed_size(k, n)]; NULL if depthwise */
    int64_t block_size, block_count;
} conv_job;

/* An item is an output channel. */
static void transpose_weight(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const conv_job *conv = job;
    const sn_conv_args *args = conv->args;
    int64_t fan_in = args->in * args->taps;
    transpose(conv->transposed + begin, args->groups * args->out, end - begin,
              args->weight + begin * fan_in, fan_in, end - begin, fan_in);
}

static void pack_taps(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const conv_job *conv = job;
    const sn_conv_args *args = conv->args;
    for (int64_t i = begin; i < end; i++) {
        int64_t tap = i / args->groups;
        int64_t group = i % args->groups;
        sn_matrix own = sn_submatrix(tap_matrix(args, conv->transposed, tap), 0, group * args->out);
        if (conv->backward)
            own = sn_transposed(own);
        pack_panels(conv->packed + i * packed_size(conv->k, conv->n), own, conv->k, conv->n);
    }
}

/* target += source * weights, channel by channel. source, target: [rows, channels] */
static void add_weighted_rows(sn_matrix target, sn_matrix source, const float *weights,
                              int64_t rows, int64_t channels)
{
    for (int64_t i = 0; i < rows; i++) {
        const float *from = source.data + i * source.row;
        float *to = target.data + i * target.row;
        for (int64_t j = 0; j < channels; j += LANES) {
            int64_t left = channels - j;
            vec weight = vload_n(weights + j, left);
            vstore_n(to + j, vfma(vload_n(from + j, left), weight, vload_n(to + j, left)), left);
        }
    }
}

static void add_tap(const conv_job *conv, conv_block block, int64_t tap, lookahead *ahead)
{
    const sn_conv_args *args = conv->args;
    tap_rows rows = rows_of_tap(args, block, tap);
    if (rows.count == 0)
        return;
    sn_matrix x = {.data = args->x + rows.x_at, .row = args->stride * args->x_row, .column = 1};
    sn_matrix y = {.data = args->y + rows.y_at, .row = args->y_row, .column = 1};
    sn_matrix source = conv->backward ? y : x;
    sn_matrix target = conv->backward ? x : y;
    if (is_depthwise(args)) {
        const float *weights = tap_matrix(args, conv->transposed, tap).data;
        add_weighted_rows(target, source, weights, rows.count, args->groups);
        return;
    }
    for (int64_t group = 0; group < args->groups; group++) {
        float *c = target.data + group * conv->n;
        multiply_packed((product){
            .m = rows.count,
            .n = conv->n,
            .k = conv->k,
            .a = sn_submatrix(source, 0, group * conv->k),
            .b = conv->packed + (tap * args->groups + group) * packed_size(conv->k, conv->n),
            .c = c,
            .base = c,
            .c_row = target.row,
            .ahead = ahead,
        });
    }
}

/* Sets a block of the target to what the taps are added to. */
static void start_block(const conv_job *conv, conv_block block)
{
    const sn_conv_args *args = conv->args;
    if (args->add)
        return;
    size_t bytes = (size_t)(args->groups * conv->n) * sizeof(float);
    conv_span span = conv->backward ? block.inputs : block.outputs;
    for (int64_t t = span.first; t < span.end; t++) {
        if (conv->backward)
            memset(args->x + (block.sample * args->length + t) * args->x_row, 0, bytes);
        else
            memcpy(args->y + (block.sample * args->out_length + t) * args->y_row, args->bias,
                   bytes);
    }
}

static void conv_blocks(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const conv_job *conv = job;
    const sn_conv_args *args = conv->args;
    sn_matrix x = {.data = args->x, .row = args->x_row, .column = 1};
    sn_matrix y = {.data = args->y, .row = args->y_row, .column = 1};
    int64_t blocks = args->groups * blocks_of(conv->block_size, conv->n);
    for (int64_t i = begin; i < end; i++) {
        lookahead ahead[2] = {{0}, {0}};
        if (i + 1 < conv->block_count) {
            conv_block next = conv_block_at(args, conv->backward, conv->block_size, i + 1);
            look_at_block(args, next, x, y, args->groups * args->in, args->groups * args->out,
                          args->taps * blocks, ahead);
        }
        conv_block block = conv_block_at(args, conv->backward, conv->block_size, i);
        start_block(conv, block);
        for (int64_t tap = 0; tap < args->taps; tap++)
            add_tap(conv, block, tap, ahead);
    }
}

static void convolve(sn_ctx *cx, const sn_conv_args *args, bool backward)
{
    int64_t length = backward ? args->length : args->out_length;
    if (!sn_ok(cx) || args->batch == 0 || length == 0)
        return;
    count_conv_flops(cx, args);
    int64_t per_thread = sn_ceil_div(args->batch * length, cx->threads);
    conv_job job = {
        .args = args,
        .backward = backward,
        .k = backward ? args->out : args->in,
        .n = backward ? args->in : args->out,
        .block_size = sn_imin(sn_imin(sn_round_up(per_thread, PANEL_ROWS), CONV_BLOCK), length),
    };
    job.block_count = args->batch * sn_ceil_div(length, job.block_size);
    job.transposed = sn_object_new(cx, (size_t)conv_weights(args) * sizeof(float), NULL);
    sn_parallel(cx, transpose_weight, &job, args->groups * args->out,
                sn_round_up(sn_grain(args->in * args->taps), LANES), 0);
    if (!is_depthwise(args)) {
        int64_t matrices = args->taps * args->groups;
        int64_t each = packed_size(job.k, job.n);
        job.packed = sn_object_new(cx, (size_t)(matrices * each) * sizeof(float), NULL);
        sn_parallel(cx, pack_taps, &job, matrices, sn_grain(each), 0);
    }
    int64_t grain = sn_grain(job.block_size * conv_weights(args) / LANES);
    sn_parallel(cx, conv_blocks, &job, job.block_count, grain, 0);
    sn_release(job.packed);
    sn_release(job.transposed);
}

static void conv(sn_ctx *cx, const sn_conv_args *args)
{
    convolve(cx, args, false);
}

static void conv_input_grad(sn_ctx *cx, const sn_conv_args *args)
{
    convolve(cx, args, true);
}

/* The gradient of the weight. A task sums one tile of it over one piece of the batch's blocks. */

typedef struct weight_job {
    const sn_conv_args *args;
    int64_t pieces;
    float *parts; /* [pieces, in, taps, groups * out] */
} weight_job;

/* A small weight's gradient is summed in pieces, so that every thread has work. Their number
 * follows from the shapes alone, and they stay small beside x and y. */
static int64_t count_pieces(const sn_conv_args *args)
{
    int64_t operand_elements = args->batch * args->out_length * (args->in + args->out);
    int64_t part_elements = args->taps * args->in * args->out;
    int64_t pieces = 1;
    while (pieces < CONV_MAX_PIECES && 2 * pieces * part_elements <= operand_elements / 4)
        pieces *= 2;
    return pieces;
}

typedef struct weight_tile {
    int64_t piece;
    int64_t x_column, y_column; /* its first channels in x and in y */
    int64_t in, out;            /* how many it has of each */
    float *sums;                /* its corner in the piece's part */
} weight_tile;

/* How one piece's part is cut into tiles. */
typedef struct weight_tiling {
    int64_t groups, out;  /* and the outputs of each */
    int64_t down, across; /* tiles in a group */
} weight_tiling;

/* The channels of a depthwise convolution are tiled as if they were the outputs of one group. */
static weight_tiling tiling_of(const sn_conv_args *args)
{
    weight_tiling tiling = {.groups = args->groups, .out = args->out};
    if (is_depthwise(args))
        tiling = (weight_tiling){.groups = 1, .out = args->groups};
    tiling.down = sn_ceil_div(args->in, CONV_TILE_INPUTS);
    tiling.across = sn_ceil_div(tiling.out, CONV_TILE_OUTPUTS);
    return tiling;
}

static int64_t tiles_per_piece(weight_tiling tiling)
{
    return tiling.groups * tiling.down * tiling.across;
}

static weight_tile weight_tile_at(const weight_job *job, int64_t index)
{
    const sn_conv_args *args = job->args;
    weight_tiling tiling = tiling_of(args);
    int64_t group = index / (tiling.down * tiling.across) % tiling.groups;
    int64_t row = index / tiling.across % tiling.down * CONV_TILE_INPUTS;
    int64_t column = index % tiling.across * CONV_TILE_OUTPUTS;
    weight_tile tile = {
        .piece = index / tiles_per_piece(tiling),
        .x_column = is_depthwise(args) ? column : group * args->in + row,
        .y_column = group * tiling.out + column,
        .in = sn_imin(CONV_TILE_INPUTS, args->in - row),
        .out = sn_imin(CONV_TILE_OUTPUTS, tiling.out - column),
    };
    sn_matrix part = tap_matrix(args, job->parts + tile.piece * conv_weights(args), 0);
    tile.sums = sn_submatrix(part, row, tile.y_column).data;
    return tile;
}

/* sums += the sum over rows of a * b, channel by channel. a, b: [rows, channels] */
static void add_channel_products(float *sums, sn_matrix a, sn_matrix b, int64_t rows,
                                 int64_t channels)
{
    for (int64_t j = 0; j < channels; j += LANES) {
        int64_t left = channels - j;
        vec sum = splat(0);
        for (int64_t i = 0; i < rows; i++)
            sum = vfma(vload_n(a.data + i * a.row + j, left), vload_n(b.data + i * b.row + j, left),
                       sum);
        vstore_n(sums + j, vload_n(sums + j, left) + sum, left);
    }
}

/* packed_dy: [panels, CONV_BLOCK, PANEL], which all taps share */
static void add_block_to_tile(const sn_conv_args *args, const weight_tile *tile, conv_block block,
                              lookahead *ahead, float *packed_dy)
{
    int64_t positions = block.outputs.end - block.outputs.first;
    int64_t block_at = (block.sample * args->out_length + block.outputs.first) * args->y_row;
    sn_matrix dy = {.data = args->y + block_at + tile->y_column, .row = args->y_row, .column = 1};
    if (!is_depthwise(args))
        pack_panels(packed_dy, dy, positions, tile->out);

    for (int64_t tap = 0; tap < args->taps; tap++) {
        tap_rows rows = rows_of_tap(args, block, tap);
        if (rows.count == 0)
            continue;
        int64_t skipped = (rows.y_at - block_at) / args->y_row;
        sn_matrix sums = tap_matrix(args, tile->sums, tap);
        sn_matrix x = {.data = args->x + rows.x_at + tile->x_column,
                       .row = args->stride * args->x_row,
                       .column = 1};
        if (is_depthwise(args)) {
            add_channel_products(sums.data, x, sn_submatrix(dy, skipped, 0), rows.count, tile->out);
            continue;
        }
        multiply_walking(&(product){
            .m = tile->in,
            .n = tile->out,
            .k = rows.count,
            .a = sn_transposed(x),
            .b = packed_dy + skipped * panel_width(tile->out),
            .b_row = panel_width(tile->out),
            .b_panel = PANEL * positions,
            .c = sums.data,
            .base = sums.data,
            .c_row = sums.row,
            .ahead = ahead,
        });
    }
}

static void sum_weight_tile(const weight_job *job, const weight_tile *tile, float *scratch)
{
    const sn_conv_args *args = job->args;
    for (int64_t i = 0; i < tile->in * args->taps; i++)
        memset(tile->sums + i * args->groups * args->out, 0, (size_t)tile->out * sizeof(float));

    sn_matrix x = {.data = args->x + tile->x_column, .row = args->x_row, .column = 1};
    sn_matrix dy = {.data = args->y + tile->y_column, .row = args->y_row, .column = 1};
    int64_t blocks = args->taps * blocks_of(tile->in, tile->out);
    int64_t count = args->batch * sn_ceil_div(args->out_length, CONV_BLOCK);
    int64_t end = count * (tile->piece + 1) / job->pieces;
    for (int64_t i = count * tile->piece / job->pieces; i < end; i++) {
        lookahead ahead[2] = {{0}, {0}};
        if (i + 1 < end) {
            conv_block next = conv_block_at(args, false, CONV_BLOCK, i + 1);
            look_at_block(args, next, x, dy, tile->in, tile->out, blocks, ahead);
        }
        add_block_to_tile(args, tile, conv_block_at(args, false, CONV_BLOCK, i), ahead, scratch);
    }
}

static void weight_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    for (int64_t i = begin; i < end; i++) {
        weight_tile tile = weight_tile_at(job, i);
        sum_weight_tile(job, &tile, scratch);
    }
}

/* Adds up the parts, and transposes the total into the gradient. An item is a row of a part. */
static void join_parts(const void *erased, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const weight_job *job = erased;
    const sn_conv_args *args = job->args;
    int64_t outputs = args->groups * args->out;
    int64_t count = (end - begin) * outputs;
    float *total = job->parts + begin * outputs;
    for (int64_t piece = 1; piece < job->pieces; piece++) {
        const float *part = total + piece * conv_weights(args);
        for (int64_t i = 0; i < count; i += LANES) {
            int64_t left = count - i;
            vstore_n(total + i, vload_n(total + i, left) + vload_n(part + i, left), left);
        }
    }
    transpose(args->weight + begin, args->in * args->taps, end - begin, total, outputs, end - begin,
              outputs);
}

static void conv_weight_grad(sn_ctx *cx, const sn_conv_args *args)
{
    if (!sn_ok(cx))
        return;
    count_conv_flops(cx, args);
    weight_job job = {.args = args, .pieces = count_pieces(args)};
    job.parts = sn_object_new(cx, (size_t)(job.pieces * conv_weights(args)) * sizeof(float), NULL);
    int64_t tiles = job.pieces * tiles_per_piece(tiling_of(args));
    sn_parallel(cx, weight_tiles, &job, tiles, 1, packed_size(CONV_BLOCK, CONV_TILE_OUTPUTS));
    sn_parallel(cx, join_parts, &job, args->in * args->taps,
                sn_round_up(sn_grain(args->groups * args->out), LANES), 0);
    sn_release(job.parts);
}

#endif
