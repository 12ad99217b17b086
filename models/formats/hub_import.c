/* From a Hugging Face folder to a blueprint. The weights stay in their mapped files. */
#include "models/families/family.h"
#include "models/formats/hub.h"
#include "models/settings.h"
#include "text/tokenizer.h"

#include <string.h>

/* Their tensors */

/* The first files of BERT have other names for the parameters of a norm. */
static const char *modern_name(sn_ctx *cx, const char *name)
{
    const char *dot = strrchr(name, '.');
    int old = dot ? sn_name_index(SN_NAMES(".gamma", ".beta"), dot) : -1;
    if (old < 0)
        return name;
    return sn_format(cx, "%.*s.%s", (int)(dot - name), name, old == 0 ? "weight" : "bias");
}

/* A file of the bare model has no head, and its names lack the family's prefix. */
static const char *full_name(sn_ctx *cx, const sn_hub_family *family, const char *name)
{
    name = modern_name(cx, name);
    if (!family->prefix || sn_starts_with(name, family->prefix))
        return name;
    for (const char *const *ours = SN_NAMES("head", "pooler", "classifier"); *ours; ours++)
        if (sn_starts_with(name, sn_format(cx, "%s.", sn_hub_outer_name(family, *ours))))
            return name;
    return sn_format(cx, "%s%s", family->prefix, name);
}

/* The tensors are not aligned here, since that would copy an older file whole. */
static void add_file(sn_ctx *cx, sn_dict *tensors, const sn_hub_family *family, const char *path)
{
    sn_mapping *mapping = sn_map_model_file(cx, path);
    sn_dict *in_file = sn_dict_new(cx);
    sn_dict *metadata = sn_dict_new(cx);
    if (!sn_ok(cx))
        return;
    sn_safetensors_parse(cx, mapping, in_file, metadata);
    sn_error_within(cx, path);
    for (int64_t i = 0; i < sn_dict_count(in_file); i++) {
        if (family->unused && sn_matches_any(family->unused, sn_dict_name(in_file, i)))
            continue;
        const char *name = full_name(cx, family, sn_dict_name(in_file, i));
        if (sn_dict_kind(tensors, name))
            sn_fail(cx, SN_ERR_FORMAT, "%s is there twice", name);
        sn_dict_set_tensor(cx, tensors, name, sn_dict_tensor_at(in_file, i));
    }
}

static bool is_plain_file_name(const char *name)
{
    bool only_dots = name[strspn(name, ".")] == '\0';
    return !only_dots && !strchr(name, '/');
}

/* The index maps each tensor to its file. */
static void add_indexed_files(sn_ctx *cx, sn_dict *tensors, const sn_hub_family *family,
                              const char *folder)
{
    json_t *json = sn_json_read(cx, sn_path(cx, folder, SN_HUB_INDEX));
    sn_fields index = sn_fields_of(cx, json, SN_HUB_INDEX);
    sn_need_fields(index, SN_NAMES("weight_map"));
    sn_fields map = sn_field_object(index, "weight_map");
    sn_dict *added = sn_dict_new(cx);
    for (void *at = json_object_iter(map.object); at; at = json_object_iter_next(map.object, at)) {
        const char *tensor = json_object_iter_key(at);
        const char *file = sn_field_text(map, tensor, "");
        if (!is_plain_file_name(file))
            sn_field_error(map, tensor, "\"%s\" is not a file of this folder", file);
        if (!sn_dict_kind(added, file))
            add_file(cx, tensors, family, sn_path(cx, folder, file));
        sn_dict_set_int(cx, added, file, 1);
    }
}

static bool has_file(sn_ctx *cx, const char *folder, const char *name)
{
    return sn_exists(sn_path(cx, folder, name));
}

