/* A language model's config holds either its options, by the table below, or under "stack" the
 * xFormers-style JSON that it was made from. */
#include <sennit/checkpoint.h>

#include "base/json.h"
#include "base/mapping.h"
#include "nn/models/lm.h"

#include <string.h>

typedef enum field_type {
    INTEGER,
    REAL,
    FLAG,
    CHOICE
} field_type;

typedef struct field {
    const char *name;
    size_t offset;
    field_type type;
    const char *const *choices; /* by the value of the enumerator */
} field;

#define FIELD(name, type, choices)                       \
    {                                                    \
#name, offsetof(sn_lm_opts, name), type, choices \
    }

static const field fields[] = {
    FIELD(arch, CHOICE, SN_NAMES("linformer", "gpt2")),
    FIELD(layers, INTEGER, NULL),
    FIELD(width, INTEGER, NULL),
    FIELD(heads, INTEGER, NULL),
    FIELD(seq, INTEGER, NULL),
    FIELD(vocab, INTEGER, NULL),
    FIELD(hidden, INTEGER, NULL),
    FIELD(attention, CHOICE, SN_NAMES("default", "softmax", "linformer", "window")),
    FIELD(window, INTEGER, NULL),
    FIELD(rank, INTEGER, NULL),
    FIELD(share_projections, FLAG, NULL),
    FIELD(residual, CHOICE, SN_NAMES("default", "plain", "reversible")),
    FIELD(dropout, REAL, NULL),
};

static void write_field(sn_ctx *cx, sn_dict *config, const field *f, const void *value)
{
    switch (f->type) {
    case INTEGER: sn_dict_set_int(cx, config, f->name, *(const int64_t *)value); break;
    case REAL: sn_dict_set_real(cx, config, f->name, *(const double *)value); break;
    case FLAG: sn_dict_set_int(cx, config, f->name, *(const bool *)value); break;
    case CHOICE: sn_dict_set_text(cx, config, f->name, f->choices[*(const int *)value]); break;
    }
}

static int read_choice(sn_ctx *cx, const sn_dict *config, const field *f)
{
    const char *name = sn_dict_text(cx, config, f->name);
    int index = name ? sn_name_index(f->choices, name) : 0;
    if (index < 0)
        sn_fail(cx, SN_ERR_UNSUPPORTED, "%s is \"%s\", but must be %s", f->name, name,
                sn_join_names(cx, f->choices));
    return index;
}

static void read_field(sn_ctx *cx, const sn_dict *config, const field *f, void *value)
{
    switch (f->type) {
    case INTEGER: *(int64_t *)value = sn_dict_int(cx, config, f->name); break;
    case REAL: *(double *)value = sn_dict_real(cx, config, f->name); break;
    case FLAG: *(bool *)value = sn_dict_int(cx, config, f->name) != 0; break;
    case CHOICE: *(int *)value = read_choice(cx, config, f); break;
    }
}

static sn_module *from_options(sn_ctx *cx, sn_lm_opts o, bool blank)
{
    sn_plan stack;
    sn_module *model = sn_family_stack(cx, &o, &stack)
                           ? sn_lm_build(cx, (sn_plans){.at = &stack, .count = 1}, blank)
                           : NULL;
    for (const field *f = fields; model && f < fields + SN_LENGTH(fields); f++)
        write_field(cx, sn_module_config(cx, model), f, (const char *)&o + f->offset);
    return model;
}

static sn_module *from_json(sn_ctx *cx, const char *json, int64_t length, bool blank)
{
    sn_plans stacks = sn_parse_stacks(cx, json, length);
    if (!sn_check_stacks(cx, stacks))
        return NULL;
    const sn_plan *s = stacks.at;
    if (stacks.count != 1)
        sn_fail(cx, SN_ERR_ARGUMENT, "a language model has one stack, but the config has %" PRId64,
                stacks.count);
    if (!s->attention.causal)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "[0].multi_head_config%s.attention.causal: it must be true, or the model would see "
                "the tokens that it is to predict",
                s->opts.decoder ? "_masked" : "");
    if (!s->opts.vocab || !s->opts.seq)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "[0].position_encoding_config: a language model needs its vocab_size and seq_len");

    sn_module *model = sn_lm_build(cx, stacks, blank);
    sn_dict *config = sn_module_config(cx, model);
    sn_describe_stacks(cx, config, stacks);
    sn_dict_set_text(cx, config, "stack", sn_json_canonical(cx, sn_json_parse(cx, json, length)));
    return model;
}

static sn_module *from_config(sn_ctx *cx, const sn_dict *config, bool blank)
{
    if (sn_dict_kind(config, "stack")) {
        const char *json = sn_dict_text(cx, config, "stack");
        return json ? from_json(cx, json, (int64_t)strlen(json), blank) : NULL;
    }
    const char *known[SN_LENGTH(fields) + 1] = {0};
    sn_lm_opts o = {0};
    for (int64_t i = 0; i < SN_LENGTH(fields); i++) {
        known[i] = fields[i].name;
        if (sn_dict_kind(config, known[i]))
            read_field(cx, config, &fields[i], (char *)&o + fields[i].offset);
    }
    for (int64_t i = 0; i < sn_dict_count(config); i++)
        if (sn_name_index(known, sn_dict_name(config, i)) < 0)
            sn_fail(cx, SN_ERR_UNSUPPORTED, "\"%s\" is no setting of a language model",
                    sn_dict_name(config, i));
    return from_options(cx, o, blank);
}

sn_module *sn_lm_new_sized(sn_ctx *cx, const sn_lm_opts *opts, size_t size)
{
    sn_scope scope = sn_scope_open(cx);
    sn_lm_opts o;
    return SN_READ_OPTS(cx, "model", o, opts, size)
               ? sn_scope_keep(cx, scope, from_options(cx, o, false))
               : NULL;
}

sn_module *sn_lm_from_config(sn_ctx *cx, const sn_dict *config)
{
    sn_scope scope = sn_scope_open(cx);
    return SN_GIVEN(cx, "model", config) ? sn_scope_keep(cx, scope, from_config(cx, config, false))
                                         : NULL;
}

sn_module *sn_lm_open_config(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *file = SN_GIVEN(cx, "model", path) ? sn_map_path(cx, path) : NULL;
    if (!file)
        return NULL;
    sn_module *model = from_json(cx, file->bytes, file->size, false);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, model);
}

sn_module *sn_lm_load(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    path = sn_checkpoint_find(cx, path);
    const sn_dict *content = sn_checkpoint_read(cx, path);
    if (!content)
        return sn_scope_keep(cx, scope, NULL);
    const sn_dict *config = sn_dict_under(cx, content, SN_CONFIG_PREFIX);
    if (!sn_dict_kind(config, "arch") && !sn_dict_kind(config, "stack"))
        sn_fail(cx, SN_ERR_FORMAT,
                "it holds no language model; the program that wrote it can open it with "
                "sn_module_load()");
    sn_module *model = from_config(cx, config, true);
    sn_module_assign(cx, model, sn_dict_under(cx, content, SN_WEIGHTS_PREFIX));
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, model);
}
