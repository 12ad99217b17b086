/* From a folder of PEFT's LoRA adapters to a blueprint of their base with those adapters.
 *
 * Where they fuse several of our linear layers into one, each of ours gets its rows of their B, and
 * all of their A. Our adapters have one rank and one scale, so a module of a lower rank is padded
 * with zeros, and a scale of its own goes into its B. */
#include <sennit/checkpoint.h>

#include "models/families/family.h"
#include "models/formats/hub.h"
#include "nn/lora.h"

#include <math.h>
#include <string.h>

/* adapter_config.json */

static void refuse_other_methods(sn_fields config)
{
    sn_need_fields(config, SN_NAMES("peft_type"));
    sn_field_choice(config, "peft_type", SN_NAMES("LORA"), 0);
    sn_field_choice(config, "task_type", SN_NAMES("CAUSAL_LM"), 0);
    sn_field_choice(config, "bias", SN_NAMES("none"), 0);
    sn_refuse_fields(config, SN_NAMES("use_dora", "use_qalora", "lora_bias", "modules_to_save",
                                      "layer_replication", "target_parameters",
                                      "alora_invocation_tokens", "arrow_config"));
    /* The others, such as PiSSA, change the base when PEFT loads them. */
    if (json_is_string(sn_field(config, "init_lora_weights")))
        sn_field_choice(config, "init_lora_weights", SN_NAMES("gaussian", "eva", "orthogonal"), 0);
}

/* Keys that change nothing in a trained adapter, or whose effect its tensors show. */
static const char *const harmless_keys[] = {
    "auto_mapping",
    "peft_version",
    "base_model_name_or_path",
    "revision",
    "inference_mode",
    "lora_dropout",
    "fan_in_fan_out",
    "layers_to_transform",
    "layers_pattern",
    "exclude_modules",
    "megatron_core",
    "qalora_group_size",
    "eva_config",
    "runtime_config",
    "use_rslora",
    "r",
    "lora_alpha",
    "rank_pattern",
    "alpha_pattern",
    "target_modules",
    "trainable_token_indices",
    NULL,
};

/* The fields are tracked, and the other methods have been refused. */
static void announce_unknown_keys(sn_fields config, const char *folder)
{
    json_t *unread = json_copy(config.unread);
    for (void *at = json_object_iter(unread); at; at = json_object_iter_next(unread, at)) {
        const char *key = json_object_iter_key(at);
        if (sn_name_index(harmless_keys, key) < 0 && sn_field_is_set(config, key))
            sn_notice(config.cx, "note: %s sets %s, which Sennit does not know, and ignores",
                      sn_path(config.cx, folder, SN_PEFT_CONFIG), key);
    }
    json_decref(unread);
}

static bool names_module(sn_ctx *cx, const char *name, const char *module)
{
    return strcmp(module, name) == 0 || sn_ends_with(module, sn_format(cx, ".%s", name));
}

/* A module's value in "alpha_pattern" or "rank_pattern". A key there is the end of a module's name,
 * or with "^" all of it. PEFT takes it for a regular expression, and the first that matches. */
static double own_value(sn_fields patterns, const char *module, double fallback)
{
    json_t *all = patterns.object;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        const char *key = json_object_iter_key(at);
        const char *name = *key == '^' ? key + 1 : key;
        if (strpbrk(name, "\\*+?|()[]{}^$"))
            sn_field_error(patterns, key, "a regular expression is not supported");
        if (*key == '^' ? strcmp(module, name) == 0 : names_module(patterns.cx, name, module))
            return sn_field_real(patterns, key, 0);
    }
    return fallback;
}

static double scale_of(sn_fields config, const char *module, int64_t rank)
{
    double alpha = own_value(sn_field_object(config, "alpha_pattern"), module,
                             sn_field_real(config, "lora_alpha", 8));
    bool is_stabilised = sn_field_flag(config, "use_rslora", false);
    return alpha / (is_stabilised ? sqrt((double)rank) : (double)rank);
}

/* "target_modules" is a list of names, or a regular expression, which is not checked. */
static bool is_targeted(sn_fields config, const char *module)
{
    const json_t *targets = sn_field(config, "target_modules");
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *name = json_string_value(json_array_get(targets, i));
        if (name && names_module(config.cx, name, module))
            return true;
    }
    return !json_is_array(targets);
}

