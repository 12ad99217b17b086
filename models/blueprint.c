/* Blueprints from settings, configs and checkpoints. A language model's config holds either its
 * settings, or under "stack" the xFormers-style JSON that it was made from. */
#include "models/blueprint.h"

#include "base/json.h"
#include "base/model_files.h"
#include "base/utf8.h"
#include "ckpt/restore.h"
#include "models/formats/xformers.h"
#include "models/records.h"
#include "models/settings.h"
#include "models/task.h"
#include "nn/lora.h"
#include "tensor/mapped.h"

#include <string.h>

static void destroy_blueprint(void *object)
{
    sn_blueprint *blueprint = object;
    sn_release(blueprint->spec);
    sn_release(blueprint->config);
    sn_release(blueprint->codec.tokenizer);
    sn_release(blueprint->codec.chat);
    sn_release(blueprint->weights);
    sn_release(blueprint->held);
}

static void parse_template(sn_ctx *cx, sn_blueprint *blueprint)
{
    SN_HOLD(blueprint->codec.chat,
            sn_chat_of_config(cx, blueprint->config, blueprint->codec.tokenizer));
}

void sn_parse_codec(sn_ctx *cx, sn_blueprint *blueprint)
{
    SN_HOLD(blueprint->codec.tokenizer, sn_tokenizer_of_config(cx, blueprint->config));
    parse_template(cx, blueprint);
}

void sn_give_chat_template(sn_ctx *cx, sn_blueprint *blueprint, const char *path)
{
    sn_tensor *file = blueprint && path ? sn_small_file(cx, path) : NULL;
    if (!file)
        return;
    sn_check_utf8(cx, file->data, sn_bytes_of(file));
    sn_dict_set_tensor(cx, blueprint->config, SN_FILES SN_CHAT_TEMPLATE_FILE, file);
    parse_template(cx, blueprint);
    sn_check_chat_template(cx, blueprint->codec.chat);
    sn_error_within(cx, path);
    sn_stop_at_turn_end(cx, blueprint->config, blueprint->codec);
}

static sn_blueprint *new_blueprint(sn_ctx *cx, sn_spec *spec, sn_dict *config)
{
    sn_blueprint *blueprint = sn_alloc(cx, sizeof *blueprint, destroy_blueprint);
    if (!blueprint)
        return NULL;
    blueprint->spec = sn_retain(spec);
    blueprint->config = sn_retain(config);
    sn_describe_task(cx, blueprint);
    sn_parse_codec(cx, blueprint);
    return sn_ok(cx) ? blueprint : NULL;
}

sn_blueprint *sn_blueprint_of_settings(sn_ctx *cx, sn_settings settings, const sn_dict *extras)
{
    sn_spec *spec = sn_spec_of_settings(cx, &settings);
    sn_dict *config = sn_config_of_settings(cx, &settings);
    if (extras)
        sn_dict_merge(cx, config, "", extras);
    return new_blueprint(cx, spec, config);
}

void sn_lengthen(sn_ctx *cx, sn_blueprint *blueprint, int64_t seq)
{
    if (!blueprint || !sn_check_range(cx, "model", "seq", seq, 0, INT64_MAX))
        return;
    sn_body_spec *body = &blueprint->spec->body;
    int64_t own = sn_dict_int(cx, blueprint->config, "seq");
    if (seq <= own)
        return;
    if (sn_has_positional_weights(body)) {
        bool learned = body->embedding.positions == SN_POSITIONS_LEARNED;
        sn_fail(cx, SN_ERR_RANGE, "the model takes at most %s, since %s",
                sn_counted(cx, own, "position"),
                learned ? "it has learned a vector for each"
                        : "its Linformer has a column of E and F for each");
        return;
    }
    if (!SN_CHECK(cx, seq <= SN_MAX_WIDTH, SN_ERR_RANGE, "a model's length is at most %" PRId64,
                  SN_MAX_WIDTH))
        return;
    sn_lengthen_body(body, seq);
    sn_dict_set_int(cx, blueprint->config, "seq", seq);
}

/* xFormers configs */

static void check_language_model(sn_ctx *cx, sn_stacks stacks, bool to_classify)
{
    const sn_stack_plan *stack = stacks.at;
    if (stacks.count != 1)
        sn_fail(cx, SN_ERR_ARGUMENT, "a language model has one stack, but the config has %" PRId64,
                stacks.count);
    if (!stack->attention.causal && !to_classify)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "[0].multi_head_config%s.attention.causal: it must be true, or the model would see "
                "the tokens that it is to predict",
                stack->opts.decoder ? "_masked" : "");
    if (stack->opts.vocab == 0 || stack->opts.seq == 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "[0].position_encoding_config: a language model needs its vocab_size and seq_len");
}

static sn_blueprint *of_stack_json(sn_ctx *cx, const char *text, int64_t length, bool to_classify)
{
    json_t *json = sn_json_parse(cx, text, length);
    sn_stacks stacks = sn_read_xformers(cx, json);
    sn_spec *spec = sn_spec_of_stacks(cx, stacks);
    if (!spec)
        return NULL;
    check_language_model(cx, stacks, to_classify);
    sn_dict *config = sn_dict_new(cx);
    sn_summarise_stacks(cx, config, spec, stacks.notice);
    sn_dict_set_text(cx, config, "stack", sn_json_canonical(cx, json));
    return new_blueprint(cx, spec, config);
}