static sn_dict *read_tensors(sn_ctx *cx, const sn_hub_family *family, const char *folder)
{
    sn_dict *tensors = sn_dict_new(cx);
    if (has_file(cx, folder, SN_HUB_WEIGHTS))
        add_file(cx, tensors, family, sn_path(cx, folder, SN_HUB_WEIGHTS));
    else if (has_file(cx, folder, SN_HUB_INDEX))
        add_indexed_files(cx, tensors, family, folder);
    else if (has_file(cx, folder, "pytorch_model.bin") ||
             has_file(cx, folder, "pytorch_model.bin.index.json"))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "its weights are a Python pickle, which is code and is never read; download the "
                "model's " SN_HUB_WEIGHTS
                ", or load it in transformers and call save_pretrained()");
    else
        sn_fail(cx, SN_ERR_FILE,
                "it has no weights; download the model's " SN_HUB_WEIGHTS " into it");
    return tensors;
}

static const char *outer_weight(sn_ctx *cx, const sn_hub_family *family, const char *module)
{
    return sn_format(cx, "%s.weight", sn_hub_outer_name(family, module));
}

/* As in transformers, a head that is there and differs from the embedding unties the two. */
static bool has_own_head(sn_ctx *cx, const sn_hub_family *family, const sn_dict *tensors)
{
    const char *head = outer_weight(cx, family, "head");
    const char *embedding = outer_weight(cx, family, "tokens");
    if (!sn_dict_kind(tensors, head) || !sn_dict_kind(tensors, embedding))
        return false;
    uint32_t head_crc = sn_checksum(cx, 0, sn_dict_tensor(cx, tensors, head));
    return head_crc != sn_checksum(cx, 0, sn_dict_tensor(cx, tensors, embedding));
}

/* Of the two names of a tied matrix, a file may have either. */
static void share_head(sn_ctx *cx, const sn_hub_family *family, sn_dict *tensors)
{
    const char *head = outer_weight(cx, family, "head");
    const char *embedding = outer_weight(cx, family, "tokens");
    if (sn_dict_kind(tensors, head) && !sn_dict_kind(tensors, embedding))
        sn_dict_set_tensor(cx, tensors, embedding, sn_dict_tensor(cx, tensors, head));
}

/* Our parameters, as views of their tensors */

static sn_tensor *checked_view(sn_ctx *cx, const sn_placement *placement, const sn_dict *tensors,
                               const char *description)
{
    const char *name = placement->name;
    if (!sn_dict_kind(tensors, name))
        return SN_REFUSE(cx, SN_ERR_FORMAT,
                         "the tensor %s is missing; check that the download is whole, and that "
                         "%s belongs to these weights",
                         name, description);
    sn_tensor *theirs = sn_dict_tensor(cx, tensors, name);
    sn_dims expected = sn_placement_shape(placement);
    if (!theirs)
        return NULL;
    if (!sn_same_dims(theirs->shape, expected))
        return SN_REFUSE(cx, SN_ERR_FORMAT,
                         "the tensor %s is %s, but %s makes it %s; correct that, or "
                         "download the model again",
                         name, SN_SHOW(theirs->shape), description, SN_SHOW(expected));
    if (!sn_is_real(theirs->dtype))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "the tensor %s is %s; use a model that is not quantised", name,
                         sn_dtype_name(theirs->dtype));
    return sn_placement_view(cx, placement, theirs);
}

/* The whole name within the block counts, since "c_attn.bias" ends as "attn.bias" does. */
static bool is_buffer(const sn_hub_family *family, const char *name)
{
    if (!family->buffers || !sn_starts_with(name, family->blocks))
        return false;
    const char *rest = name + strlen(family->blocks);
    if (*rest != '.')
        return false;
    rest += 1 + strspn(rest + 1, "0123456789");
    return *rest == '.' && sn_name_index(family->buffers, rest + 1) >= 0;
}

