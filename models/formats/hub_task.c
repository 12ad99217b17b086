/* What a Hugging Face folder's model is for: the labels of a classifier, and the way in which
 * sentence-transformers makes one vector of a text. */
#include "data/labelled.h"
#include "models/formats/hub.h"
#include "models/task.h"
#include "tensor/mapped.h"

#include <string.h>

#define MODULES_FILE "modules.json"
#define PROMPTS_FILE "config_sentence_transformers.json"
#define TOKENIZER_SETTINGS "tokenizer_config.json"
#define LENGTH_KEY "model_max_length" /* of those */
#define LENGTH_FILE "sentence_bert_config.json"

/* Classifiers */

bool sn_hub_is_classifier(const json_t *config)
{
    const json_t *classes = json_object_get(config, "architectures");
    const char *name = json_string_value(json_array_get(classes, 0));
    return name && sn_ends_with(name, "ForSequenceClassification");
}

static void read_labels(sn_ctx *cx, json_t *file, sn_dict *extras)
{
    sn_fields config = sn_fields_of(cx, file, SN_HUB_CONFIG);
    sn_field_choice(config, "problem_type", SN_NAMES("single_label_classification"), 0);
    sn_fields by_id = sn_field_object(config, "id2label");
    int64_t count = (int64_t)json_object_size(by_id.object);
    if (!by_id.object)
        count = sn_field_int(config, "num_labels", 0, INT32_MAX, 2);
    if (count < 2 || count > SN_MAX_CLASSES)
        sn_field_error(config, "id2label", "it has %s, but a classifier needs 2 to %d%s",
                       sn_counted(cx, count, "label"), SN_MAX_CLASSES,
                       count == 1 ? "; regression is not supported" : "");
    const char **labels = sn_array(cx, count + 1, sizeof *labels);
    for (int64_t i = 0; labels && i < count; i++) {
        const char *id = sn_format(cx, "%" PRId64, i);
        if (by_id.object)
            sn_need_fields(by_id, SN_NAMES(id));
        labels[i] = sn_field_text(by_id, id, sn_format(cx, "LABEL_%s", id));
    }
    if (sn_ok(cx))
        sn_set_labels(cx, extras, labels);
}

void sn_hub_write_task(sn_ctx *cx, json_t *config, const sn_hub_family *family, sn_module *model)
{
    const char *const *labels = sn_labels_in(cx, model->config);
    if (!labels)
        return;
    sn_json_set(cx, config, "architectures", json_pack("[s]", family->classifier));
    sn_json_set(cx, config, "problem_type", json_string("single_label_classification"));
    json_object_del(config, "num_labels");
    json_object_del(config, "_num_labels");
    json_t *by_id = sn_json_set(cx, config, "id2label", json_object());
    json_t *by_name = sn_json_set(cx, config, "label2id", json_object());
    for (int i = 0; labels[i]; i++) {
        sn_json_set(cx, by_id, sn_format(cx, "%d", i), json_string(labels[i]));
        sn_json_set(cx, by_name, labels[i], json_integer(i));
    }
}

static void read_classifier_length(sn_ctx *cx, const char *folder, sn_dict *extras)
{
    const char *path = sn_path(cx, folder, TOKENIZER_SETTINGS);
    const json_t *settings = sn_exists(path) ? sn_json_read(cx, path) : NULL;
    json_int_t length = json_integer_value(json_object_get(settings, LENGTH_KEY));
    if (length > 0 && length <= SN_MAX_WIDTH) /* a huge one stands for no limit */
        sn_dict_set_int(cx, extras, SN_TEXT_LENGTH, length);
}

void sn_hub_write_text_length(sn_ctx *cx, const char *folder, const sn_dict *config)
{
    const char *path = sn_path(cx, folder, TOKENIZER_SETTINGS);
    json_t *settings = sn_json_root(cx, json_object());
    const sn_tensor *written = sn_exists(path) ? sn_small_file(cx, path) : NULL;
    if (written)
        settings = sn_json_parse_to_rewrite(cx, written->data, sn_bytes_of(written));
    sn_json_set(cx, settings, LENGTH_KEY, json_integer(sn_text_length(cx, config)));
    sn_json_write(cx, path, settings);
}