static void check_config_fits(sn_fields config, const char *module, int64_t rank)
{
    double stated =
        own_value(sn_field_object(config, "rank_pattern"), module, sn_field_real(config, "r", 8));
    if (stated != (double)rank)
        sn_field_error(config, "r", "it gives %s the rank %g, but its factors have %" PRId64,
                       module, stated, rank);
    if (!is_targeted(config, module))
        sn_field_error(config, "target_modules", "it lacks %s, for which there are factors",
                       module);
}

/* The base */

static const char *find_base(sn_ctx *cx, const char *folder, sn_fields config)
{
    if (sn_exists(sn_path(cx, folder, SN_HUB_CONFIG))) {
        sn_notice(cx,
                  "note: the adapter in %s is applied to the model beside it; if that one has it "
                  "merged in already, give the first base with --base",
                  folder);
        return folder;
    }
    const char *name = sn_field_text(config, "base_model_name_or_path", "");
    if (*name == '\0')
        return SN_REFUSE(cx, SN_ERR_FILE, "the adapter names no base; give its folder with --base");
    if (sn_exists(name))
        return name;
    const char *cached = sn_cached_snapshot(cx, name, sn_field_text(config, "revision", "main"));
    if (!cached)
        sn_fail(cx, SN_ERR_FILE,
                "its base, %s, is neither on disk nor in the Hugging Face cache; download it, and "
                "give its folder with --base",
                name);
    return cached;
}

static sn_blueprint *open_base(sn_ctx *cx, const char *folder, sn_fields config,
                               sn_lm_open_opts opts)
{
    const char *path = opts.base ? opts.base : find_base(cx, folder, config);
    if (!sn_ok(cx))
        return NULL;
    bool is_beside = sn_same_file(path, folder);
    if (!is_beside && sn_is_adapter_folder(cx, path))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "its base, %s, is an adapter too; export that first", path);
    sn_lm_open_opts for_base = {.dropout = opts.dropout};
    sn_blueprint *base =
        is_beside ? sn_hub_import(cx, folder, for_base) : sn_blueprint_open(cx, path, for_base);
    if (base && sn_lora_of_config(cx, base->config).rank != 0)
        sn_fail(cx, SN_ERR_UNSUPPORTED, "its base, %s, has adapters too; export that first", path);
    return sn_ok(cx) ? base : NULL;
}

/* Their factors */

/* The adapter of one of our layers adds scale * b a to its matrix. */
typedef struct factors {
    const char *layer;
    sn_tensor *a; /* [rank, in] */
    sn_tensor *b; /* [out, rank] */
    double scale;
} factors;

typedef struct adapter_reader {
    sn_fields config;
    sn_hub_layout layout;
    const sn_dict *tensors;
    sn_dict *used;     /* the names of those that have found a layer */
    sn_tensor *tokens; /* the ids whose rows it trains, or NULL */
} adapter_reader;

/* As float32; NULL if the file has none. */
static sn_tensor *their_factor(sn_ctx *cx, const adapter_reader *reader, const char *module,
                               char factor)
{
    const char *name = sn_format(cx, SN_PEFT_PREFIX "%s.lora_%c.weight", module, factor);
    if (sn_dict_kind(reader->tensors, name) != SN_KIND_TENSOR)
        return NULL;
    sn_dict_set_int(cx, reader->used, name, 1);
    return sn_copy_as(cx, sn_dict_tensor(cx, reader->tensors, name), SN_F32);
}

static bool check_shapes(sn_ctx *cx, const char *module, const sn_tensor *a, const sn_tensor *b,
                         sn_dims matrix)
{
    if (!a || !b) {
        sn_fail(cx, SN_ERR_FORMAT, "%s has only one of lora_A and lora_B", module);
        return false;
    }
    int64_t rank = sn_tensor_dim(a, 0);
    bool fits = sn_same_dims(a->shape, SN_DIMS(rank, matrix.at[1])) &&
                sn_same_dims(b->shape, SN_DIMS(matrix.at[0], rank));
    return SN_CHECK(cx, fits && rank > 0, SN_ERR_FORMAT,
                    "the factors of %s are %s and %s, but its matrix in the base is %s; check that "
                    "the adapter was made for this base",
                    module, SN_SHOW(b->shape), SN_SHOW(a->shape), SN_SHOW(matrix));
}

