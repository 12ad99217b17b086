/* The architectures of language models, as options for one set of blocks. */
#include "nn/models/lm.h"

#include <math.h>

typedef struct family {
    sn_positions positions; /* none means rotary */
    sn_attention_kind attention;
    sn_residual residual;

    /* Matrices that read the stream start at N(0, 1 / width) and those that write to it at zero,
     * which learns faster in short runs than GPT-2's N(0, 0.02^2). */
    bool zero_outputs;
} family;

static const family families[] = {
    [SN_ARCH_LINFORMER] = {SN_POSITIONS_NONE, SN_ATTENTION_LINFORMER, SN_RESIDUAL_REVERSIBLE, true},
    [SN_ARCH_GPT2] = {SN_POSITIONS_LEARNED, SN_ATTENTION_SOFTMAX, SN_RESIDUAL_PLAIN, false},
};

static bool settle_options(sn_ctx *cx, sn_lm_opts *o)
{
    const char *what = "model";
    if (!sn_check_range(cx, what, "arch", o->arch, 0, SN_LENGTH(families) - 1) ||
        !sn_check_range(cx, what, "attention", o->attention, 0, SN_ATTENTION_WINDOW) ||
        !sn_check_range(cx, what, "residual", o->residual, 0, SN_RESIDUAL_REVERSIBLE) ||
        !sn_check_range(cx, what, "layers", o->layers, 1, SN_MAX_LAYERS) ||
        !sn_check_range(cx, what, "width", o->width, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "heads", o->heads, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "seq", o->seq, 1, SN_MAX_WIDTH) ||
        !sn_check_fraction(cx, what, "dropout", o->dropout))
        return false;
    o->attention = o->attention ? o->attention : families[o->arch].attention;
    o->residual = o->residual ? o->residual : families[o->arch].residual;
    o->vocab = sn_int_or(o->vocab, 256);
    o->hidden = sn_int_or(o->hidden, 4 * o->width);
    if (o->attention != SN_ATTENTION_SOFTMAX)
        o->window = sn_int_or(o->window, sn_default_window(o->seq));
    if (o->attention == SN_ATTENTION_LINFORMER)
        o->rank = sn_int_or(o->rank, sn_default_window(o->seq));
    return true;
}

bool sn_family_stack(sn_ctx *cx, sn_lm_opts *o, sn_plan *stack)
{
    if (!settle_options(cx, o))
        return false;
    const family *f = &families[o->arch];
    double deviation = f->zero_outputs ? 1 / sqrt((double)o->width) : 0.02;
    double out_deviation = f->zero_outputs ? SN_ZERO : 0.02 / sqrt(2 * (double)o->layers);
    *stack = (sn_plan){
        .opts = {.layers = o->layers,
                 .width = o->width,
                 .vocab = o->vocab,
                 .seq = o->seq,
                 .embedding_dropout = o->dropout,
                 .positions = f->positions,
                 .pre_norm = true,
                 .reversible = o->residual == SN_RESIDUAL_REVERSIBLE,
                 .share_projections = o->share_projections},
        .attention = {.heads = o->heads,
                      .rotary = f->positions ? 0 : o->width / o->heads / 2 * 2,
                      .seq = o->seq,
                      .window = o->window,
                      .rank = o->rank,
                      .dropout = o->dropout,
                      .out_dropout = o->dropout,
                      .deviation = deviation,
                      .out_deviation = out_deviation,
                      .kind = o->attention,
                      .causal = true},
        .mlp = {.hidden = o->hidden,
                .out_dropout = o->dropout,
                .deviation = deviation,
                .out_deviation = out_deviation,
                .activation = SN_ACTIVATION_GELU_TANH},
    };
    return true;
}