/* sentence-transformers */

/* Older files have a flag for each mode, and newer ones name it. */
static const char *pooling_in(sn_fields config)
{
    const char *const *flags = SN_NAMES("pooling_mode_mean_tokens", "pooling_mode_cls_token",
                                        "pooling_mode_lasttoken", "pooling_mode_max_tokens");
    sn_refuse_fields(
        config, SN_NAMES("pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens"));
    int mode =
        sn_field_choice(config, "pooling_mode", SN_NAMES("mean", "cls", "lasttoken", "max"), -1);
    for (int i = 0; flags[i]; i++) {
        if (!sn_field_flag(config, flags[i], false))
            continue;
        if (mode >= 0 && mode != i)
            sn_field_error(config, flags[i], "several kinds of pooling at once are not supported");
        mode = i;
    }
    return sn_pooling_names[mode < 0 ? SN_POOL_MEAN : mode];
}

static void read_module(sn_ctx *cx, const char *folder, sn_fields module, sn_dict *extras)
{
    const char *type = sn_field_text(module, "type", "");
    const char *path = sn_field_text(module, "path", "");
    if (strstr(path, ".."))
        sn_field_error(module, "path", "it leads out of the folder");
    if (sn_ends_with(type, ".Pooling")) {
        const char *file = sn_path(cx, sn_path(cx, folder, path), SN_HUB_CONFIG);
        sn_fields config = sn_fields_of(cx, sn_json_read(cx, file), file);
        sn_dict_set_text(cx, extras, SN_POOLING, pooling_in(config));
    } else if (sn_ends_with(type, ".Normalize")) {
        sn_dict_set_int(cx, extras, SN_UNIT_LENGTH, 1);
    } else if (!sn_ends_with(type, ".Transformer")) {
        sn_dict_set_text(
            cx, extras, SN_NO_EMBEDDING,
            sn_format(cx, "its " MODULES_FILE " has a module of the type %.80s", type));
    }
}

static void read_length(sn_ctx *cx, const char *path, sn_dict *extras)
{
    sn_fields config = sn_fields_of(cx, sn_json_read(cx, path), LENGTH_FILE);
    int64_t length = sn_hub_size(config, "max_seq_length", 0);
    if (length > 0)
        sn_dict_set_int(cx, extras, SN_TEXT_LENGTH, length);
    if (sn_field_flag(config, "do_lower_case", false))
        sn_dict_set_int(cx, extras, SN_LOWER_CASE, 1);
}

static void read_default_prompt(sn_ctx *cx, const char *path, sn_dict *extras)
{
    const json_t *config = sn_json_read(cx, path);
    const char *name = json_string_value(json_object_get(config, "default_prompt_name"));
    if (name && json_string_length(json_object_get(json_object_get(config, "prompts"), name)) > 0)
        sn_dict_set_text(
            cx, extras, SN_NO_EMBEDDING,
            "its " PROMPTS_FILE
            " has a default_prompt_name; remove that, and put the prompt before each text");
}

void sn_hub_read_task(sn_ctx *cx, const char *folder, json_t *config, sn_dict *extras)
{
    if (sn_hub_is_classifier(config)) {
        read_labels(cx, config, extras);
        read_classifier_length(cx, folder, extras);
    }
    const char *path = sn_path(cx, folder, MODULES_FILE);
    if (!sn_exists(path))
        return;
    const json_t *modules = sn_json_read(cx, path);
    if (modules && !json_is_array(modules))
        sn_fail(cx, SN_ERR_FORMAT, MODULES_FILE " is %s, but must be a list",
                sn_json_kind(modules));
    for (size_t i = 0; i < json_array_size(modules); i++)
        read_module(cx, folder, sn_fields_of(cx, json_array_get(modules, i), MODULES_FILE), extras);
    if (sn_exists(sn_path(cx, folder, LENGTH_FILE)))
        read_length(cx, sn_path(cx, folder, LENGTH_FILE), extras);
    if (sn_exists(sn_path(cx, folder, PROMPTS_FILE)))
        read_default_prompt(cx, sn_path(cx, folder, PROMPTS_FILE), extras);
}
