/* The GRU and the LSTM: a stack of recurrences, with lengths and a carried state. */
#include "nn/sequence.h"

#include <math.h>

#define MAX_LAYERS 4096

typedef struct recurrent_stack {
    bool lstm;
    sn_recurrent_opts opts;
    sn_recurrent_weights weights[]; /* [opts.layers] */
} recurrent_stack;

static const char *name_of(bool lstm)
{
    return lstm ? "lstm" : "gru";
}

/* Running */

/* One layer's part of a state [layers, B, hidden], which may be NULL. */
static sn_tensor *layer_state(sn_ctx *cx, sn_tensor *state, int64_t layer)
{
    return state ? sn_select(cx, state, 0, layer) : NULL;
}

/* sn_scope_keep() for a result and a state. */
static sn_tensor *keep_with_state(sn_ctx *cx, sn_scope scope, sn_tensor *y,
                                  sn_recurrent_state *state)
{
    sn_retain(state->h);
    sn_retain(state->c);
    y = sn_scope_keep(cx, scope, y);
    state->h = sn_scope_adopt(cx, state->h);
    state->c = sn_scope_adopt(cx, state->c);
    return sn_ok(cx) ? y : NULL;
}

/* Runs one layer in a scope of its own, so that its tape is freed unless the graph needs it. */
static sn_tensor *run_layer(sn_ctx *cx, const recurrent_stack *stack, int64_t layer, sn_tensor *x,
                            sn_tensor *lengths, sn_recurrent_state *state)
{
    sn_scope scope = sn_scope_open(cx);
    if (layer > 0)
        x = sn_dropout(cx, x, stack->opts.dropout);
    sn_tensor *y = sn_recurrence(cx, stack->lstm, &stack->weights[layer], x, lengths, state);
    return keep_with_state(cx, scope, y, state);
}

/* `lengths` is contiguous or NULL. `state`, if it is not NULL, is replaced. */
static sn_tensor *run_stack(sn_ctx *cx, const recurrent_stack *stack, sn_tensor *x,
                            sn_tensor *lengths, sn_recurrent_state *state)
{
    int64_t layers = stack->opts.layers;
    sn_recurrent_state initial = state ? *state : (sn_recurrent_state){0};
    sn_tensor **final_h = sn_array(cx, layers, sizeof(sn_tensor *));
    sn_tensor **final_c = sn_array(cx, layers, sizeof(sn_tensor *));
    for (int64_t layer = 0; layer < layers && sn_ok(cx); layer++) {
        sn_recurrent_state own = {.h = layer_state(cx, initial.h, layer),
                                  .c = layer_state(cx, initial.c, layer)};
        x = run_layer(cx, stack, layer, x, lengths, &own);
        final_h[layer] = own.h;
        final_c[layer] = own.c;
    }
    if (!sn_ok(cx))
        return NULL;
    if (state)
        state->h = sn_stack(cx, (sn_tensors){layers, final_h}, 0);
    if (state && stack->lstm)
        state->c = sn_stack(cx, (sn_tensors){layers, final_c}, 0);
    return x;
}

/* How many positions of each row are real. mask: [B, T] or NULL.  result: [B] or NULL */
static sn_tensor *lengths_of(sn_ctx *cx, const sn_tensor *mask)
{
    if (!mask)
        return NULL;
    sn_tensor *lengths = sn_tensor_new(cx, SN_I32, SN_DIMS(mask->shape.at[0]), NULL);
    if (!lengths)
        return NULL;
    int32_t *counts = lengths->data;
    for (int64_t b = 0; b < mask->shape.at[0]; b++) {
        const int32_t *row = (const int32_t *)mask->data + b * mask->stride[0];
        for (int64_t t = 0; t < mask->shape.at[1]; t++)
            if (row[t * mask->stride[1]] != 0)
                counts[b]++;
    }
    return lengths;
}

static sn_tensor *recurrent_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                    const sn_forward_opts *opts)
{
    (void)self;
    const recurrent_stack *stack = state;
    const char *what = name_of(stack->lstm);
    if (!sn_check_whole_sequence(cx, what, x, stack->opts.in, opts) ||
        !sn_check_right_padded(cx, what, opts->mask))
        return NULL;
    return run_stack(cx, stack, x, lengths_of(cx, opts->mask), NULL);
}

static const recurrent_stack *as_recurrent(const sn_module *module)
{
    return module->type.forward == recurrent_forward ? module->state : NULL;
}

static bool check_lengths(sn_ctx *cx, const char *what, const sn_tensor *lengths, sn_dims x)
{
    if (!lengths)
        return sn_ok(cx);
    if (!SN_SHAPED(cx, what, lengths, SN_I32, SN_DIMS(x.at[0])))
        return false;
    for (int64_t b = 0; b < x.at[0]; b++) {
        int32_t length = ((const int32_t *)lengths->data)[b * lengths->stride[0]];
        if (!SN_CHECK(cx, length >= 0 && length <= x.at[1], SN_ERR_RANGE,
                      "%s: row %" PRId64 " has length %" PRId32 ", but x has %" PRId64 " steps",
                      what, b, length, x.at[1]))
            return false;
    }
    return true;
}

static bool check_state(sn_ctx *cx, const recurrent_stack *stack, const sn_recurrent_state *state,
                        int64_t batch)
{
    const char *what = name_of(stack->lstm);
    sn_dims shape = SN_DIMS(stack->opts.layers, batch, stack->opts.hidden);
    if (state->h && !SN_SHAPED(cx, what, state->h, SN_F32, shape))
        return false;
    if (!state->c)
        return true;
    return SN_CHECK(cx, stack->lstm, SN_ERR_ARGUMENT, "gru: it has no cell state; leave c NULL") &&
           SN_SHAPED(cx, what, state->c, SN_F32, shape);
}

