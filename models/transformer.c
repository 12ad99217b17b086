/* Encoders, decoders and the two together. */
#include "base/mapping.h"
#include "models/body.h"

#include <string.h>

static bool same_embedding(const sn_blocks_opts *a, const sn_blocks_opts *b)
{
    return a->vocab == b->vocab && a->seq == b->seq && a->positions == b->positions &&
           a->embedding_dropout == b->embedding_dropout;
}

static bool is_left_to_stack(const sn_attention_layer_opts *a, int64_t width)
{
    return (!a->width || a->width == width) && !a->norm && !a->residual && !a->cross &&
           !a->projections;
}

/* `head` is the first stack of the same kind, and `first` the first of all. */
static void check_stack(sn_ctx *cx, const char *what, const sn_plan *s, const sn_blocks_opts *head,
                        const sn_blocks_opts *first)
{
    const sn_blocks_opts *o = &s->opts;
    const char *kind = o->decoder ? "decoder" : "encoder";
    bool follows_encoder = o->decoder && !first->decoder;
    sn_check_range(cx, what, "layers", o->layers, 1, SN_MAX_LAYERS);
    sn_check_range(cx, what, "vocab", o->vocab, 0, SN_MAX_WIDTH);
    sn_check_range(cx, what, "positions", o->positions, 0, SN_POSITIONS_SINE);
    sn_check_range(cx, what, "seq", o->seq, o->positions == SN_POSITIONS_LEARNED, SN_MAX_WIDTH);
    sn_check_fraction(cx, what, "embedding_dropout", o->embedding_dropout);

    const char *problem = NULL;
    if (o->reversible != head->reversible)
        problem = sn_format(cx, "reversible and plain %s stacks cannot be mixed", kind);
    else if (o->width != first->width)
        problem = sn_format(cx, "its width is %" PRId64 ", but that of the first stack is %" PRId64,
                            o->width, first->width);
    else if (!same_embedding(o, head) && !same_embedding(o, &(sn_blocks_opts){0}))
        problem = sn_format(
            cx, "its embedding differs from that of the first %s stack, which they share", kind);
    else if (s->has_cross != follows_encoder)
        problem = follows_encoder ? "a decoder that follows an encoder needs cross attention"
                                  : "only a decoder that follows an encoder has cross attention";
    else if (o->reversible && s->has_cross)
        problem = "a decoder with cross attention cannot be reversible";
    else if (o->parallel && (!o->pre_norm || o->reversible || s->has_cross))
        problem = "parallel blocks are pre-norm, not reversible, and have no cross attention";
    else if (o->share_projections && s->attention.kind != SN_ATTENTION_LINFORMER)
        problem = "only the Linformer has projections to share";
    else if (!is_left_to_stack(&s->attention, o->width) || !is_left_to_stack(&s->cross, o->width) ||
             (s->mlp.width && s->mlp.width != o->width) || s->mlp.norm || s->mlp.residual)
        problem = "the stack sets the width, norm, residual, cross and projections of its branches";
    if (problem)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: %s", what, problem);
}

bool sn_check_stacks(sn_ctx *cx, sn_plans stacks)
{
    int64_t layers = 0;
    for (int64_t i = 0, head = 0; i < stacks.count && sn_ok(cx); i++) {
        const sn_plan *s = &stacks.at[i];
        const char *what = stacks.count > 1 ? sn_format(cx, "[%" PRId64 "]", i) : "model";
        if (!s->opts.decoder && stacks.at[head].opts.decoder)
            sn_fail(cx, SN_ERR_ARGUMENT, "%s: encoder stacks must come before decoder stacks",
                    what);
        head = s->opts.decoder == stacks.at[head].opts.decoder ? head : i;
        check_stack(cx, what, s, &stacks.at[head].opts, &stacks.at[0].opts);
        layers += sn_ok(cx) ? s->opts.layers : 0;
    }
    return sn_check_range(cx, "model", "the number of layers", layers, 1, SN_MAX_LAYERS);
}

