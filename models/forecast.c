/* What a forward and backward pass of a language model would cost. It reads the spec, and the
 * shapes of the parameters and whether they train, so an outline will do for the model. */
#include "models/lm.h"
#include "models/sizes.h"

#include <math.h>

/* Floats for each token. */
typedef struct activations {
    double kept;    /* that wait for the backward pass */
    double working; /* of the one layer that is at work */
} activations;

static double bytes_of_params(sn_ctx *cx, sn_module *module, bool trainable_only)
{
    if (!module)
        return 0;
    const sn_dict *params = sn_module_params(cx, module);
    double bytes = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        const sn_tensor *param = sn_dict_tensor_at(params, i);
        if (!trainable_only || sn_is_tracked(param))
            bytes += (double)sn_bytes_of(param);
    }
    return bytes;
}

static bool trains(sn_ctx *cx, sn_module *module)
{
    return bytes_of_params(cx, module, true) > 0;
}

/* The backward pass goes down to the first layer that trains, or that has such a thing below it. */
static int64_t lowest_reached_layer(sn_ctx *cx, const sn_body *body)
{
    if (trains(cx, body->tokens) || trains(cx, body->positions) || trains(cx, body->segments) ||
        trains(cx, body->norm))
        return 0;
    int64_t layer = 0;
    for (int64_t i = 0; i < body->blocks->child_count; i++) {
        const sn_child *child = &body->blocks->children[i];
        if (trains(cx, child->module))
            break;
        if (!child->added) /* the spec knows only the others */
            layer++;
    }
    return layer;
}

static sn_memory_mode mode_of(const sn_lm *lm)
{
    sn_memory_mode mode = lm->body.blocks->activations;
    if (mode != SN_MEMORY_DEFAULT)
        return mode;
    return lm->spec->body.reversible ? SN_MEMORY_REBUILD : SN_MEMORY_STORE;
}

/* How many tensors of the hidden width an MLP saves. */
static double saved_hiddens(const sn_mlp_spec *mlp)
{
    double count = mlp->activation == SN_ACTIVATION_RELU ? 1 : 2; /* ReLU needs only its output */
    if (mlp->gated)
        count = 3;
    if (mlp->dropout > 0)
        count += 1;
    return count;
}

/* The two streams of a reversible stack, each in doubles and in floats. */
static double stream_floats(const sn_body_spec *body)
{
    return body->reversible ? 6 * (double)body->width : 0;
}

/* What the backward pass of gated slots holds beyond any other attention's: the gradients of the
 * gates and of the queries and keys before their rotation, and the slots after every chunk. */
static double gated_backward_floats(const sn_attention_spec *attention, sn_widths widths)
{
    if (attention->kind != SN_ATTENTION_GATED)
        return 0;
    double slots = 2 * (double)attention->slots * widths.keys / (double)attention->window;
    return widths.gates + widths.queries + widths.keys + slots;
}

static activations layer_activations(const sn_body_spec *body, const sn_layer_spec *layer,
                                     sn_widths widths, sn_memory_mode mode)
{
    double attention = 2 * (widths.stream + widths.queries + widths.keys);
    if (widths.gates > 0) /* with the queries and keys before their rotation */
        attention += widths.gates + widths.queries + widths.keys;
    double mlp = saved_hiddens(&layer->mlp) * widths.hidden;
    if (!layer->shares_norm)
        mlp += 2 * widths.stream;
    if (layer->parallel && !layer->shares_norm) /* both norms have the same input */
        mlp -= widths.stream;
    if (layer->attention.norms_heads)
        attention += widths.queries + widths.keys;
    if (layer->attention.branch.norms_output)
        attention += widths.stream;
    if (layer->mlp.branch.norms_output)
        mlp += widths.stream;
    double hidden_grads = (layer->mlp.gated ? 2 : 1) * widths.hidden;
    double grads = 2 * widths.stream + hidden_grads;
    double one_branch = fmax(attention + gated_backward_floats(&layer->attention, widths), mlp);

    if (mode == SN_MEMORY_REBUILD)
        return (activations){.working = grads + one_branch + widths.stream};
    if (mode == SN_MEMORY_RECOMPUTE && body->reversible) /* it recomputes a branch at a time */
        return (activations){.kept = 2 * widths.stream, .working = grads + one_branch};
    if (mode == SN_MEMORY_RECOMPUTE)
        return (activations){.kept = widths.stream, .working = grads + attention + mlp};
    return (activations){.kept = attention + mlp,
                         .working = fmax(hidden_grads, stream_floats(body))};
}

