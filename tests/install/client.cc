// The macros that stand for C's compound literals, from C++.
#include <sennit/sennit.h>

int main()
{
    sn_ctx *cx = sn_ctx_new(nullptr);
    sn_tensor *ones = sn_full(cx, SN_DIMS(2, sizeof(int32_t)), 1);
    sn_tensor *twice = sn_concat(cx, SN_TENSORS(ones, ones), 0);
    double total = sn_item(cx, sn_add(cx, sn_sum(cx, twice, SN_ALL_AXES, false), sn_full(cx, SN_SCALAR, 1)));
    sn_ctx_free(cx);
    return total != 17;
}
