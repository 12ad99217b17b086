/* Walks strided tensors side by side. Axes that are contiguous in all of them are merged first, so
 * that the work comes in runs as long as possible. */
#include "base/fpu.h"
#include "tensor/cpu/cpu.h"

#include <string.h>

_Static_assert(SN_TASK_ELEMENTS % SN_SUPERBLOCK == 0, "a task begins with a block");

#define OPERANDS (1 + SN_MAP_INPUTS)
#define BATCH 512 /* elements of a strided run that are packed at a time */

/* Where one run starts in each operand, and the step along it. Operand 0 is the output. */
typedef struct run {
    int64_t length;
    char *data[OPERANDS];
    int64_t step[OPERANDS];
} run;

typedef struct walk {
    int64_t operands;
    const sn_tensor *tensor[OPERANDS];
    sn_dims shape; /* merged, and innermost first */
    int64_t stride[SN_MAX_RANK][OPERANDS];

    void (*visit)(const struct walk *w, const run *r);
    const sn_kernels *kernels; /* for a copy */
    sn_map_fn *fn;
    sn_constants constants;
} walk;

static void merge_axes(walk *w)
{
    sn_dims whole = w->tensor[0]->shape;
    for (int64_t axis = whole.rank - 1; axis >= 0; axis--) {
        if (whole.at[axis] == 1)
            continue;
        int64_t next = w->shape.rank;
        bool continues = next > 0;
        for (int64_t i = 0; i < w->operands; i++) {
            w->stride[next][i] = sn_broadcast_stride(w->tensor[i], whole.rank, axis);
            if (continues && w->stride[next][i] != w->stride[next - 1][i] * w->shape.at[next - 1])
                continues = false;
        }
        if (continues)
            w->shape.at[next - 1] *= whole.at[axis];
        else
            w->shape.at[w->shape.rank++] = whole.at[axis];
    }
    if (w->shape.rank == 0)
        w->shape = SN_DIMS(1);
}

static void walk_elements(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const walk *w = job;
    while (begin < end) {
        int64_t offset[OPERANDS] = {0};
        int64_t rest = begin;
        for (int64_t axis = 0; rest > 0; axis++) {
            int64_t position = rest % w->shape.at[axis];
            for (int64_t i = 0; i < w->operands; i++)
                offset[i] += position * w->stride[axis][i];
            rest /= w->shape.at[axis];
        }

        run r = {.length = sn_imin(end - begin, w->shape.at[0] - begin % w->shape.at[0])};
        for (int64_t i = 0; i < w->operands; i++) {
            const sn_tensor *t = w->tensor[i];
            r.data[i] = (char *)t->data + sn_dtype_bytes(t->dtype, offset[i]);
            r.step[i] = w->stride[0][i];
        }
        w->visit(w, &r);
        begin += r.length;
    }
}

static void start(sn_ctx *cx, walk *w)
{
    if (!sn_ok(cx))
        return;
    merge_axes(w);
    sn_parallel(cx, walk_elements, w, sn_tensor_count(w->tensor[0]), sn_grain(1), 0);
}

/* Copies `count` elements of `size` bytes. The steps count elements. */
static inline void move(char *y, int64_t y_step, const char *x, int64_t x_step, int64_t count,
                        int64_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(y + i * y_step * size, x + i * x_step * size, (size_t)size);
}

/* The function wants contiguous arrays, so strided operands pass through `packed`. */
static void map_run(const walk *w, const run *r)
{
    int64_t batch = r->length;
    for (int64_t i = 0; i < w->operands; i++) {
        if (r->step[i] != 1)
            batch = BATCH;
    }

    float packed[OPERANDS][BATCH];
    float *arrays[OPERANDS] = {0};
    for (int64_t done = 0; done < r->length; done += batch) {
        int64_t count = sn_imin(batch, r->length - done);
        for (int64_t i = 0; i < w->operands; i++) {
            float *first = (float *)(void *)r->data[i] + done * r->step[i];
            arrays[i] = r->step[i] == 1 ? first : packed[i];
            if (i > 0 && r->step[i] != 1)
                move((char *)packed[i], 1, (char *)first, r->step[i], count, sizeof(float));
        }
        w->fn(count, arrays[0], (const float *const *)arrays + 1, w->constants);
        if (r->step[0] != 1) {
            char *output = r->data[0] + done * r->step[0] * (int64_t)sizeof(float);
            move(output, r->step[0], (char *)packed[0], 1, count, sizeof(float));
        }
    }
}

