/* What a model is for, beyond continuing text. A config says so in its extras, which travel with
 * it: the labels of a classifier, and how a text becomes one vector. */
#ifndef SN_MODELS_TASK_H
#define SN_MODELS_TASK_H

#include "models/blueprint.h"

#define SN_LABELS SN_EXTRAS "labels"           /* a JSON list of names */
#define SN_TEXT_LENGTH SN_EXTRAS "text_length" /* the tokens to which a text is cut */

/* Of a sentence-transformers folder */
#define SN_POOLING SN_EXTRAS "pooling"
#define SN_UNIT_LENGTH SN_EXTRAS "unit_length"
#define SN_LOWER_CASE SN_EXTRAS "lower_case"
#define SN_NO_EMBEDDING SN_EXTRAS "no_embedding" /* why its vectors cannot be made */

extern const char *const sn_pooling_names[];

/* Lists of labels end with NULL. One that is read is in the current scope, and NULL if the config
 * has none. */
void sn_set_labels(sn_ctx *cx, sn_dict *config, const char *const *labels);
const char *const *sn_labels_in(sn_ctx *cx, const sn_dict *config);

/* Gives the spec the classes that the config names. */
void sn_describe_task(sn_ctx *cx, sn_blueprint *blueprint);

/* Puts a fresh classifier in place of the head that the model has. */
void sn_make_classifier(sn_ctx *cx, sn_blueprint *blueprint, const char *const *labels);

int64_t sn_text_length(sn_ctx *cx, const sn_dict *config); /* with its default */

#endif