sn_blueprint *sn_blueprint_of_xformers(sn_ctx *cx, const char *path, bool to_classify)
{
    const sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return NULL;
    sn_blueprint *blueprint = of_stack_json(cx, file->bytes, file->size, to_classify);
    sn_error_within(cx, path);
    if (blueprint && sn_dict_kind(blueprint->config, "notice"))
        sn_notice(cx, "note: %s", sn_dict_text(cx, blueprint->config, "notice"));
    return blueprint;
}

/* Stored configs */

/* Its tensors are copies, so that the model does not keep a whole file mapped for their sake. */
static sn_dict *extras_of(sn_ctx *cx, const sn_dict *config)
{
    sn_dict *extras = sn_dict_new(cx);
    sn_dict_merge(cx, extras, SN_EXTRAS, sn_dict_under(cx, config, SN_EXTRAS));
    for (int64_t i = 0; i < sn_dict_count(extras); i++) {
        sn_tensor *mapped = sn_dict_tensor_at(extras, i);
        if (mapped)
            sn_dict_set_tensor(cx, extras, sn_dict_name(extras, i), sn_clone(cx, mapped));
    }
    return extras;
}

static sn_blueprint *of_base_config(sn_ctx *cx, const sn_dict *config, sn_lm_open_opts opts)
{
    if (!sn_dict_kind(config, "stack")) {
        sn_settings settings = sn_settings_of_config(cx, config);
        sn_apply_open_opts(&settings, opts);
        return sn_blueprint_of_settings(cx, settings, extras_of(cx, config));
    }
    if (opts.dropout != 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT,
                         "the dropout of a model from an xFormers config cannot be changed");
    const char *json = sn_dict_text(cx, config, "stack");
    bool classifies = sn_dict_kind(config, SN_LABELS) != SN_KIND_ABSENT;
    sn_blueprint *blueprint =
        json ? of_stack_json(cx, json, (int64_t)strlen(json), classifies) : NULL;
    if (blueprint) {
        sn_dict_merge(cx, blueprint->config, "", extras_of(cx, config));
        sn_describe_task(cx, blueprint);
        sn_parse_codec(cx, blueprint);
    }
    if (sn_dict_kind(config, "seq")) /* which may have been raised since the JSON was written */
        sn_lengthen(cx, blueprint, sn_dict_int(cx, config, "seq"));
    return sn_ok(cx) ? blueprint : NULL;
}

static sn_blueprint *of_config(sn_ctx *cx, const sn_dict *config, sn_lm_open_opts opts)
{
    sn_blueprint *blueprint = of_base_config(cx, config, opts);
    if (!blueprint)
        return NULL;
    sn_dict_merge(cx, blueprint->config, SN_LORA_PREFIX, sn_dict_under(cx, config, SN_LORA_PREFIX));
    return sn_ok(cx) ? blueprint : NULL;
}

sn_blueprint *sn_blueprint_of_config(sn_ctx *cx, const sn_dict *config)
{
    if (sn_dict_kind(config, SN_INSERTED_KEY))
        return SN_REFUSE(
            cx, SN_ERR_UNSUPPORTED,
            "the config is that of a model with inserted layers, %s, which only its "
            "program can make; for the stock model, remove the entry \"" SN_INSERTED_KEY
            "\" from a copy",
            sn_describe_entry(cx, config, SN_INSERTED_KEY));
    return of_config(cx, config, (sn_lm_open_opts){0});
}

#define OPEN_IT_THERE "the program that wrote it can open it with sn_module_load()"

/* A checkpoint of release 1.0 shows a user's layer by its weights alone. */
static void advise_on_extra_weights(sn_ctx *cx, const sn_dict *expected, const sn_dict *weights)
{
    if (sn_error(cx) == SN_ERR_STATE && sn_dict_count(weights) > sn_dict_count(expected))
        sn_error_advise(cx, "if that was added to a stock model, " OPEN_IT_THERE);
}

sn_blueprint *sn_blueprint_of_checkpoint(sn_ctx *cx, const sn_dict *content, sn_lm_open_opts opts)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *config = sn_dict_under(cx, content, SN_CONFIG_PREFIX);
    if (!sn_dict_kind(config, "arch") && !sn_dict_kind(config, "stack"))
        sn_fail(cx, SN_ERR_FORMAT, "it holds no language model; " OPEN_IT_THERE);
    if (sn_dict_kind(content, SN_ADDED_LAYER_KEY))
        sn_fail(cx, SN_ERR_UNSUPPORTED, "its model has the added layer %s; " OPEN_IT_THERE,
                sn_describe_entry(cx, content, SN_ADDED_LAYER_KEY));
    sn_blueprint *blueprint = of_config(cx, config, opts);
    sn_dict *weights = sn_dict_under(cx, content, SN_WEIGHTS_PREFIX);
    const sn_dict *expected = sn_module_params(cx, sn_lm_outline(cx, blueprint));
    if (blueprint && sn_check_saved(cx, expected, weights, NULL)) {
        blueprint->weights = sn_retain(weights);
        const sn_dict *origin = sn_dict_under(cx, config, SN_ORIGIN_PREFIX); /* of these weights */
        sn_dict_merge(cx, blueprint->config, SN_ORIGIN_PREFIX, origin);
        sn_infer_trained_on(cx, blueprint->config, content);
    } else if (expected) {
        advise_on_extra_weights(cx, expected, weights);
    }
    return sn_scope_keep(cx, scope, blueprint);
}
