/* The MLP: down(activation(up(x))), or if gated down(activation(gate(x)) * up(x)). */
#include "nn/layers.h"
#include "nn/packing.h"

#define WHAT "MLP"

typedef struct mlp_layer {
    sn_branch branch; /* its last layer is "down" */
    sn_module *gate;  /* or NULL */
    sn_module *up;
    double dropout;
} mlp_layer;

static sn_tensor *mlp_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                              const sn_forward_opts *opts)
{
    (void)self;
    const mlp_layer *mlp = state;
    sn_tensor *input = sn_branch_enter(cx, &mlp->branch, x);  /* [B, T, width] */
    sn_tensor *hidden = sn_forward(cx, mlp->up, input, NULL); /* [B, T, hidden] */
    if (mlp->gate)
        hidden = sn_linear_layer_gate(cx, mlp->gate, input, hidden);

    cx->mode.shard_offset = sn_first_output(mlp->up); /* so that ranks drop what one would */
    hidden = sn_drop_tokens(cx, hidden, mlp->dropout, opts);
    cx->mode.shard_offset = 0;
    return sn_branch_leave(cx, &mlp->branch, x, hidden, opts);
}

sn_mlp_spec sn_mlp_spec_of(const sn_mlp_layer_opts *opts)
{
    int64_t usual_hidden = 4 * sn_imax(0, sn_imin(opts->width, SN_MAX_WIDTH));
    return (sn_mlp_spec){
        .branch = {.norm_place = opts->norm,
                   .norm = {.eps = opts->eps, .rms = opts->rms},
                   .dropout = opts->out_dropout,
                   .residual = opts->residual},
        .width = opts->width,
        .hidden = sn_int_or(opts->hidden, usual_hidden),
        .activation = opts->activation,
        .dropout = opts->dropout,
        .deviation = opts->deviation,
        .out_deviation = opts->out_deviation,
        .bias = !opts->no_bias,
        .gated = opts->gated,
    };
}

static bool check_spec(sn_ctx *cx, const sn_mlp_spec *spec)
{
    sn_check_range(cx, WHAT, "width", spec->width, 1, SN_MAX_WIDTH);
    sn_check_range(cx, WHAT, "hidden", spec->hidden, 0, SN_MAX_WIDTH);
    sn_check_fraction(cx, WHAT, "dropout", spec->dropout);
    if (spec->activation == SN_ACTIVATION_NONE)
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": it needs an activation");
    return sn_ok(cx);
}

sn_module *sn_mlp_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                        const sn_mlp_spec *spec)
{
    static const sn_module_class type = {.forward = mlp_forward};
    if (!check_spec(cx, spec))
        return NULL;
    mlp_layer initial = {.dropout = spec->dropout};
    sn_module *layer = sn_layer_new(cx, parent, name, &type, &initial, sizeof initial);
    if (!layer)
        return NULL;

    sn_linear_layer_opts up = {.in = spec->width,
                               .out = spec->hidden,
                               .deviation = spec->deviation,
                               .activation = spec->activation,
                               .no_bias = !spec->bias};
    sn_linear_layer_opts down = {.in = spec->hidden,
                                 .out = spec->width,
                                 .deviation = spec->out_deviation,
                                 .no_bias = !spec->bias};
    mlp_layer *mlp = layer->state;
    mlp->branch = sn_branch_build(cx, source, WHAT, layer, spec->width, spec->branch);
    if (spec->gated) {
        mlp->gate = sn_linear_build(cx, source, layer, "gate", up, SN_BY_ROWS);
        up.activation = SN_ACTIVATION_NONE;
    }
    mlp->up = sn_linear_build(cx, source, layer, "up", up, SN_BY_ROWS);
    mlp->branch.last = sn_linear_build(cx, source, layer, "down", down, SN_BY_COLUMNS);
    return sn_ok(cx) ? layer : NULL;
}

sn_module *sn_mlp_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                  const sn_mlp_layer_opts *opts, size_t size)
{
    sn_mlp_layer_opts given;
    if (!SN_READ_OPTS(cx, WHAT, given, opts, size))
        return NULL;
    sn_mlp_spec spec = sn_mlp_spec_of(&given);
    return sn_mlp_build(cx, sn_fresh_source(), parent, name, &spec);
}
