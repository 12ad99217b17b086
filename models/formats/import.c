#include "ckpt/safetensors.h"
#include "models/formats/hub.h"
#include "text/tokenizer.h"

#include <string.h>

/* Names may come without the family's prefix, and are given it. */
static void add_file(sn_ctx *cx, sn_dict *tensors, const sn_hub_family *family, const char *path)
{
    sn_mapping *mapping = sn_map_path(cx, path);
    sn_dict *file = sn_dict_new(cx); /* not aligned, which for older files would copy them whole */
    if (!file)
        return;
    sn_safetensors_parse(cx, mapping, file, sn_dict_new(cx));
    sn_error_within(cx, path);
    for (int64_t i = 0; i < sn_dict_count(file); i++) {
        const char *name = sn_dict_name(file, i);
        if (!sn_starts_with(name, family->prefix) && !sn_starts_with(name, "lm_head."))
            name = sn_format(cx, "%s%s", family->prefix, name);
        if (SN_CHECK(cx, !sn_dict_kind(tensors, name), SN_ERR_FORMAT, "%s is there twice", name))
            sn_dict_set_tensor(cx, tensors, name, sn_dict_tensor_at(file, i));
    }
}

static void add_shards(sn_ctx *cx, sn_dict *tensors, const sn_hub_family *family,
                       const char *folder)
{
    sn_fields index =
        sn_fields_of(cx, sn_json_read(cx, sn_path(cx, folder, SN_HUB_INDEX)), SN_HUB_INDEX);
    sn_need_fields(index, SN_NAMES("weight_map"));
    sn_fields map = sn_field_object(index, "weight_map");
    sn_dict *seen = sn_dict_new(cx);
    for (void *at = json_object_iter(map.object); at; at = json_object_iter_next(map.object, at)) {
        const char *shard = sn_field_text(map, json_object_iter_key(at), "");
        if (strchr(shard, '/') || !shard[strspn(shard, ".")])
            sn_field_error(map, json_object_iter_key(at), "\"%s\" is not a file of this folder",
                           shard);
        if (!sn_dict_kind(seen, shard))
            add_file(cx, tensors, family, sn_path(cx, folder, shard));
        sn_dict_set_int(cx, seen, shard, 1);
    }
}

static sn_dict *read_tensors(sn_ctx *cx, const sn_hub_family *family, const char *folder)
{
    sn_dict *tensors = sn_dict_new(cx);
    if (sn_exists(sn_path(cx, folder, SN_HUB_WEIGHTS)))
        add_file(cx, tensors, family, sn_path(cx, folder, SN_HUB_WEIGHTS));
    else if (sn_exists(sn_path(cx, folder, SN_HUB_INDEX)))
        add_shards(cx, tensors, family, folder);
    else if (sn_exists(sn_path(cx, folder, "pytorch_model.bin")) ||
             sn_exists(sn_path(cx, folder, "pytorch_model.bin.index.json")))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "its weights are a Python pickle, which is code and is never read; download the "
                "model's " SN_HUB_WEIGHTS
                ", or load it in transformers and call save_pretrained()");
    else
        sn_fail(cx, SN_ERR_FILE,
                "it has no weights; download the model's " SN_HUB_WEIGHTS " into it");
    return tensors;
}

/* As in transformers, a head that is there and differs from the embedding unties the two. */
static bool has_own_head(sn_ctx *cx, const sn_hub_family *family, const sn_dict *tensors)
{
    const char *embedding = sn_hub_name_of(cx, family, "tokens.weight").theirs;
    return sn_dict_kind(tensors, SN_HUB_HEAD) && sn_dict_kind(tensors, embedding) &&
           sn_checksum(cx, 0, sn_dict_tensor(cx, tensors, SN_HUB_HEAD)) !=
               sn_checksum(cx, 0, sn_dict_tensor(cx, tensors, embedding));
}

static void load_param(sn_ctx *cx, sn_hub_name name, sn_tensor *ours, const sn_dict *tensors)
{
    if (!SN_CHECK(cx, sn_dict_kind(tensors, name.theirs), SN_ERR_FORMAT,
                  "the tensor %s is missing; check that the download is whole, and that "
                  "config.json belongs to these weights",
                  name.theirs))
        return;
    sn_tensor *theirs = sn_dict_tensor(cx, tensors, name.theirs);
    sn_dims shape = sn_hub_shape(name, sn_tensor_whole_shape(ours));
    if (!sn_same_dims(theirs->shape, shape))
        sn_fail(cx, SN_ERR_FORMAT,
                "the tensor %s is %s, but config.json makes it %s; correct the config, or download "
                "both again",
                name.theirs, SN_SHOW(theirs->shape), SN_SHOW(shape));
    if (!sn_is_real(theirs->dtype))
        sn_fail(cx, SN_ERR_UNSUPPORTED, "the tensor %s is %s; use a model that is not quantised",
                name.theirs, sn_dtype_name(theirs->dtype));
    sn_copy_mapped(cx, ours, sn_matching_shard(cx, sn_hub_view(cx, name, theirs), ours));
}