static activations body_activations(const sn_ctx *cx, const sn_body_spec *body, int64_t lowest,
                                    sn_memory_mode mode)
{
    activations total = {.kept = mode == SN_MEMORY_REBUILD ? stream_floats(body) : 0};
    for (int64_t i = 0; i < body->layer_count; i++) {
        const sn_layer_spec *layer = &body->layers[i];
        activations own = layer_activations(body, layer, sn_widths_of(cx, layer), mode);
        if (i >= lowest)
            total.kept += own.kept;
        total.working = fmax(total.working, own.working);
    }
    return total;
}

/* Multiply-adds for each token, in the forward pass of the layers from `first` on. */
static double forward_work(const sn_ctx *cx, const sn_body_spec *body, int64_t first, int64_t seq)
{
    double work = 0;
    for (int64_t i = first; i < body->layer_count; i++) {
        const sn_layer_spec *layer = &body->layers[i];
        const sn_attention_spec *attention = &layer->attention;
        sn_widths widths = sn_widths_of(cx, layer);
        double keys_seen = (double)seq / (attention->causal ? 2 : 1); /* by the average query */
        if (attention->window > 0)
            keys_seen =
                fmin(keys_seen, 1.5 * (double)attention->window + 2 * (double)attention->slots);
        if (attention->sliding_window > 0)
            keys_seen = fmin(keys_seen, (double)attention->sliding_window);
        work += sn_matrix_weights(layer, widths) + 2 * keys_seen * widths.queries;
    }
    return work;
}

/* The head holds its input, that input's norm and gradient, and the logits of a block of rows. */
static double head_floats(const sn_lm *lm, double tokens)
{
    if (!lm->head)
        return 0;
    double block_rows = (double)sn_head_rows(sn_tensor_whole_shape(lm->head).at[0]);
    double vocab = (double)sn_tensor_dim(lm->head, 0);
    return 3 * (double)lm->body.width * tokens + vocab * fmin(tokens, block_rows);
}

typedef struct pass {
    const sn_lm *lm;
    sn_forecast_opts opts;
    sn_memory_mode mode;
    int64_t segments;   /* 1, unless it streams */
    double float_bytes; /* that its weights would take in float32 */
    double tokens;      /* that are held at a time */
    int64_t lowest;     /* of the layers that the backward pass reaches */
    double weight_bytes, gradient_bytes;
} pass;

/* What a layer hands over a border, for one row: its slots, and the positions that are not in them.
 */
static double border_floats(const sn_ctx *cx, const sn_layer_spec *layer, int64_t segment)
{
    const sn_attention_spec *attention = &layer->attention;
    sn_widths widths = sn_widths_of(cx, layer);

    /* The last whole chunk, and on average half of another if borders fall inside chunks. */
    double chunks_held = segment % attention->window == 0 ? 1 : 1.5;
    double held = chunks_held * (double)attention->window;
    return 2 * (double)attention->slots * widths.keys + held * (2 * widths.keys + widths.gates);
}

/* A streamed pass keeps every border, beside the batch's inputs and targets. */
static double streamed_bytes(const sn_ctx *cx, const pass *p)
{
    if (p->segments == 1)
        return 0;
    const sn_body_spec *body = &p->lm->spec->body;
    double floats = 0;
    for (int64_t i = 0; i < body->layer_count; i++)
        floats += (double)(p->segments - 1) * border_floats(cx, &body->layers[i], p->lm->segment);
    return (double)p->opts.batch *
           (floats * sizeof(float) + 2 * (double)p->opts.seq * sizeof(int32_t));
}

/* The layer that is at work joins the positions that it held to those of the segment. */
static double joined_bytes(const sn_ctx *cx, const pass *p)
{
    if (p->segments == 1)
        return 0;
    const sn_layer_spec *layer = &p->lm->spec->body.layers[0];
    sn_widths widths = sn_widths_of(cx, layer);
    double positions = p->tokens + (double)(p->opts.batch * layer->attention.window);
    return positions * (2 * widths.keys + widths.gates) * sizeof(float);
}

/* An inserted layer cuts a stack that rebuilds, and the run of blocks before it keeps its two
 * streams in doubles. */
static double cut_floats(const pass *p)
{
    const sn_module *blocks = p->lm->body.blocks;
    double cuts = 0;
    for (int64_t i = 1; i < blocks->child_count; i++)
        if (blocks->children[i].inserted && !blocks->children[i - 1].inserted)
            cuts++;
    return p->mode == SN_MEMORY_REBUILD ? cuts * 4 * (double)p->lm->body.width : 0;
}

