/* What a model costs, from its plan. Counts are reals, since a plan may describe any size. */
#include "autograd/ops/ops.h"
#include "base/quota.h"
#include "models/lm.h"

#include <math.h>

/* The sizes of a layer, of which `inner`, `keys` and `hidden` are this rank's share. */
typedef struct layer {
    double width, inner, keys, hidden;
} layer;

static layer layer_of(const sn_ctx *cx, const sn_plan *p)
{
    double ranks = (double)sn_ranks(cx, SN_GROUP_TENSOR), width = (double)p->opts.width;
    double sharing = p->attention.key_heads > 0
                         ? fmax(1, (double)p->attention.heads / (double)p->attention.key_heads)
                         : 1;
    return (layer){width, width / ranks, width / sharing / ranks,
                   sn_real_or((double)p->mlp.hidden, 4 * width) / ranks};
}

static double matrix_weights(const sn_plan *p, layer l)
{
    return l.width *
           ((p->has_cross ? 2 : 1) * 2 * (l.inner + l.keys) + (p->mlp.gated ? 3 : 2) * l.hidden);
}

static double slots_of(const sn_attention_layer_opts *a)
{
    return a->kind == SN_ATTENTION_LINFORMER ? (double)sn_int_or(a->rank, a->seq / 4) : 0;
}

bool sn_check_room(sn_ctx *cx, sn_plans stacks)
{
    double weights = 0;
    for (const sn_plan *p = stacks.at; p < stacks.at + stacks.count; p++) {
        layer l = layer_of(cx, p);
        double layers = (double)p->opts.layers;
        weights += layers * matrix_weights(p, l);
        weights += 2 * slots_of(&p->attention) * (double)p->attention.seq *
                   (p->opts.share_projections ? 1 : layers);
        weights += 2 * slots_of(&p->cross) * (double)p->cross.seq * layers;
        if (p == stacks.at || p->opts.decoder != p[-1].opts.decoder)
            weights +=
                l.inner * (double)p->opts.vocab +
                (p->opts.positions == SN_POSITIONS_LEARNED ? l.width * (double)p->opts.seq : 0);
    }
    double room = (double)sn_imin(cx->pool.limit, sn_usable_memory(1));
    return SN_CHECK(cx, 4 * weights <= room, SN_ERR_MEMORY,
                    "the model's weights take %.0f MiB, but there is memory for %.0f MiB; make it "
                    "smaller, or split it over tensor ranks on several hosts",
                    4 * weights / 0x1p20, room / 0x1p20);
}

static double bytes_of(const sn_dict *params, bool tracked_only)
{
    double bytes = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (!tracked_only || sn_is_tracked(sn_dict_tensor_at(params, i)))
            bytes += (double)sn_bytes_of(sn_dict_tensor_at(params, i));
    return bytes;
}

static double gradient_bytes(sn_ctx *cx, sn_module *module)
{
    return module ? bytes_of(sn_module_params(cx, module), true) : 0;
}

/* The layers that the backward pass goes through: those from the first thing that trains. */
static double layers_reached(sn_ctx *cx, const sn_body *body)
{
    int64_t first = 0;
    if (gradient_bytes(cx, body->tokens) + gradient_bytes(cx, body->table) == 0)
        while (first < body->blocks->child_count &&
               gradient_bytes(cx, body->blocks->children[first].module) == 0)
            first++;
    return (double)(body->blocks->child_count - first);
}

static sn_memory_mode mode_of(const sn_lm *m)
{
    sn_memory_mode mode = m->body.blocks->activations;
    return mode ? mode : m->plan.opts.reversible ? SN_MEMORY_REBUILD : SN_MEMORY_STORE;
}