sn_tensor *sn_recurrent_forward(sn_ctx *cx, sn_module *layer, sn_tensor *x, sn_tensor *lengths,
                                sn_recurrent_state *state)
{
    if (!SN_GIVEN(cx, "recurrent_forward", layer))
        return NULL;
    const recurrent_stack *stack = as_recurrent(layer);
    if (!stack)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "recurrent_forward: the module is no GRU or LSTM");

    const char *what = name_of(stack->lstm);
    sn_recurrent_state carried = state ? *state : (sn_recurrent_state){0};
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = NULL;
    if (sn_check_whole_sequence(cx, what, x, stack->opts.in, &(sn_forward_opts){0}) &&
        check_lengths(cx, what, lengths, x->shape) &&
        check_state(cx, stack, &carried, x->shape.at[0]))
        y = run_stack(cx, stack, x, sn_packed(cx, lengths), state ? &carried : NULL);
    sn_locate_error(cx, layer);
    y = keep_with_state(cx, scope, y, &carried);
    if (y && state)
        *state = carried;
    return y;
}

/* Making */

static sn_tensor *add_param(sn_ctx *cx, sn_module *module, const char *stem, int64_t layer,
                            sn_dims shape)
{
    const recurrent_stack *stack = module->state;
    sn_param_opts init = {.uniform = 1 / sqrt((double)stack->opts.hidden)};
    return sn_param_new(cx, module, sn_format(cx, "%s_l%" PRId64, stem, layer), shape, &init);
}

static sn_recurrent_weights make_weights(sn_ctx *cx, sn_module *module, int64_t layer)
{
    const recurrent_stack *stack = module->state;
    int64_t hidden = stack->opts.hidden;
    int64_t in = layer == 0 ? stack->opts.in : hidden;
    int64_t gates = (stack->lstm ? 4 : 3) * hidden;
    sn_recurrent_weights weights = {
        .weight_ih = add_param(cx, module, "weight_ih", layer, SN_DIMS(gates, in))};
    weights.weight_hh = add_param(cx, module, "weight_hh", layer, SN_DIMS(gates, hidden));
    if (!stack->opts.no_bias) {
        weights.bias_ih = add_param(cx, module, "bias_ih", layer, SN_DIMS(gates));
        weights.bias_hh = add_param(cx, module, "bias_hh", layer, SN_DIMS(gates));
    }
    return weights;
}

static bool check_opts(sn_ctx *cx, const char *what, const sn_recurrent_opts *opts)
{
    return sn_check_range(cx, what, "in", opts->in, 1, SN_MAX_WIDTH) &&
           sn_check_range(cx, what, "hidden", opts->hidden, 1, SN_MAX_WIDTH) &&
           sn_check_range(cx, what, "layers", opts->layers, 1, MAX_LAYERS) &&
           sn_check_fraction(cx, what, "dropout", opts->dropout) &&
           SN_CHECK(cx, opts->dropout == 0 || opts->layers > 1, SN_ERR_ARGUMENT,
                    "%s: dropout comes between layers, so it needs two or more", what);
}

static sn_module *recurrent_new(sn_ctx *cx, sn_module *parent, const char *name, bool lstm,
                                const sn_recurrent_opts *opts, size_t size)
{
    static const sn_module_class type = {.forward = recurrent_forward, .destroy = sn_release};
    sn_recurrent_opts o;
    if (!SN_READ_OPTS(cx, name_of(lstm), o, opts, size))
        return NULL;
    o.layers = sn_int_or(o.layers, 1);
    if (!check_opts(cx, name_of(lstm), &o))
        return NULL;
    size_t bytes = sizeof(recurrent_stack) + (size_t)o.layers * sizeof(sn_recurrent_weights);
    recurrent_stack *stack = sn_object_new(cx, bytes, NULL);
    sn_module *module = sn_module_new(cx, parent, name, &type, stack);
    if (!module)
        return NULL;

    stack->lstm = lstm;
    stack->opts = o;
    for (int64_t layer = 0; layer < o.layers; layer++)
        stack->weights[layer] = make_weights(cx, module, layer);
    return sn_ok(cx) ? module : NULL;
}

sn_module *sn_gru_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                            const sn_recurrent_opts *opts, size_t size)
{
    return recurrent_new(cx, parent, name, false, opts, size);
}

sn_module *sn_lstm_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                             const sn_recurrent_opts *opts, size_t size)
{
    return recurrent_new(cx, parent, name, true, opts, size);
}

/* Finding */

static void find_matrices(sn_ctx *cx, const sn_module *module, const char *prefix, sn_dict *found)
{
    for (int64_t i = 0; as_recurrent(module) && i < sn_dict_count(module->params); i++) {
        sn_tensor *param = sn_dict_tensor_at(module->params, i);
        const char *path = sn_format(cx, "%s%s", prefix, sn_dict_name(module->params, i));
        if (param->shape.rank == 2)
            sn_dict_set_tensor(cx, found, path, param);
    }
    for (int64_t i = 0; i < module->child_count; i++) {
        const sn_child *child = &module->children[i];
        find_matrices(cx, child->module, sn_format(cx, "%s%s.", prefix, child->name), found);
    }
}

sn_dict *sn_recurrent_matrices(sn_ctx *cx, sn_module *module)
{
    sn_dict *found = sn_dict_new(cx);
    find_matrices(cx, module, "", found);
    return found;
}