/* A whole name counts, for "c_attn.bias" ends as "attn.bias" does. */
static bool is_buffer(sn_ctx *cx, const sn_hub_family *family, const char *name)
{
    const char *blocks = sn_format(cx, "%s%s.", family->prefix, family->blocks),
               *rest = name + strlen(blocks);
    if (!sn_starts_with(name, blocks))
        return false;
    rest += strspn(rest, "0123456789");
    return *rest == '.' && sn_name_index(family->buffers, rest + 1) >= 0;
}

static void load_weights(sn_ctx *cx, const sn_hub_family *family, sn_module *model,
                         const sn_dict *tensors)
{
    const sn_dict *params = sn_module_params(cx, model);
    sn_dict *used = sn_dict_new(cx);
    sn_dict_set_int(cx, used, SN_HUB_HEAD, 1);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_hub_name name = sn_hub_name_of(cx, family, sn_dict_name(params, i));
        load_param(cx, name, sn_dict_tensor_at(params, i), tensors);
        sn_dict_set_int(cx, used, name.theirs, 1);
    }
    for (int64_t i = 0; i < sn_dict_count(tensors); i++)
        if (!sn_dict_kind(used, sn_dict_name(tensors, i)) &&
            !is_buffer(cx, family, sn_dict_name(tensors, i)))
            sn_fail(cx, SN_ERR_FORMAT,
                    "the tensor %s has no place in a %s of this config.json; check that the two "
                    "belong together",
                    sn_dict_name(tensors, i), family->architecture);
}

/* One id or a list of them. */
static void read_end_ids(sn_ctx *cx, sn_dict *extras, const json_t *config)
{
    const json_t *value = json_object_get(config, "eos_token_id");
    int64_t count = json_is_integer(value) ? 1 : (int64_t)json_array_size(value);
    sn_tensor *ids = count ? sn_empty(cx, SN_I32, SN_DIMS(count)) : NULL;
    for (int64_t i = 0; ids && i < count; i++)
        sn_store(
            SN_I32, ids->data, i,
            json_number_value(json_is_integer(value) ? value : json_array_get(value, (size_t)i)));
    if (ids)
        sn_dict_set_tensor(cx, extras, SN_END_IDS, ids);
}

static void read_tokenizer(sn_ctx *cx, sn_dict *extras, const char *folder, int64_t vocab)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *json = sn_tokenizer_json(cx, folder);
    const sn_tokenizer *tokenizer =
        json ? sn_tokenizer_parse(cx, json->data, sn_tensor_count(json)) : NULL;
    if (json && !tokenizer)
        sn_error_within(cx, "its tokenizer");
    if (tokenizer) {
        sn_dict_set_tensor(cx, extras, SN_FILES "tokenizer.json", json);
        sn_dict_set_int(cx, extras, SN_KNOWN_IDS, sn_imin(tokenizer->size, vocab));
    }
    sn_scope_close(cx, scope);
}

static sn_dict *read_extras(sn_ctx *cx, const char *folder, const json_t *config, int64_t vocab)
{
    sn_dict *extras = sn_dict_new(cx);
    read_tokenizer(cx, extras, folder, vocab);
    for (const char *const *name = SN_NAMES("config.json", SN_HUB_COMPANIONS); *name; name++)
        if (sn_exists(sn_path(cx, folder, *name)))
            sn_dict_set_tensor(cx, extras, sn_format(cx, SN_FILES "%s", *name),
                               sn_small_file(cx, sn_path(cx, folder, *name)));
    read_end_ids(cx, extras, config);
    if (sn_dict_kind(extras, SN_FILES "generation_config.json"))
        read_end_ids(cx, extras, sn_json_read(cx, sn_path(cx, folder, "generation_config.json")));
    return extras;
}

sn_module *sn_hub_import(sn_ctx *cx, const char *folder, const sn_lm_open_opts *opts)
{
    json_t *config = sn_json_read(cx, sn_path(cx, folder, "config.json"));
    if (!config)
        return NULL;
    sn_lm_opts o;
    const sn_hub_family *family = sn_hub_read_config(sn_fields_of(cx, config, ""), &o);
    sn_error_within(cx, "config.json");
    const sn_dict *extras = read_extras(cx, folder, config, o.vocab),
                  *tensors = read_tensors(cx, family, folder);
    if (o.head == SN_HEAD_TIED && has_own_head(cx, family, tensors))
        o.head = SN_HEAD_UNTIED;
    sn_apply_open_opts(&o, opts);

    sn_module *model = sn_lm_of_options(cx, o, true);
    load_weights(cx, family, model, tensors);
    sn_dict_merge(cx, sn_module_config(cx, model), "", extras);
    if (!sn_starts_with(sn_error_message(cx), folder))
        sn_error_within(cx, folder);
    return model;
}
