/* From a GGUF file to a blueprint. The weights stay in the mapped file. */
#include "models/gguf/gguf.h"

#include "models/families/family.h"

static sn_dict *our_weights(sn_ctx *cx, const sn_gguf_family *family, sn_module *outline,
                            sn_dict *tensors)
{
    sn_hub_family names;
    sn_hub_layout layout = sn_gguf_layout(cx, family, outline, &names);
    if (family->has_rope_divisors)
        sn_dict_remove_under(tensors, SN_ROPE_DIVISORS);
    sn_dict *weights = sn_place_weights(cx, &layout, tensors, "its header");
    for (int64_t i = 0; i < sn_dict_count(weights) && sn_ok(cx); i++) {
        const char *path = sn_dict_name(weights, i);
        sn_tensor *ours =
            sn_gguf_adapt(cx, family, layout.spec, path, sn_dict_tensor_at(weights, i), true);
        sn_dict_set_tensor(cx, weights, path, ours);
    }
    return weights;
}

static sn_blueprint *import_file(sn_ctx *cx, sn_gguf file, sn_lm_open_opts opts)
{
    sn_settings settings = sn_gguf_read_settings(cx, file);
    sn_apply_open_opts(&settings, opts);
    sn_blueprint *blueprint =
        sn_blueprint_of_settings(cx, settings, sn_gguf_read_tokenizer(cx, file.keys));
    sn_module *outline = sn_lm_outline(cx, blueprint);
    if (!outline)
        return NULL;
    const sn_gguf_family *family = sn_family_of(settings.arch)->gguf;
    blueprint->weights = sn_retain(our_weights(cx, family, outline, file.tensors));
    sn_stop_at_turn_end(cx, blueprint->config, blueprint->codec);
    sn_note_known_ids(cx, blueprint);
    return blueprint;
}

sn_blueprint *sn_gguf_import(sn_ctx *cx, const char *path, sn_lm_open_opts opts)
{
    sn_scope scope = sn_scope_open(cx);
    sn_gguf file = sn_gguf_read(cx, path);
    if (!file.keys)
        return sn_scope_keep(cx, scope, NULL);
    sn_blueprint *blueprint = import_file(cx, file, opts);
    if (blueprint)
        sn_note_imported_folder(cx, blueprint->config, path);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, blueprint);
}
