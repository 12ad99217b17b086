/* The 1-D convolution against a plain reference in double. op_table.h tells how to read a row. */
#include "tests/autograd/op_table.h"

#include "base/common.h"

enum {
    INPUT,
    WEIGHT,
    BIAS
};

static double convolved(const array *x, const int64_t *i, sn_conv_opts opts)
{
    int64_t output = i[2];
    int64_t in = SIZE(WEIGHT, 1);
    int64_t taps = SIZE(WEIGHT, 2);
    int64_t dilation = sn_int_or(opts.dilation, 1);
    int64_t group = output / (SIZE(WEIGHT, 0) / sn_int_or(opts.groups, 1));
    int64_t left = opts.causal ? (taps - 1) * dilation : opts.padding;
    double total = x[BIAS].values ? X(BIAS, output) : 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t t = i[1] * sn_int_or(opts.stride, 1) + tap * dilation - left;
        if (t >= 0 && t < SIZE(INPUT, 1))
            total += SUM(c, in, X(INPUT, i[0], t, group * in + c) * X(WEIGHT, output, c, tap));
    }
    return total;
}

/* clang-format off */

#define OPTS(...) ((sn_conv_opts){__VA_ARGS__})
#define CONV(name, opts, ...) \
    OP(name, sn_conv1d(cx, x[INPUT], x[WEIGHT], x[BIAS], &(opts)), convolved(x, i, opts), __VA_ARGS__)

CONV(conv, OPTS(0),
     GIVES(N, 7, 5), FROM(REAL(N, 9, 3), REAL(5, 3, 3), REAL(5)))

CONV(pointwise_conv_without_a_bias, OPTS(0),
     GIVES(N, 4, 19), FROM(REAL(N, 4, 17), REAL(19, 17, 1)))

CONV(causal_dilated_conv, OPTS(.causal = true, .dilation = 4),
     GIVES(N, 21, 3), FROM(REAL(N, 21, 5), REAL(3, 5, 3), REAL(3)))

CONV(causal_conv_that_reaches_past_the_start, OPTS(.causal = true, .dilation = 9),
     GIVES(N, 4, 3), FROM(REAL(N, 4, 2), REAL(3, 2, 3), REAL(3)))

CONV(causal_strided_conv, OPTS(.causal = true, .stride = 3),
     GIVES(N, 4, 2), FROM(REAL(N, 10, 3), REAL(2, 3, 4), REAL(2)))

CONV(conv_whose_stride_skips_inputs, OPTS(.stride = 5, .padding = 1),
     GIVES(N, 3, 2), FROM(REAL(N, 13, 1), REAL(2, 1, 2), REAL(2)))

CONV(conv_with_outputs_that_see_only_padding, OPTS(.padding = 5),
     GIVES(N, 12, 2), FROM(REAL(N, 3, 2), REAL(2, 2, 2), REAL(2)))

CONV(conv_of_nothing_but_padding, OPTS(.padding = 2),
     GIVES(2, 3, 2), FROM(REAL(2, 0, 2), REAL(2, 2, 2), REAL(2)))

CONV(conv_of_several_blocks, OPTS(.stride = 2, .dilation = 3, .padding = 4),
     GIVES(N, 152, 2), FROM(REAL(N, 301, 2), REAL(2, 2, 3), REAL(2)))

CONV(conv_of_several_tiles, OPTS(.causal = true),
     GIVES(1, 3, 133), FROM(REAL(1, 3, 325), REAL(133, 325, 2), REAL(133)))

CONV(conv_of_more_channels_than_one_sweep, OPTS(0),
     GIVES(1, 2, 70), FROM(REAL(1, 2, 1030), REAL(70, 1030, 1), REAL(70)))

CONV(grouped_conv, OPTS(.groups = 3, .stride = 2, .padding = 2),
     GIVES(N, 7, 15), FROM(REAL(N, 11, 6), REAL(15, 2, 3), REAL(15)))

CONV(conv_with_a_channel_multiplier, OPTS(.groups = 4, .causal = true),
     GIVES(N, 6, 8), FROM(REAL(N, 6, 4), REAL(8, 1, 3), REAL(8)))

CONV(causal_depthwise_conv, OPTS(.groups = 133, .causal = true),
     GIVES(N, 6, 133), FROM(REAL(N, 6, 133), REAL(133, 1, 4), REAL(133)))

CONV(strided_depthwise_conv, OPTS(.groups = 3, .stride = 2, .dilation = 2, .padding = 3),
     GIVES(N, 141, 3), FROM(REAL(N, 280, 3), REAL(3, 1, 3)))

/* clang-format on */
