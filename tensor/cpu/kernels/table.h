/* Every kernel, as the initialiser of one instruction set's table. */
#ifndef SN_KERNELS_TABLE_H
#define SN_KERNELS_TABLE_H

#include "tensor/cpu/kernels/conv.h"
#include "tensor/cpu/kernels/grid.h"
#include "tensor/cpu/kernels/linformer.h"
#include "tensor/cpu/kernels/map.h"
#include "tensor/cpu/kernels/norm.h"
#include "tensor/cpu/kernels/recurrent.h"
#include "tensor/cpu/kernels/single_query.h"
#include "tensor/cpu/kernels/softmax.h"
#include "tensor/cpu/kernels/update.h"

/* clang-format off */
/* A function of one value, whose gradient is found from its input x or from its result y. */
#define UNARY_OF_X(fn, its_grad) {.value = (fn), .grad = (its_grad)}
#define UNARY_OF_Y(fn, its_grad) {.value = (fn), .grad = (its_grad), .grad_takes_result = true}
#define PAIR_LOSS(fn) {.value = (fn), .grad = fn##_grad, .target_grad = fn##_target_grad}

#define KERNEL_TABLE(table_name) {                                                         \
    .name = (table_name),                                                                  \
    .add = map_add, .sub = map_sub, .mul = map_mul, .div = map_div, .pow = map_pow,        \
    .scale = map_scale, .add_scaled = map_add_scaled,                                      \
    .greater = map_greater, .equal = map_equal, .where = map_where,                        \
    .divisor_grad = map_divisor_grad, .base_grad = map_base_grad,                        \
    .exponent_grad = map_exponent_grad, .norm_grad = map_norm_grad,                      \
    .exp = UNARY_OF_Y(map_exp, map_mul),                                                   \
    .log = UNARY_OF_X(map_log, map_div),                                                   \
    .sqrt = UNARY_OF_Y(map_sqrt, map_sqrt_grad),                                           \
    .abs = UNARY_OF_X(map_abs, map_abs_grad),                                              \
    .tanh = UNARY_OF_Y(map_tanh, map_tanh_grad),                                           \
    .sigmoid = UNARY_OF_Y(map_sigmoid, map_sigmoid_grad),                                  \
    .relu = UNARY_OF_Y(map_relu, map_relu_grad),                                           \
    .gelu = UNARY_OF_X(map_gelu, map_gelu_grad),                                           \
    .gelu_tanh = UNARY_OF_X(map_gelu_tanh, map_gelu_tanh_grad),                            \
    .silu = UNARY_OF_X(map_silu, map_silu_grad),                                           \
    .clamp = UNARY_OF_X(map_clamp, map_clamp_grad),                                        \
    .sin = UNARY_OF_X(map_sin, map_sin_grad),                                              \
    .cos = UNARY_OF_X(map_cos, map_cos_grad),                                              \
    .softplus = UNARY_OF_X(map_softplus, map_softplus_grad),                               \
    .log_sigmoid = UNARY_OF_X(map_log_sigmoid, map_log_sigmoid_grad),                      \
    .exp_below_max = map_exp_below_max,                                                    \
    .mse = PAIR_LOSS(map_mse), .huber = PAIR_LOSS(map_huber),                              \
    .binary_cross_entropy = PAIR_LOSS(map_bce),                                            \
    .min = sn_cpu_min, .causal_mask = sn_cpu_causal_mask,                                  \
    .gemm = gemm, .decode = decode, .single_query = single_query,                          \
    .sum = sum, .max = sn_cpu_max, .cumsum = sn_cpu_cumsum,                                \
    .gather = sn_cpu_gather, .scatter_add = sn_cpu_scatter_add,                            \
    .softmax = softmax, .softmax_backward = softmax_backward,                              \
    .norm = norm, .norm_backward = norm_backward,                                          \
    .cross_entropy = cross_entropy, .dropout = dropout, .rotary = rotary,                  \
    .attention = attention, .attention_backward = attention_backward,                      \
    .linformer = linformer, .linformer_backward = linformer_backward,                      \
    .conv = conv, .conv_input_grad = conv_input_grad,                                      \
    .conv_weight_grad = conv_weight_grad,                                                  \
    .recurrent = recurrent, .recurrent_backward = recurrent_backward,                      \
    .adamw = adamw, .sgd = sgd, .grid_add = grid_add,                                      \
}
/* clang-format on */

#endif