static sn_tensor *side_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                               const sn_forward_opts *opts)
{
    (void)self;
    return sn_body_forward(cx, state, x, opts);
}

static void add_side(sn_ctx *cx, sn_module *model, const char *name, const sn_plan *stacks,
                     int64_t count)
{
    static const sn_module_class type = {.forward = side_forward};
    sn_module *side =
        count ? sn_layer_new(cx, model, name, &type, &(sn_body){0}, sizeof(sn_body)) : NULL;
    if (side)
        sn_body_build(cx, side->state, side, stacks, count);
}

static sn_tensor *transformer_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                      const sn_forward_opts *opts)
{
    (void)state;
    if (opts->target_mask && !opts->target)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "a target mask needs a target");
    if (opts->cache && self->child_count > 1)
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED, "an encoder-decoder takes no cache");
    if (opts->target && self->child_count == 1)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "only an encoder-decoder takes a target");
    sn_tensor *y = sn_forward(
        cx, self->children[0].module, x,
        &(sn_forward_opts){.mask = opts->mask, .cache = opts->cache, .extras = opts->extras});
    if (self->child_count == 1)
        return y;
    sn_forward_opts decoding = {.mask = opts->target ? opts->target_mask : opts->mask,
                                .memory = y,
                                .memory_mask = opts->mask,
                                .extras = opts->extras};
    return sn_forward(cx, self->children[1].module, opts->target ? opts->target : x, &decoding);
}

static sn_module *build(sn_ctx *cx, sn_module *parent, const char *name, sn_plans stacks)
{
    static const sn_module_class type = {.forward = transformer_forward};
    if (!sn_check_stacks(cx, stacks) || !sn_check_room(cx, stacks))
        return NULL;
    int64_t encoders = 0;
    while (encoders < stacks.count && !stacks.at[encoders].opts.decoder)
        encoders++;
    sn_module *model = sn_module_new(cx, parent, name, &type, NULL);
    add_side(cx, model, "encoder", stacks.at, encoders);
    add_side(cx, model, "decoder", stacks.at + encoders, stacks.count - encoders);
    sn_describe_stacks(cx, sn_module_config(cx, model), stacks);
    return model;
}

sn_module *sn_transformer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                    const sn_blocks_opts *stacks, int64_t count, size_t size,
                                    size_t attention_size, size_t mlp_size)
{
    const char *what = "transformer";
    if (!SN_GIVEN(cx, what, stacks) ||
        !sn_check_range(cx, what, "the number of stacks", count, 1, SN_MAX_LAYERS))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_plans all = {.at = sn_array(cx, count, sizeof(sn_plan)), .count = count};
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        sn_plan *s = &all.at[i];
        SN_READ_OPTS(cx, what, s->opts, (const char *)stacks + (size_t)i * size, size);
        SN_READ_OPTS(cx, what, s->attention, s->opts.attention, attention_size);
        SN_READ_OPTS(cx, what, s->cross, s->opts.cross, attention_size);
        SN_READ_OPTS(cx, what, s->mlp, s->opts.mlp, mlp_size);
        s->has_cross = s->opts.cross != NULL;
        if (!s->opts.attention || !s->opts.mlp)
            sn_fail(cx, SN_ERR_ARGUMENT,
                    "[%" PRId64 "]: a stack needs options for its attention and its MLP", i);
    }
    return sn_scope_keep(cx, scope, build(cx, parent, name, all));
}

sn_module *sn_transformer_parse(sn_ctx *cx, sn_module *parent, const char *name, const char *json)
{
    if (!SN_GIVEN(cx, "transformer", json))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    return sn_scope_keep(cx, scope,
                         build(cx, parent, name, sn_parse_stacks(cx, json, (int64_t)strlen(json))));
}

sn_module *sn_transformer_open(sn_ctx *cx, sn_module *parent, const char *name, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *file = SN_GIVEN(cx, "transformer", path) ? sn_map_path(cx, path) : NULL;
    if (!file)
        return NULL;
    sn_module *model = build(cx, parent, name, sn_parse_stacks(cx, file->bytes, file->size));
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, model);
}