static double magnitude(sn_ctx *cx, sn_tensor *x)
{
    return sn_tensor_count(x) == 0 ? 0 : sn_item(cx, sn_max(cx, sn_abs(cx, x), SN_ALL_AXES, false));
}

/* Undoes what peft_export.c does: if B is block-diagonal, this layer needs only its own block. */
static void keep_own_block(sn_ctx *cx, factors *own, const sn_placement *matrix)
{
    int64_t fused_rank = sn_tensor_dim(own->a, 0);
    int64_t rank = fused_rank / matrix->parts;
    if (matrix->parts == 1 || fused_rank % matrix->parts != 0)
        return;
    int64_t first = matrix->part * rank;
    if (magnitude(cx, sn_slice(cx, own->b, 1, 0, first, 1)) != 0 ||
        magnitude(cx, sn_slice(cx, own->b, 1, first + rank, SN_END, 1)) != 0)
        return;
    own->a = sn_slice(cx, own->a, 0, first, first + rank, 1);
    own->b = sn_slice(cx, own->b, 1, first, first + rank, 1);
}

/* Its `a` is NULL if the layer has no adapter. */
static factors factors_of(sn_ctx *cx, const adapter_reader *reader, const char *layer)
{
    sn_placement matrix = sn_hub_place(cx, &reader->layout, sn_format(cx, "%s.weight", layer));
    const char *module = sn_their_module(cx, &matrix);
    sn_tensor *a = their_factor(cx, reader, module, 'A');
    sn_tensor *b = their_factor(cx, reader, module, 'B');
    if ((!a && !b) || !check_shapes(cx, module, a, b, matrix.shape))
        return (factors){0};

    int64_t rank = sn_tensor_dim(a, 0);
    check_config_fits(reader->config, module, rank);
    sn_placement rows = sn_rows_of_factor(&matrix, rank);
    factors own = {.layer = layer,
                   .a = a,
                   .b = sn_reshape(cx, sn_placement_view(cx, &rows, b), SN_DIMS(-1, rank)),
                   .scale = scale_of(reader->config, module, rank)};
    /* An export names each fused module here, and leaves zeros in A for a part with no adapter. */
    if (sn_field(sn_field_object(reader->config, "rank_pattern"), module))
        keep_own_block(cx, &own, &matrix);
    return sn_ok(cx) && magnitude(cx, own.a) != 0 ? own : (factors){0};
}

static void refuse_unused(sn_ctx *cx, const adapter_reader *reader)
{
    for (int64_t i = 0; i < sn_dict_count(reader->tensors); i++) {
        const char *name = sn_dict_name(reader->tensors, i);
        if (sn_dict_tensor_at(reader->tensors, i) && !sn_dict_kind(reader->used, name))
            sn_fail(cx, SN_ERR_UNSUPPORTED,
                    "the tensor %s is no LoRA factor of a linear layer in the blocks of its base, "
                    "which is a %s",
                    name, reader->layout.family->architecture);
    }
}

/* Our adapters */

static void add_factors(sn_ctx *cx, sn_dict *weights, factors own, sn_lora_opts lora)
{
    int64_t missing = lora.rank - sn_tensor_dim(own.a, 0);
    sn_tensor *b = sn_scale(cx, own.b, own.scale / (lora.alpha / (double)lora.rank));
    sn_dict_set_tensor(cx, weights, sn_format(cx, "%s." SN_LORA_PREFIX "a", own.layer),
                       sn_pad(cx, own.a, 0, 0, missing, 0));
    sn_dict_set_tensor(cx, weights, sn_format(cx, "%s." SN_LORA_PREFIX "b", own.layer),
                       sn_pad(cx, b, 1, 0, missing, 0));
}