void sn_map_into(sn_ctx *cx, sn_map_fn *fn, sn_tensor *y, sn_tensors x, sn_constants constants)
{
    walk w = {
        .operands = 1 + x.count, .tensor = {y}, .visit = map_run, .fn = fn, .constants = constants};
    for (int64_t i = 0; i < x.count; i++)
        w.tensor[1 + i] = x.at[i];
    start(cx, &w);
}

static void convert_singly(sn_dtype to, char *y, int64_t y_step, sn_dtype from, const char *x,
                           int64_t x_step, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sn_store(to, y, i * y_step, sn_load(from, x, i * x_step));
}

/* Goes by way of float32, with a whole batch at a time on each side that is contiguous. A run of a
 * quantised tensor always is, and begins with a block. */
static void convert_in_batches(const walk *w, const run *r)
{
    sn_dtype to = w->tensor[0]->dtype;
    sn_dtype from = w->tensor[1]->dtype;
    float buffer[BATCH];
    for (int64_t done = 0; done < r->length; done += BATCH) {
        int64_t count = sn_imin(BATCH, r->length - done);
        char *y = r->data[0] + sn_dtype_bytes(to, done * r->step[0]);
        const char *x = r->data[1] + sn_dtype_bytes(from, done * r->step[1]);
        bool is_in_place = to == SN_F32 && r->step[0] == 1;
        float *floats = is_in_place ? (float *)(void *)y : buffer;
        if (sn_is_weight_dtype(from) && r->step[1] == 1)
            w->kernels->decode(from, x, 0, count, floats);
        else
            convert_singly(SN_F32, (char *)floats, 1, from, x, r->step[1], count);
        if (sn_encoder_of(to) && r->step[0] == 1)
            sn_encoder_of(to)(floats, count, y);
        else if (!is_in_place)
            convert_singly(to, y, r->step[0], SN_F32, (char *)floats, 1, count);
    }
}

/* A conversion is no arithmetic, and keeps denormal numbers. */
static void convert(const walk *w, const run *r)
{
    sn_dtype to = w->tensor[0]->dtype;
    sn_dtype from = w->tensor[1]->dtype;
    sn_fpu_set(SN_EXACT_FPU_MODE);
    if (sn_is_weight_dtype(from) || sn_is_quantised(to))
        convert_in_batches(w, r);
    else
        convert_singly(to, r->data[0], r->step[0], from, r->data[1], r->step[1], r->length);
    sn_fpu_set(SN_KERNEL_FPU_MODE);
}

static bool is_zero(const char *element, int64_t size)
{
    static const char zeros[sizeof(int64_t)];
    return memcmp(element, zeros, (size_t)size) == 0;
}

static void copy_run(const walk *w, const run *r)
{
    sn_dtype to = w->tensor[0]->dtype;
    sn_dtype from = w->tensor[1]->dtype;
    int64_t size = (int64_t)sn_dtype_size(to);
    if (to != from)
        convert(w, r);
    else if (r->step[0] == 1 && r->step[1] == 1)
        memcpy(r->data[0], r->data[1], (size_t)sn_dtype_bytes(to, r->length));
    else if (r->step[0] == 1 && r->step[1] == 0 && is_zero(r->data[1], size))
        memset(r->data[0], 0, (size_t)(r->length * size));
    else if (size == sizeof(float)) /* a constant size makes each element one move */
        move(r->data[0], r->step[0], r->data[1], r->step[1], r->length, sizeof(float));
    else
        move(r->data[0], r->step[0], r->data[1], r->step[1], r->length, size);
}

void sn_copy(sn_ctx *cx, sn_tensor *y, const sn_tensor *x)
{
    if (!sn_ok(cx))
        return;
    if (sn_is_quantised(y->dtype) && y->dtype != x->dtype && !sn_encoder_of(y->dtype))
        sn_fail(cx, SN_ERR_UNSUPPORTED, "%s can be read, but not made; use q8_0 or q4_0",
                sn_dtype_name(y->dtype));
    start(cx, &(walk){.operands = 2, .tensor = {y, x}, .visit = copy_run, .kernels = cx->kernels});
}

void sn_fill(sn_ctx *cx, sn_tensor *y, double value)
{
    union {
        double real;
        char bytes[sizeof(double)];
    } element;
    sn_tensor scalar = {.data = &element, .dtype = sn_tensor_dtype(y)};
    sn_store(scalar.dtype, &element, 0, value);
    sn_copy(cx, y, &scalar);
}