sn_dict *sn_place_weights(sn_ctx *cx, const sn_hub_layout *layout, const sn_dict *tensors,
                          const char *description)
{
    sn_dict *views = sn_dict_new(cx);
    sn_dict *used = sn_dict_new(cx);
    sn_dict_set_int(cx, used, outer_weight(cx, layout->family, "head"), 1); /* also if it is tied */
    for (int64_t i = 0; i < sn_dict_count(layout->params) && sn_ok(cx); i++) {
        const char *path = sn_dict_name(layout->params, i);
        sn_placement placement = sn_hub_place(cx, layout, path);
        sn_dict_set_tensor(cx, views, path, checked_view(cx, &placement, tensors, description));
        sn_dict_set_int(cx, used, placement.name, 1);
    }
    for (int64_t i = 0; i < sn_dict_count(tensors); i++) {
        const char *name = sn_dict_name(tensors, i);
        if (!sn_dict_kind(used, name) && !is_buffer(layout->family, name))
            sn_fail(cx, SN_ERR_FORMAT,
                    "the tensor %s has no place in a %s as %s describes it; check that the two "
                    "belong together",
                    name, layout->family->architecture, description);
    }
    return views;
}

/* The other files */

static void carry_if_there(sn_ctx *cx, sn_dict *config, const char *folder, const char *name)
{
    if (has_file(cx, folder, name))
        sn_dict_set_tensor(cx, config, sn_format(cx, SN_FILES "%s", name),
                           sn_small_file(cx, sn_path(cx, folder, name)));
}

void sn_note_known_ids(sn_ctx *cx, sn_blueprint *blueprint)
{
    if (!blueprint->codec.tokenizer)
        return;
    int64_t known = sn_tokenizer_size(blueprint->codec.tokenizer);
    int64_t vocab = blueprint->spec->body.embedding.vocab;
    sn_dict_set_int(cx, blueprint->config, SN_KNOWN_IDS, sn_imin(known, vocab));
}

/* For a model that has no end token: the "eos_token" of its tokenizer, if that names one. */
static void take_named_end(sn_ctx *cx, sn_blueprint *blueprint, const char *folder)
{
    if (!blueprint->codec.tokenizer || !has_file(cx, folder, "tokenizer_config.json"))
        return;
    const json_t *settings = sn_json_read(cx, sn_path(cx, folder, "tokenizer_config.json"));
    const char *name = sn_token_content(json_object_get(settings, "eos_token"));
    if (!name)
        return;
    sn_tensor *ids = sn_encode(cx, blueprint->codec.tokenizer, name, (int64_t)strlen(name), NULL);
    if (sn_tensor_count(ids) == 1)
        sn_dict_set_tensor(cx, blueprint->config, SN_END_IDS, ids);
}

void sn_hub_take_tokenizer(sn_ctx *cx, sn_blueprint *blueprint, const char *folder)
{
    const char *generation = sn_path(cx, folder, SN_GENERATION_CONFIG);
    carry_if_there(cx, blueprint->config, folder, SN_GENERATION_CONFIG);
    sn_tensor *end_ids = NULL;
    if (sn_exists(generation))
        end_ids = sn_end_ids_in(cx, sn_json_read(cx, generation));
    if (end_ids)
        sn_dict_set_tensor(cx, blueprint->config, SN_END_IDS, end_ids);

    sn_tensor *tokenizer = sn_tokenizer_json(cx, folder);
    if (!tokenizer && !has_file(cx, folder, SN_CHAT_TEMPLATE_FILE))
        return;
    if (tokenizer) {
        sn_dict_set_tensor(cx, blueprint->config, SN_FILES "tokenizer.json", tokenizer);
        sn_dict_remove_under(blueprint->config, SN_FILES SN_CHAT_TEMPLATE_FILE);
        carry_if_there(cx, blueprint->config, folder, "tokenizer_config.json");
        carry_if_there(cx, blueprint->config, folder, "special_tokens_map.json");
    }
    carry_if_there(cx, blueprint->config, folder, SN_CHAT_TEMPLATE_FILE);
    sn_parse_codec(cx, blueprint);
    if (!sn_end_ids(cx, blueprint->config))
        take_named_end(cx, blueprint, folder);
    if (!end_ids)
        sn_stop_at_turn_end(cx, blueprint->config, blueprint->codec);
    sn_note_known_ids(cx, blueprint);
}

