/* Encoders, decoders and the two together, without a head. */
#include "base/mapping.h"
#include "models/body.h"
#include "models/formats/xformers.h"
#include "models/sizes.h"

#include <string.h>

#define WHAT "transformer"

static sn_tensor *body_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                               const sn_forward_opts *opts)
{
    (void)self;
    return sn_body_forward(cx, state, x, opts);
}

/* Adds the child "encoder" or "decoder". */
static void add_body(sn_ctx *cx, sn_module *model, const sn_body_spec *spec)
{
    static const sn_module_class type = {.forward = body_forward};
    const char *name = spec->is_decoder ? "decoder" : "encoder";
    sn_module *module = sn_layer_new(cx, model, name, &type, &(sn_body){0}, sizeof(sn_body));
    if (!module)
        return;
    sn_body *body = module->state;
    *body = sn_body_build(cx, sn_fresh_source(), module, spec);
}

static sn_tensor *transformer_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                      const sn_forward_opts *opts)
{
    (void)state;
    bool has_two_bodies = self->child_count > 1;
    if (opts->target_mask && !opts->target)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "a target mask needs a target");
    if (opts->cache && has_two_bodies)
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED, "an encoder-decoder takes no cache");
    if (opts->target && !has_two_bodies)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "only an encoder-decoder takes a target");

    sn_forward_opts encoding = {.mask = opts->mask, .cache = opts->cache, .extras = opts->extras};
    sn_tensor *encoded = sn_forward(cx, self->children[0].module, x, &encoding);
    if (!has_two_bodies)
        return encoded;

    sn_tensor *target = opts->target ? opts->target : x;
    sn_forward_opts decoding = {.mask = opts->target ? opts->target_mask : opts->mask,
                                .memory = encoded,
                                .memory_mask = opts->mask,
                                .extras = opts->extras};
    return sn_forward(cx, self->children[1].module, target, &decoding);
}

static sn_module *build(sn_ctx *cx, sn_module *parent, const char *name, sn_stacks stacks)
{
    static const sn_module_class type = {.forward = transformer_forward};
    const sn_spec *spec = sn_spec_of_stacks(cx, stacks);
    if (!spec || !sn_check_room(cx, spec, SN_F32))
        return NULL;
    sn_module *model = sn_module_new(cx, parent, name, &type, NULL);
    add_body(cx, model, &spec->body);
    if (spec->decoder.layer_count > 0)
        add_body(cx, model, &spec->decoder);
    sn_summarise_stacks(cx, sn_module_config(cx, model), spec, stacks.notice);
    if (stacks.notice)
        sn_notice(cx, "note: %s", stacks.notice);
    return model;
}

sn_module *sn_transformer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                    const sn_blocks_opts *stacks, int64_t count, size_t size,
                                    size_t attention_size, size_t mlp_size)
{
    if (!SN_GIVEN(cx, WHAT, stacks) ||
        !sn_check_range(cx, WHAT, "the number of stacks", count, 1, SN_MAX_LAYERS))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_stacks all = {.at = sn_array(cx, count, sizeof(sn_stack_plan)), .count = count};
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        sn_stack_plan *stack = &all.at[i];
        const void *given = (const char *)stacks + (size_t)i * size;
        SN_READ_OPTS(cx, WHAT, stack->opts, given, size);
        SN_READ_OPTS(cx, WHAT, stack->attention, stack->opts.attention, attention_size);
        SN_READ_OPTS(cx, WHAT, stack->cross, stack->opts.cross, attention_size);
        SN_READ_OPTS(cx, WHAT, stack->mlp, stack->opts.mlp, mlp_size);
        stack->has_cross = stack->opts.cross != NULL;
        if (!stack->opts.attention || !stack->opts.mlp)
            sn_fail(cx, SN_ERR_ARGUMENT,
                    "[%" PRId64 "]: a stack needs options for its attention and its MLP", i);
    }
    return sn_scope_keep(cx, scope, build(cx, parent, name, all));
}

static sn_module *build_from_json(sn_ctx *cx, sn_module *parent, const char *name, const char *text,
                                  int64_t length)
{
    sn_scope scope = sn_scope_open(cx);
    sn_stacks stacks = sn_read_xformers(cx, sn_json_parse(cx, text, length));
    return sn_scope_keep(cx, scope, build(cx, parent, name, stacks));
}

sn_module *sn_transformer_parse(sn_ctx *cx, sn_module *parent, const char *name, const char *json)
{
    if (!SN_GIVEN(cx, WHAT, json))
        return NULL;
    return build_from_json(cx, parent, name, json, (int64_t)strlen(json));
}

sn_module *sn_transformer_open(sn_ctx *cx, sn_module *parent, const char *name, const char *path)
{
    if (!SN_GIVEN(cx, WHAT, path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return NULL;
    sn_module *model = build_from_json(cx, parent, name, file->bytes, file->size);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, model);
}
