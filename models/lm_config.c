/* A language model's config holds either its options, by the table below, or under "stack" the
 * xFormers-style JSON that it was made from. */
#include <sennit/checkpoint.h>

#include "base/json.h"
#include "base/mapping.h"
#include "models/formats/hub.h"
#include "nn/tuning.h"

#include <errno.h>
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
    FIELD(arch, CHOICE, sn_family_names),
    FIELD(layers, INTEGER, NULL),
    FIELD(width, INTEGER, NULL),
    FIELD(heads, INTEGER, NULL),
    FIELD(key_heads, INTEGER, NULL),
    FIELD(seq, INTEGER, NULL),
    FIELD(vocab, INTEGER, NULL),
    FIELD(hidden, INTEGER, NULL),
    FIELD(attention, CHOICE, SN_NAMES("default", "softmax", "linformer", "chunked")),
    FIELD(window, INTEGER, NULL),
    FIELD(rank, INTEGER, NULL),
    FIELD(share_projections, FLAG, NULL),
    FIELD(residual, CHOICE, SN_NAMES("default", "plain", "reversible")),
    FIELD(activation, CHOICE, SN_NAMES("default", "relu", "gelu", "gelu_tanh", "silu")),
    FIELD(head, CHOICE, SN_NAMES("default", "tied", "untied")),
    FIELD(rotary, INTEGER, NULL),
    FIELD(rotary_base, REAL, NULL),
    FIELD(eps, REAL, NULL),
    FIELD(dropout, REAL, NULL),
    FIELD(embedding_dropout, REAL, NULL),
    FIELD(attention_dropout, REAL, NULL),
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

sn_module *sn_lm_of_options(sn_ctx *cx, sn_lm_opts o, bool blank)
{
    sn_plan stack;
    sn_head_plan head;
    if (!sn_plan_family(cx, &o, &stack, &head))
        return NULL;
    sn_module *model = sn_lm_build(cx, (sn_plans){.at = &stack, .count = 1}, head, blank);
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

    sn_module *model = sn_lm_build(cx, stacks, (sn_head_plan){0}, blank);
    sn_dict *config = sn_module_config(cx, model);
    sn_describe_stacks(cx, config, stacks);
    sn_dict_set_text(cx, config, "stack", sn_json_canonical(cx, sn_json_parse(cx, json, length)));
    return model;
}

sn_lm_opts sn_options_of_config(sn_ctx *cx, const sn_dict *config)
{
    const char *known[SN_LENGTH(fields) + 1] = {0};
    sn_lm_opts o = {0};
    for (int64_t i = 0; i < SN_LENGTH(fields); i++) {
        known[i] = fields[i].name;
        if (sn_dict_kind(config, known[i]))
            read_field(cx, config, &fields[i], (char *)&o + fields[i].offset);
    }
    for (int64_t i = 0; i < sn_dict_count(config); i++)
        if (sn_name_index(known, sn_dict_name(config, i)) < 0 &&
            !sn_starts_with(sn_dict_name(config, i), SN_EXTRAS) &&
            !sn_starts_with(sn_dict_name(config, i), SN_LORA_PREFIX))
            sn_fail(cx, SN_ERR_UNSUPPORTED, "\"%s\" is no setting of a language model",
                    sn_dict_name(config, i));
    return o;
}

void sn_apply_open_opts(sn_lm_opts *o, const sn_lm_open_opts *load)
{
    if (load->dropout == 0)
        return;
    o->dropout = sn_dropout_or(load->dropout, 0);
    o->embedding_dropout = o->attention_dropout = 0;
}

/* With `load`, the weights are left blank. */
static sn_module *base_of(sn_ctx *cx, const sn_dict *config, const sn_lm_open_opts *load)
{
    if (sn_dict_kind(config, "stack")) {
        if (load && load->dropout != 0)
            sn_fail(cx, SN_ERR_ARGUMENT,
                    "the dropout of a model from an xFormers config cannot be changed");
        const char *json = sn_dict_text(cx, config, "stack");
        return json ? from_json(cx, json, (int64_t)strlen(json), load != NULL) : NULL;
    }
    sn_lm_opts o = sn_options_of_config(cx, config);
    if (load)
        sn_apply_open_opts(&o, load);
    sn_module *model = sn_lm_of_options(cx, o, load != NULL);

    /* Copies, so that the model does not keep a whole file mapped. */
    sn_dict *extras = sn_dict_under(cx, config, SN_EXTRAS);
    for (int64_t i = 0; i < sn_dict_count(extras); i++)
        if (sn_dict_tensor_at(extras, i))
            sn_dict_set_tensor(cx, extras, sn_dict_name(extras, i),
                               sn_clone(cx, sn_dict_tensor_at(extras, i)));
    sn_dict_merge(cx, sn_module_config(cx, model), SN_EXTRAS, extras);
    return model;
}

