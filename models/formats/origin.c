/* Where a model's weights came from, and so which base its adapters name. */
#include "models/formats/hub.h"
#include "models/held.h"
#include "models/new_tokens.h"
#include "nn/lora.h"
#include "tensor/mapped.h"

#include <string.h>

/* Of an imported folder that lay in the Hugging Face cache. nn/lora.h has the other keys. */
#define ORIGIN_NAME SN_ORIGIN_PREFIX "name"
#define ORIGIN_REVISION SN_ORIGIN_PREFIX "revision"

#define ADVICE                                                                                 \
    "name the model that it was trained on with --base, after exporting that in f32 if it is " \
    "a run; or leave out --adapter, to export the whole model"

/* Recording */

static sn_base_model base_in_folder(sn_ctx *cx, const char *folder)
{
    const char *path = sn_real_path(cx, folder);
    const char *name = sn_name_on_hub(cx, path);
    if (!name)
        return (sn_base_model){.name = path};
    return (sn_base_model){.name = name, .revision = sn_base_name(path)};
}

void sn_note_imported_folder(sn_ctx *cx, sn_dict *config, const char *folder)
{
    sn_dict_set_text(cx, config, SN_ORIGIN_PATH, sn_real_path(cx, folder));
    sn_base_model base = base_in_folder(cx, folder);
    if (base.revision) {
        sn_dict_set_text(cx, config, ORIGIN_NAME, base.name);
        sn_dict_set_text(cx, config, ORIGIN_REVISION, base.revision);
    }
}

void sn_note_init_of_run(sn_ctx *cx, sn_dict *config, const sn_dict *checkpoint)
{
    bool has_origin = sn_dict_kind(config, SN_ORIGIN_PATH) || sn_dict_kind(config, SN_ORIGIN_INIT);
    bool has_adapters = sn_lora_of_config(cx, config).rank != 0;
    if (has_adapters && !has_origin && sn_dict_kind(checkpoint, "notes.init") == SN_KIND_TEXT)
        sn_dict_set_text(cx, config, SN_ORIGIN_INIT, sn_dict_text(cx, checkpoint, "notes.init"));
}

/* Comparing by value */

/* The part in which a stored model differs from the one under the adapters, or NULL. */
static const char *difference_from(sn_ctx *cx, const sn_hub_layout *ours, const sn_blueprint *base)
{
    const char *difference = sn_spec_difference(ours->spec, base->spec);
    if (difference)
        return difference;
    for (int64_t i = 0; i < sn_dict_count(ours->params); i++) {
        const char *path = sn_dict_name(ours->params, i);
        if (!sn_dict_kind(base->weights, path))
            return path;
        sn_tensor *stored = sn_dict_tensor(cx, base->weights, path);
        sn_tensor *param = sn_dict_tensor_at(ours->params, i);
        if (!sn_equals_original(cx, ours->config, param, stored))
            return path;
    }
    return NULL;
}

static void check_base(sn_ctx *cx, const sn_hub_layout *ours, const char *path)
{
    if (!sn_ok(cx))
        return;
    sn_scope scope = sn_scope_open(cx);
    sn_blueprint *base = sn_blueprint_open(cx, path, (sn_lm_open_opts){0});
    if (sn_lora_of_config(cx, ours->config).token_ids)
        sn_grow_vocab(cx, base, ours->spec->body.embedding.vocab);
    sn_error_within(cx, "the adapter's base, which --base can change");
    const char *difference = base ? difference_from(cx, ours, base) : NULL;
    if (difference)
        sn_fail(cx, SN_ERR_STATE, "the adapter's base is not %s, which differs in %s; " ADVICE,
                path, difference);
    sn_scope_close(cx, scope);
}

/* Choosing */

static const char *text_or_null(sn_ctx *cx, const sn_dict *config, const char *key)
{
    return sn_dict_kind(config, key) ? sn_dict_text(cx, config, key) : NULL;
}

static bool is_hub_folder(sn_ctx *cx, const char *path)
{
    return sn_exists(sn_path(cx, path, SN_HUB_CONFIG));
}

static sn_base_model given_base(sn_ctx *cx, const sn_hub_layout *ours, const char *given)
{
    if (!sn_exists(given)) {
        sn_notice(cx, "note: --base %s is not on disk, so it is named without being checked",
                  given);
        return (sn_base_model){.name = given};
    }
    if (!is_hub_folder(cx, given))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--base %s is no Hugging Face folder, so PEFT could not load it; export it in f32, "
                "and name that folder",
                given);
    check_base(cx, ours, given);
    return base_in_folder(cx, given);
}

static sn_base_model imported_base(sn_ctx *cx, const sn_hub_layout *ours, const sn_dict *config)
{
    const char *path = sn_dict_text(cx, config, SN_ORIGIN_PATH);
    const char *name = text_or_null(cx, config, ORIGIN_NAME);
    if (!sn_ok(cx))
        return (sn_base_model){0};
    if (sn_is_gguf_name(path))
        sn_notice(
            cx,
            "note: the adapter's base is the GGUF file %s, which Sennit loads and PEFT does not",
            path);
    if (sn_exists(path))
        check_base(cx, ours, path);
    else if (!name)
        sn_notice(cx,
                  "note: the adapter names its base as %s, which is no longer there; --base names "
                  "another",
                  path);
    return (sn_base_model){.name = name ? name : path,
                           .revision = text_or_null(cx, config, ORIGIN_REVISION)};
}

/* `init` may be NULL. It may be relative to another working folder, so it counts only if it checks.
 */
static sn_base_model base_from_init(sn_ctx *cx, const sn_hub_layout *ours, const char *init)
{
    if (init && sn_exists(init)) {
        check_base(cx, ours, init);
        if (is_hub_folder(cx, init))
            return base_in_folder(cx, init);
    }
    sn_notice(cx, "note: the adapter names no base, since no Hugging Face folder of it is known; "
                  "AutoPeftModelForCausalLM needs one, which --base gives");
    return (sn_base_model){0};
}

/* The origin by its name or its path, or NULL. */
static const char *origin_of(sn_ctx *cx, const sn_dict *config)
{
    for (const char *const *key = SN_NAMES(ORIGIN_NAME, SN_ORIGIN_PATH, SN_ORIGIN_INIT); *key;
         key++)
        if (sn_dict_kind(config, *key))
            return sn_dict_text(cx, config, *key);
    return NULL;
}

sn_base_model sn_base_of_adapter(sn_ctx *cx, const sn_hub_layout *layout, const sn_dict *config,
                                 const char *given)
{
    const char *origin = origin_of(cx, config);
    const char *change = text_or_null(cx, config, SN_ORIGIN_CHANGED);
    if (origin && change) {
        bool names_another = given && (sn_exists(given) || strcmp(given, origin) != 0);
        if (!names_another)
            sn_fail(cx, SN_ERR_STATE,
                    "the adapter's base is no longer %s, since %s changed those weights; " ADVICE,
                    origin, change);
    }
    if (given)
        return given_base(cx, layout, given);
    if (sn_dict_kind(config, SN_ORIGIN_PATH))
        return imported_base(cx, layout, config);
    return base_from_init(cx, layout, origin);
}
