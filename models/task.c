/* The labels in a model's config, and turning a blueprint into a classifier's. */
#include "models/task.h"

#include "base/json.h"
#include "data/labelled.h"

#include <string.h>

#define LONGEST_DEFAULT_TEXT 512

const char *const sn_pooling_names[] = {"mean", "first", "last", "max", NULL};

void sn_set_labels(sn_ctx *cx, sn_dict *config, const char *const *labels)
{
    json_t *list = sn_json_root(cx, json_array());
    for (; *labels; labels++)
        sn_json_append(cx, list, sn_json_string(cx, *labels));
    sn_dict_set_text(cx, config, SN_LABELS, sn_json_line(cx, list));
}

const char *const *sn_labels_in(sn_ctx *cx, const sn_dict *config)
{
    const char *text = sn_dict_kind(config, SN_LABELS) ? sn_dict_text(cx, config, SN_LABELS) : NULL;
    if (!text)
        return NULL;
    const json_t *list = sn_json_parse(cx, text, (int64_t)strlen(text));
    size_t count = json_array_size(list);
    const char **labels = sn_array(cx, (int64_t)count + 1, sizeof *labels);
    bool is_sound = labels && count >= 2 && count <= SN_MAX_CLASSES;
    for (size_t i = 0; is_sound && i < count; i++) {
        labels[i] = json_string_value(json_array_get(list, i));
        is_sound = labels[i] != NULL;
    }
    if (!is_sound)
        return SN_REFUSE(cx, SN_ERR_FORMAT, SN_LABELS " must be a list of 2 to %d names",
                         SN_MAX_CLASSES);
    return labels;
}

void sn_describe_task(sn_ctx *cx, sn_blueprint *blueprint)
{
    const char *const *labels = sn_labels_in(cx, blueprint->config);
    int64_t classes = 0;
    while (labels && labels[classes])
        classes++;
    blueprint->spec->head.classes = classes;
}

void sn_make_classifier(sn_ctx *cx, sn_blueprint *blueprint, const char *const *labels)
{
    sn_set_labels(cx, blueprint->config, labels);
    sn_describe_task(cx, blueprint);
    sn_dict_remove_under(blueprint->weights, "classifier.");
}

int64_t sn_text_length(sn_ctx *cx, const sn_dict *config)
{
    int64_t seq = sn_dict_int(cx, config, "seq");
    if (sn_dict_kind(config, SN_TEXT_LENGTH))
        return sn_imin(seq, sn_dict_int(cx, config, SN_TEXT_LENGTH));
    return sn_imin(seq, LONGEST_DEFAULT_TEXT);
}