static sn_module *from_config(sn_ctx *cx, const sn_dict *config, const sn_lm_open_opts *load)
{
    sn_module *model = base_of(cx, config, load);
    sn_lora_opts lora = sn_lora_of_config(cx, config);
    return lora.rank == 0 || sn_lora_add(cx, model, &lora) == SN_OK ? model : NULL;
}

sn_module *sn_lm_new_sized(sn_ctx *cx, const sn_lm_opts *opts, size_t size)
{
    sn_scope scope = sn_scope_open(cx);
    sn_lm_opts o;
    return SN_READ_OPTS(cx, "model", o, opts, size)
               ? sn_scope_keep(cx, scope, sn_lm_of_options(cx, o, false))
               : NULL;
}

sn_module *sn_lm_from_config(sn_ctx *cx, const sn_dict *config)
{
    sn_scope scope = sn_scope_open(cx);
    return SN_GIVEN(cx, "model", config) ? sn_scope_keep(cx, scope, from_config(cx, config, NULL))
                                         : NULL;
}

sn_module *sn_lm_open_xformers(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *file = SN_GIVEN(cx, "model", path) ? sn_map_path(cx, path) : NULL;
    if (!file)
        return NULL;
    sn_module *model = from_json(cx, file->bytes, file->size, false);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, model);
}

sn_module *sn_lm_open_sized(sn_ctx *cx, const char *path, const sn_lm_open_opts *opts, size_t size)
{
    sn_lm_open_opts o;
    if (!SN_READ_OPTS(cx, "load", o, opts, size) || !SN_GIVEN(cx, "load", path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const char *file = sn_checkpoint_find(cx, path);
    if (!file)
        return sn_scope_keep(cx, scope, sn_hub_import(cx, path, &o));
    const sn_dict *content = sn_checkpoint_read(cx, file);
    if (!content)
        return sn_scope_keep(cx, scope, NULL);
    const sn_dict *config = sn_dict_under(cx, content, SN_CONFIG_PREFIX);
    if (!sn_dict_kind(config, "arch") && !sn_dict_kind(config, "stack"))
        sn_fail(cx, SN_ERR_FORMAT,
                "it holds no language model; the program that wrote it can open it with "
                "sn_module_load()");
    sn_module *model = from_config(cx, config, &o);
    sn_module_assign(cx, model, sn_dict_under(cx, content, SN_WEIGHTS_PREFIX));
    sn_error_within(cx, file);
    return sn_scope_keep(cx, scope, model);
}

const char *sn_checkpoint_find(sn_ctx *cx, const char *path)
{
    if (!SN_GIVEN(cx, "checkpoint", path))
        return NULL;
    if (!sn_exists(path))
        return SN_REFUSE(cx, SN_ERR_FILE,
                         "%s: %s; a model must be on disk, for Sennit downloads nothing", path,
                         strerror(errno));
    if (sn_exists(sn_path(cx, path, "config.json")) &&
        !sn_exists(sn_path(cx, path, SN_LAST_CHECKPOINT)))
        return NULL;
    const char *file =
        sn_is_folder(path) ? sn_path(cx, path, SN_BEST_CHECKPOINT) : sn_format(cx, "%s", path);
    if (sn_is_folder(path) && !sn_exists(file)) {
        file = sn_path(cx, path, SN_LAST_CHECKPOINT);
        if (!sn_exists(file))
            sn_fail(cx, SN_ERR_FILE,
                    "%s: the folder has neither " SN_BEST_CHECKPOINT " nor " SN_LAST_CHECKPOINT
                    " nor the config.json of a model",
                    path);
    }
    return sn_ok(cx) ? file : NULL;
}