/* What the model carries along, by the keys that it has in a config. */
static sn_dict *read_extras(sn_ctx *cx, const char *folder, const json_t *config)
{
    sn_dict *extras = sn_dict_new(cx);
    sn_tensor *tokenizer = sn_tokenizer_json(cx, folder);
    if (tokenizer)
        sn_dict_set_tensor(cx, extras, SN_FILES "tokenizer.json", tokenizer);
    for (const char *const *name = SN_NAMES(SN_HUB_CONFIG, SN_HUB_COMPANIONS); *name; name++)
        carry_if_there(cx, extras, folder, *name);

    sn_tensor *end_ids = NULL;
    const char *generation = sn_path(cx, folder, SN_GENERATION_CONFIG);
    if (sn_exists(generation))
        end_ids = sn_end_ids_in(cx, sn_json_read(cx, generation));
    if (!end_ids)
        end_ids = sn_end_ids_in(cx, config);
    if (end_ids)
        sn_dict_set_tensor(cx, extras, SN_END_IDS, end_ids);
    return extras;
}

static sn_blueprint *import_folder(sn_ctx *cx, const char *folder, json_t *config,
                                   sn_lm_open_opts opts)
{
    sn_hub_config read = sn_hub_read_config(cx, config);
    sn_settings settings = read.settings;
    sn_error_within(cx, SN_HUB_CONFIG);
    if (!sn_ok(cx))
        return NULL;
    const sn_hub_family *family = sn_family_of(settings.arch)->hub;
    if (read.unknown_keys && sn_rank(cx, SN_GROUP_WORLD) == 0)
        sn_notice(cx, "note: %s has keys that Sennit does not know for %s, and ignores: %s",
                  sn_path(cx, folder, SN_HUB_CONFIG), family->model_type, read.unknown_keys);
    sn_dict *extras = read_extras(cx, folder, config);
    sn_hub_read_task(cx, folder, config, extras);
    sn_dict *tensors = read_tensors(cx, family, folder);
    settings.pooler = sn_dict_kind(tensors, outer_weight(cx, family, "pooler")) != SN_KIND_ABSENT;
    if (settings.head == SN_HEAD_TIED && has_own_head(cx, family, tensors))
        settings.head = SN_HEAD_UNTIED;
    if (settings.head == SN_HEAD_TIED)
        share_head(cx, family, tensors);
    sn_apply_open_opts(&settings, opts);

    sn_blueprint *blueprint = sn_blueprint_of_settings(cx, settings, extras);
    sn_module *outline = sn_lm_outline(cx, blueprint);
    if (!outline)
        return NULL;
    sn_hub_layout layout = {
        .family = family, .spec = blueprint->spec, .params = sn_module_params(cx, outline)};
    blueprint->weights = sn_retain(sn_place_weights(cx, &layout, tensors, SN_HUB_CONFIG));
    sn_note_imported_folder(cx, blueprint->config, folder);
    sn_note_known_ids(cx, blueprint);
    return blueprint;
}

sn_blueprint *sn_hub_import(sn_ctx *cx, const char *folder, sn_lm_open_opts opts)
{
    sn_scope scope = sn_scope_open(cx);
    json_t *config = sn_json_read(cx, sn_path(cx, folder, SN_HUB_CONFIG));
    sn_blueprint *blueprint = config ? import_folder(cx, folder, config, opts) : NULL;
    if (!sn_starts_with(sn_error_message(cx), folder))
        sn_error_within(cx, folder);
    return sn_scope_keep(cx, scope, blueprint);
}
