/* The architectures of language models, as options for one set of blocks. */
#include "models/lm.h"

#include <math.h>

typedef struct family {
    int rotary_share; /* 1 / this of each head turns; 0 means learned positions */
    sn_attention_kind attention;
    sn_residual residual;
    sn_activation activation;
    sn_head head;
    double eps;
    bool halves, rms, gated, parallel, no_attention_bias, no_mlp_bias, head_bias;

    /* Matrices that read the stream start at N(0, 1 / width) and those that write to it at zero,
     * which learns faster in short runs than GPT-2's N(0, 0.02^2). */
    bool zero_outputs;
} family;

const char *const sn_family_names[] = {[SN_ARCH_LINFORMER] = "linformer",
                                       [SN_ARCH_GPT2] = "gpt2",
                                       [SN_ARCH_GPTJ] = "gptj",
                                       [SN_ARCH_LLAMA] = "llama",
                                       NULL};

/* What is left out is GPT-2's. */
static const family families[] = {
    [SN_ARCH_LINFORMER] = {.rotary_share = 1,
                           .attention = SN_ATTENTION_LINFORMER,
                           .residual = SN_RESIDUAL_REVERSIBLE,
                           .zero_outputs = true},
    [SN_ARCH_GPT2] = {0},
    [SN_ARCH_GPTJ] = {.rotary_share = 4,
                      .head = SN_HEAD_UNTIED,
                      .parallel = true,
                      .no_attention_bias = true,
                      .head_bias = true},
    [SN_ARCH_LLAMA] = {.rotary_share = 1,
                       .activation = SN_ACTIVATION_SILU,
                       .eps = 1e-6,
                       .halves = true,
                       .rms = true,
                       .gated = true,
                       .no_attention_bias = true,
                       .no_mlp_bias = true,
                       .zero_outputs = true},
};

static bool check_options(sn_ctx *cx, const sn_lm_opts *o)
{
    const char *what = "model";
    return sn_check_range(cx, what, "arch", o->arch, 0, SN_LENGTH(families) - 1) &&
           sn_check_range(cx, what, "attention", o->attention, 0, SN_ATTENTION_CHUNKED) &&
           sn_check_range(cx, what, "residual", o->residual, 0, SN_RESIDUAL_REVERSIBLE) &&
           sn_check_range(cx, what, "activation", o->activation, 0, SN_ACTIVATION_SILU) &&
           sn_check_range(cx, what, "head", o->head, 0, SN_HEAD_UNTIED) &&
           sn_check_range(cx, what, "layers", o->layers, 1, SN_MAX_LAYERS) &&
           sn_check_range(cx, what, "width", o->width, 1, SN_MAX_WIDTH) &&
           sn_check_range(cx, what, "heads", o->heads, 1, SN_MAX_WIDTH) &&
           sn_check_range(cx, what, "seq", o->seq, 1, SN_MAX_WIDTH) &&
           sn_check_fraction(cx, what, "dropout", o->dropout) &&
           SN_CHECK(cx, families[o->arch].rotary_share || (!o->rotary && o->rotary_base == 0),
                    SN_ERR_ARGUMENT, "%s: this architecture has learned positions, not rotary ones",
                    what);
}

#define FIRST_SET(option, familys, usual) ((option) ? (option) : (familys) ? (familys) : (usual))

static void fill_defaults(sn_lm_opts *o, const family *f)
{
    o->attention = FIRST_SET(o->attention, f->attention, SN_ATTENTION_SOFTMAX);
    o->residual = FIRST_SET(o->residual, f->residual, SN_RESIDUAL_PLAIN);
    o->activation = FIRST_SET(o->activation, f->activation, SN_ACTIVATION_GELU_TANH);
    o->head = FIRST_SET(o->head, f->head, SN_HEAD_TIED);
    o->eps = sn_real_or(o->eps, sn_real_or(f->eps, 1e-5));
    o->vocab = sn_int_or(o->vocab, 256);
    o->key_heads = sn_int_or(o->key_heads, o->heads);
    o->hidden = sn_int_or(o->hidden, f->gated ? sn_round_up(8 * o->width / 3, 16) : 4 * o->width);
    if (f->rotary_share) {
        o->rotary = sn_int_or(o->rotary, sn_imax(o->width / o->heads / f->rotary_share / 2 * 2, 2));
        o->rotary_base = sn_real_or(o->rotary_base, 10000);
    }
    if (o->attention != SN_ATTENTION_SOFTMAX)
        o->window = sn_int_or(o->window, sn_default_window(o->seq));
    if (o->attention == SN_ATTENTION_LINFORMER)
        o->rank = sn_int_or(o->rank, sn_default_window(o->seq));
}

double sn_dropout_or(double own, double general)
{
    return own == SN_ZERO ? 0 : sn_real_or(own, general);
}

bool sn_plan_family(sn_ctx *cx, sn_lm_opts *o, sn_plan *stack, sn_head_plan *head)
{
    if (!check_options(cx, o))
        return false;
    const family *f = &families[o->arch];
    fill_defaults(o, f);
    double deviation = f->zero_outputs ? 1 / sqrt((double)o->width) : 0.02;
    double out_deviation = f->zero_outputs ? SN_ZERO : 0.02 / sqrt(2 * (double)o->layers);
    *stack = (sn_plan){
        .opts = {.layers = o->layers,
                 .width = o->width,
                 .vocab = o->vocab,
                 .seq = o->seq,
                 .embedding_dropout = sn_dropout_or(o->embedding_dropout, o->dropout),
                 .positions = f->rotary_share ? SN_POSITIONS_NONE : SN_POSITIONS_LEARNED,
                 .pre_norm = true,
                 .parallel = f->parallel,
                 .reversible = o->residual == SN_RESIDUAL_REVERSIBLE,
                 .share_projections = o->share_projections},
        .attention = {.heads = o->heads,
                      .key_heads = o->key_heads,
                      .rotary = o->rotary,
                      .rotary_base = o->rotary_base,
                      .rotary_halves = f->halves,
                      .seq = o->seq,
                      .window = o->window,
                      .rank = o->rank,
                      .dropout = sn_dropout_or(o->attention_dropout, o->dropout),
                      .out_dropout = o->dropout,
                      .deviation = deviation,
                      .out_deviation = out_deviation,
                      .eps = o->eps,
                      .kind = o->attention,
                      .rms = f->rms,
                      .no_bias = f->no_attention_bias,
                      .causal = true},
        .mlp = {.hidden = o->hidden,
                .out_dropout = o->dropout,
                .deviation = deviation,
                .out_deviation = out_deviation,
                .eps = o->eps,
                .activation = o->activation,
                .rms = f->rms,
                .no_bias = f->no_mlp_bias,
                .gated = f->gated},
    };
    *head = (sn_head_plan){
        {.width = o->width, .eps = o->eps, .rms = f->rms}, o->head == SN_HEAD_UNTIED, f->head_bias};
    return true;
}
