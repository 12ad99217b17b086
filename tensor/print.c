/* Printing a tensor as nested lists. */
#include "base/strings.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <errno.h>
#include <string.h>

#define LONGEST_WHOLE_AXIS 10
#define SHOWN_AT_EACH_END 3
#define REAL_DIGITS 6
#define INTEGER_DIGITS 20 /* all that 64 bits can have */

/* Prints the axes from `axis` on, of the elements that start at `offset`. */
static void print_from(sn_ctx *cx, sn_buffer *out, const sn_tensor *t, int64_t axis, int64_t offset)
{
    if (axis == t->shape.rank) {
        int digits = sn_is_real(t->dtype) ? REAL_DIGITS : INTEGER_DIGITS;
        sn_append(cx, out, "%.*g", digits, sn_load(t->dtype, t->data, offset));
        return;
    }
    int64_t size = t->shape.at[axis];
    sn_append(cx, out, "[");
    for (int64_t i = 0; i < size; i++) {
        if (i > 0 && axis == t->shape.rank - 1)
            sn_append(cx, out, ", ");
        else if (i > 0)
            sn_append(cx, out, ",\n%*s", (int)axis + 1, "");

        if (size > LONGEST_WHOLE_AXIS && i == SHOWN_AT_EACH_END) {
            sn_append(cx, out, "...");
            i = size - SHOWN_AT_EACH_END - 1;
        } else {
            print_from(cx, out, t, axis + 1, offset + i * t->stride[axis]);
        }
    }
    sn_append(cx, out, "]");
}

sn_status sn_tensor_print(sn_ctx *cx, sn_tensor *t, FILE *stream)
{
    if (!SN_GIVEN(cx, "print", t) || !SN_GIVEN(cx, "print", stream))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_buffer *out = sn_buffer_new(cx);
    const sn_tensor *values = sn_is_quantised(t->dtype) ? sn_copy_as(cx, t, SN_F32) : t;
    if (values)
        print_from(cx, out, values, 0, 0);
    if (sn_ok(cx) &&
        fprintf(stream, "%s %s\n%s\n", sn_dtype_name(t->dtype), SN_SHOW(t->shape), out->text) < 0)
        sn_fail(cx, SN_ERR_FILE, "print: %s", strerror(errno));
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