/* Floats for each token: those that wait for the backward pass, and those of the layer at work. */
static void count_floats(const sn_lm *m, layer l, double layers, double *kept, double *working)
{
    const sn_mlp_layer_opts *mlp = &m->plan.mlp;
    double attention = 2 * (l.width + l.inner + l.keys);
    double hiddens =
        (mlp->activation == SN_ACTIVATION_RELU ? 1 : 2) + 2 * mlp->gated + (mlp->dropout > 0);
    double feed = (m->plan.opts.parallel ? 0 : 2 * l.width) + hiddens * l.hidden;
    double streams = m->plan.opts.reversible ? 6 * l.width : 0; /* two doubles and two floats */

    *working = 2 * l.width + (1 + mlp->gated) * l.hidden;
    switch (mode_of(m)) {
    case SN_MEMORY_REBUILD:
        *kept = streams;
        *working += fmax(attention, feed) + l.width;
        break;
    case SN_MEMORY_RECOMPUTE:
        *kept = layers * l.width * (streams > 0 ? 2 : 1);
        *working += streams > 0 ? fmax(attention, feed) : attention + feed;
        break;
    default: *kept = layers * (attention + feed); *working = fmax(*working - 2 * l.width, streams);
    }
}

/* Multiply-adds for each token, in one layer's forward pass. */
static double layer_work(const sn_plan *p, layer l, int64_t seq)
{
    const sn_attention_layer_opts *a = &p->attention;
    double window = (double)sn_int_or(a->window, sn_default_window(a->seq)), seen = (double)seq / 2;
    if (a->kind >= SN_ATTENTION_LINFORMER)
        seen = fmin(seen, 1.5 * window + 2 * slots_of(a));
    return matrix_weights(p, l) + 2 * seen * l.inner;
}

sn_dict *sn_lm_forecast_sized(sn_ctx *cx, sn_module *model, const sn_forecast_opts *opts,
                              size_t size)
{
    const char *what = "forecast";
    sn_forecast_opts o;
    const sn_lm *m = sn_as_lm(cx, model);
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !m ||
        !sn_check_range(cx, what, "batch", o.batch, 1, INT64_MAX) ||
        !sn_check_range(cx, what, "seq", o.seq, 1, m->body.seq))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    layer l = layer_of(cx, &m->plan);
    double tokens = (double)o.batch * (double)o.seq, vocab = (double)sn_tensor_dim(m->head, 0);
    double layers = layers_reached(cx, &m->body), kept, working;
    double weights = bytes_of(sn_module_params(cx, model), false),
           gradients = gradient_bytes(cx, model);
    count_floats(m, l, layers, &kept, &working);
    kept *= 4 * tokens;
    working *= 4 * tokens;

    /* The head finds its gradient at once. The others appear as what was kept goes. */
    double head =
        4 * (3 * l.width * tokens +
             vocab * fmin(tokens, (double)sn_head_rows(sn_tensor_whole_shape(m->head).at[0])));
    double early = sn_is_tracked(m->head) ? (double)sn_bytes_of(m->head) : 0;
    double left = mode_of(m) == SN_MEMORY_REBUILD ? kept : kept / fmax(layers, 1);
    double peak = o.accumulates
                      ? gradients + kept + fmax(head + early, working)
                      : fmax(early + kept + fmax(head, working), gradients + left + working);

    double trained = gradients / weights, repeated = mode_of(m) != SN_MEMORY_STORE;
    double passes = (double)m->plan.opts.layers + layers * (1 + trained + repeated);
    sn_dict *costs = sn_dict_new(cx);
    sn_dict_set_real(cx, costs, "weight_bytes", weights);
    sn_dict_set_real(cx, costs, "gradient_bytes", gradients);
    sn_dict_set_real(cx, costs, "activation_bytes", kept + fmax(head, working));
    sn_dict_set_real(cx, costs, "peak_bytes", weights + peak);
    sn_dict_set_real(
        cx, costs, "flops",
        2 * tokens *
            (passes * layer_work(&m->plan, l, o.seq) + (2 + (early > 0)) * vocab * l.width));
    return sn_scope_keep(cx, scope, costs);
}
