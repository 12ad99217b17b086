#include "nn/layers.h"

typedef struct mlp {
    sn_branch branch;
    sn_module *gate, *up;
    double dropout;
} mlp;

static sn_tensor *mlp_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                              const sn_forward_opts *opts)
{
    (void)self, (void)opts;
    const mlp *m = state;
    sn_tensor *h = sn_branch_enter(cx, &m->branch, x), *hidden = sn_forward(cx, m->up, h, NULL);
    if (m->gate)
        hidden = sn_mul(cx, sn_forward(cx, m->gate, h, NULL), hidden);
    cx->mode.shard_offset = sn_first_output(m->up);
    hidden = sn_dropout(cx, hidden, m->dropout);
    cx->mode.shard_offset = 0;
    return sn_branch_leave(cx, &m->branch, x, hidden);
}

sn_module *sn_mlp_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                  const sn_mlp_layer_opts *opts, size_t size)
{
    static const sn_module_class type = {.forward = mlp_forward};
    const char *what = "MLP";
    sn_mlp_layer_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) ||
        !sn_check_range(cx, what, "width", o.width, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "hidden", o.hidden, 0, SN_MAX_WIDTH) ||
        !sn_check_fraction(cx, what, "dropout", o.dropout) ||
        !SN_CHECK(cx, o.activation, SN_ERR_ARGUMENT, "%s: it needs an activation", what))
        return NULL;
    mlp draft = {.branch = {.place = o.norm, .residual = o.residual, .dropout = o.out_dropout},
                 .dropout = o.dropout};
    sn_module *layer = sn_layer_new(cx, parent, name, &type, &draft, sizeof draft);
    if (!layer)
        return NULL;

    mlp *m = layer->state;
    int64_t hidden = sn_int_or(o.hidden, 4 * o.width);
    sn_branch_build(cx, what, &m->branch, layer, (sn_norm_layer_opts){o.width, o.eps, o.rms});
    sn_linear_layer_opts widening = {.in = o.width,
                                     .out = hidden,
                                     .deviation = o.deviation,
                                     .activation = o.activation,
                                     .no_bias = o.no_bias};
    if (o.gated) {
        m->gate = sn_cut_linear_new(cx, layer, "gate", widening, SN_BY_ROWS);
        widening.activation = SN_ACTIVATION_NONE;
    }
    m->up = sn_cut_linear_new(cx, layer, "up", widening, SN_BY_ROWS);
    m->branch.last = sn_cut_linear_new(
        cx, layer, "down",
        (sn_linear_layer_opts){
            .in = hidden, .out = o.width, .deviation = o.out_deviation, .no_bias = o.no_bias},
        SN_BY_COLUMNS);
    return sn_ok(cx) ? layer : NULL;
}
