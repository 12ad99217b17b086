/* Every kernel, as the initialiser of one instruction set's table. */
#ifndef SN_KERNELS_TABLE_H
#define SN_KERNELS_TABLE_H

#include "tensor/cpu/kernels/grid.h"
#include "tensor/cpu/kernels/linformer.h"
#include "tensor/cpu/kernels/map.h"
#include "tensor/cpu/kernels/norm.h"
#include "tensor/cpu/kernels/softmax.h"
#include "tensor/cpu/kernels/update.h"

/* clang-format off */
#define KERNEL_TABLE(table_name) {                                                         \
    .name = (table_name),                                                                  \
    .add = map_add, .sub = map_sub, .mul = map_mul, .div = map_div, .pow = map_pow,        \
    .scale = map_scale, .add_scaled = map_add_scaled,                                      \
    .greater = map_greater, .equal = map_equal, .where = map_where,                        \
    .divisor_slope = map_divisor_slope, .base_slope = map_base_slope,                      \
    .exponent_slope = map_exponent_slope, .norm_slope = map_norm_slope,                    \
    .exp = {map_exp, map_mul, true},                                                       \
    .log = {map_log, map_div, false},                                                      \
    .sqrt = {map_sqrt, map_sqrt_slope, true},                                              \
    .abs = {map_abs, map_abs_slope, false},                                                \
    .tanh = {map_tanh, map_tanh_slope, true},                                              \
    .sigmoid = {map_sigmoid, map_sigmoid_slope, true},                                     \
    .relu = {map_relu, map_relu_slope, true},                                              \
    .gelu = {map_gelu, map_gelu_slope, false},                                             \
    .gelu_tanh = {map_gelu_tanh, map_gelu_tanh_slope, false},                              \
    .silu = {map_silu, map_silu_slope, false},                                             \
    .clamp = {map_clamp, map_clamp_slope, false},                                          \
    .gemm = gemm,                                                                          \
    .sum = sum, .max = sn_cpu_max, .cumsum = sn_cpu_cumsum,                                \
    .gather = sn_cpu_gather, .scatter_add = sn_cpu_scatter_add,                            \
    .softmax = softmax, .softmax_backward = softmax_backward,                              \
    .norm = norm, .norm_backward = norm_backward,                                          \
    .cross_entropy = cross_entropy, .dropout = dropout, .rotary = rotary,                  \
    .attention = attention, .attention_backward = attention_backward,                      \
    .linformer = linformer, .linformer_backward = linformer_backward,                      \
    .adamw = adamw, .sgd = sgd, .grid_add = grid_add,                                      \
}
/* clang-format on */

#endif