static void forecast_memory(sn_ctx *cx, const pass *p, sn_dict *costs)
{
    const sn_body_spec *body = &p->lm->spec->body;
    activations floats = body_activations(cx, body, p->lowest, p->mode);
    floats.kept += cut_floats(p);
    double kept = floats.kept * p->tokens * sizeof(float) + streamed_bytes(cx, p);
    double working = floats.working * p->tokens * sizeof(float) + joined_bytes(cx, p);
    double head = head_floats(p->lm, p->tokens) * sizeof(float);

    /* The head finds its gradient in the forward pass. The others appear as what was kept goes. */
    double head_gradient = sn_is_tracked(p->lm->head) ? (double)sn_bytes_of(p->lm->head) : 0;
    double reached = (double)sn_imax(body->layer_count - p->lowest, 1);
    double kept_at_end = p->mode == SN_MEMORY_REBUILD ? kept : kept / reached;
    double at_turn = head_gradient + kept + fmax(head, working);
    double at_end = p->gradient_bytes + kept_at_end + working;
    double peak = fmax(at_turn, at_end);
    if (p->opts.accumulates || p->segments > 1)
        peak = p->gradient_bytes + kept + fmax(head + head_gradient, working);
    if (p->segments > 1) /* a segment's gradients, before they are added to the others' */
        peak += p->gradient_bytes;

    sn_dict_set_real(cx, costs, "activation_bytes", kept + fmax(head, working));
    sn_dict_set_real(cx, costs, "peak_bytes", p->weight_bytes + peak);
}

/* Backwards, a product is done once for its input, again for its weight if that trains, and again
 * if its activations were not stored. Streaming adds a forward pass. */
static double forecast_flops(const sn_ctx *cx, const pass *p)
{
    const sn_body_spec *body = &p->lm->spec->body;
    double backward_passes = 1 + p->gradient_bytes / p->float_bytes;
    if (p->mode != SN_MEMORY_STORE)
        backward_passes += 1;
    double forward_passes = p->segments > 1 ? 2 : 1;
    double layers = forward_passes * forward_work(cx, body, 0, p->opts.seq) +
                    backward_passes * forward_work(cx, body, p->lowest, p->opts.seq);
    double head_passes = forward_passes + (sn_is_tracked(p->lm->head) ? 2 : 1);
    double head = head_passes * (double)sn_tensor_count(p->lm->head);
    return 2 * (double)p->opts.batch * (double)p->opts.seq * (layers + head);
}

sn_dict *sn_lm_forecast_sized(sn_ctx *cx, sn_module *model, const sn_forecast_opts *opts,
                              size_t size)
{
    const char *what = "forecast";
    pass p = {.lm = sn_as_lm(cx, model)};
    if (!SN_READ_OPTS(cx, what, p.opts, opts, size) || !p.lm ||
        !sn_check_range(cx, what, "batch", p.opts.batch, 1, INT64_MAX) ||
        !sn_check_range(cx, what, "seq", p.opts.seq, 1, sn_lm_max_length(cx, model)))
        return NULL;
    if (model->activations == SN_MEMORY_STREAM && !sn_check_layers_can_stream(cx, model))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    p.mode = mode_of(p.lm);
    int64_t held = p.opts.seq;
    if (model->activations == SN_MEMORY_STREAM)
        held = sn_imin(held, p.lm->segment);
    p.segments = sn_ceil_div(p.opts.seq, held);
    p.tokens = (double)p.opts.batch * (double)held;
    p.lowest = lowest_reached_layer(cx, &p.lm->body);
    p.weight_bytes = bytes_of_params(cx, model, false);
    p.float_bytes =
        (double)sn_module_size(cx, model) * sizeof(float) / (double)sn_ranks(cx, SN_GROUP_TENSOR);
    p.gradient_bytes = bytes_of_params(cx, model, true);

    sn_dict *costs = sn_dict_new(cx);
    sn_dict_set_real(cx, costs, "weight_bytes", p.weight_bytes);
    sn_dict_set_real(cx, costs, "gradient_bytes", p.gradient_bytes);
    forecast_memory(cx, &p, costs);
    sn_dict_set_real(cx, costs, "flops", forecast_flops(cx, &p));
    return sn_scope_keep(cx, scope, costs);
}