static void add_adapters(sn_ctx *cx, sn_blueprint *blueprint, const adapter_reader *reader,
                         const sn_dict *layers)
{
    factors *found = sn_array(cx, sn_dict_count(layers), sizeof *found);
    sn_buffer *targets = sn_buffer_new(cx);
    sn_lora_opts lora = {.token_ids = reader->tokens};
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(layers) && sn_ok(cx); i++) {
        factors own = factors_of(cx, reader, sn_dict_name(layers, i));
        if (!own.a)
            continue;
        sn_append(cx, targets, "%s%s", count > 0 ? "," : "", own.layer);
        found[count] = own;
        count++;
        if (sn_tensor_dim(own.a, 0) > lora.rank) {
            lora.rank = sn_tensor_dim(own.a, 0);
            lora.alpha = own.scale * (double)lora.rank;
        }
    }
    if (reader->tokens)
        sn_peft_take_token_rows(cx, &reader->layout, reader->tensors, reader->tokens,
                                blueprint->weights, reader->used);
    refuse_unused(cx, reader);
    if (!SN_CHECK(cx, count > 0, SN_ERR_FORMAT, SN_PEFT_WEIGHTS " has no LoRA factors") ||
        !SN_CHECK(cx, lora.alpha > 0, SN_ERR_FORMAT, SN_PEFT_CONFIG ": lora_alpha must be above 0"))
        return;
    for (int64_t i = 0; i < count; i++)
        add_factors(cx, blueprint->weights, found[i], lora);
    lora.targets = count == sn_dict_count(layers) ? "*" : targets->text;
    sn_note_lora(cx, blueprint->config, lora);
}

static const sn_dict *read_tensors(sn_ctx *cx, const char *folder)
{
    const char *path = sn_path(cx, folder, SN_PEFT_WEIGHTS);
    if (!sn_exists(path) && sn_exists(sn_path(cx, folder, "adapter_model.bin")))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "its weights are a Python pickle, which is code and is never read; load "
                         "it in PEFT and call save_pretrained()");
    return sn_map_model_file(cx, path) ? sn_safetensors_read(cx, path) : NULL;
}

static sn_blueprint *import_adapter(sn_ctx *cx, const char *folder, sn_fields config,
                                    sn_lm_open_opts opts)
{
    config = sn_track_fields(config);
    refuse_other_methods(config);
    announce_unknown_keys(config, folder);
    adapter_reader reader = {
        .config = config, .tensors = read_tensors(cx, folder), .used = sn_dict_new(cx)};
    sn_blueprint *blueprint = open_base(cx, folder, config, opts);
    reader.tokens = sn_peft_token_ids(config, blueprint);
    sn_module *outline = sn_lm_outline(cx, blueprint);
    if (!outline)
        return NULL;
    bool has_family = sn_dict_kind(blueprint->config, "arch") != SN_KIND_ABSENT;
    const sn_hub_family *family =
        has_family ? sn_family_of(sn_settings_of_config(cx, blueprint->config).arch)->hub : NULL;
    if (!family)
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED, "its base is no model that transformers has");
    reader.layout = (sn_hub_layout){
        .family = family, .spec = blueprint->spec, .params = sn_module_params(cx, outline)};
    add_adapters(cx, blueprint, &reader, sn_linear_layers(cx, outline));
    sn_hub_take_tokenizer(cx, blueprint, folder);
    blueprint->is_adapter = true;
    return sn_ok(cx) ? blueprint : NULL;
}

bool sn_is_adapter_folder(sn_ctx *cx, const char *path)
{
    return sn_exists(sn_path(cx, path, SN_PEFT_CONFIG)) &&
           !sn_exists(sn_path(cx, path, SN_LAST_CHECKPOINT));
}

sn_blueprint *sn_peft_import(sn_ctx *cx, const char *folder, sn_lm_open_opts opts)
{
    sn_scope scope = sn_scope_open(cx);
    json_t *config = sn_json_read(cx, sn_path(cx, folder, SN_PEFT_CONFIG));
    sn_blueprint *blueprint =
        config ? import_adapter(cx, folder, sn_fields_of(cx, config, SN_PEFT_CONFIG), opts) : NULL;
    if (!sn_starts_with(sn_error_message(cx), folder))
        sn_error_within(cx, folder);
    return sn_scope_keep(cx, scope, blueprint);
}
