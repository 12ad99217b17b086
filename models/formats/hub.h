/* Hugging Face folders. Each family says what transformers calls its settings and its modules, and
 * import and export use the same description in the two directions. */
#ifndef SN_MODELS_FORMATS_HUB_H
#define SN_MODELS_FORMATS_HUB_H

#include "base/fields.h"
#include "base/model_files.h"
#include "models/blueprint.h"
#include "models/placement.h"

/* One of our modules and theirs, whose parameters are called "weight" and "bias" on both sides.
 * Rows of a table that name the same module of theirs are fused in it, in the table's order.
 * They describe one tensor, so it is an error if they differ in `transposed` or `by_head`. */
typedef struct sn_hub_module {
    const char *ours, *theirs;
    bool transposed; /* their matrix is [in, out] */
    bool by_head;    /* the fused modules take turns, a key head at a time */
} sn_hub_module;

/* A second spelling of a key of config.json. As in transformers, it wins if both are there. */
typedef struct sn_hub_alias {
    const char *key, *alias;
} sn_hub_alias;

extern const sn_hub_alias
    sn_gpt_aliases[]; /* of the families that spell their sizes as GPT-2 does */

typedef struct sn_hub_family {
    const char *model_type;   /* in config.json */
    const char *architecture; /* the class that loads it */
    const char *classifier;   /* and the one that loads it with classes */

    /* Between config.json and the settings, whose `arch` is set. A setting that is left at zero
     * gets the family's default. Export is refused if what was written reads back as another spec.
     */
    void (*read_config)(sn_fields config, sn_settings *settings);
    void (*write_config)(sn_fields config, const sn_settings *settings);

    const sn_hub_alias *aliases; /* ending with {0}; or NULL */

    /* Shell patterns of its own keys that change nothing. Other keys that it does not read are
     * named in a notice. */
    const char *const *harmless;

    /* Of all names but the head's, which a file without a head may leave out; or NULL. */
    const char *prefix;

    const char *blocks; /* their list of blocks, with the prefix */

    /* Each table ends with {0}. */
    const sn_hub_module *outer_modules; /* "tokens", "norm", "head" and the like, in full */
    const sn_hub_module *block_modules; /* by their names within a block */

    const char *const *buffers; /* within a block, tensors of old files that are no weights */
    const char *const *unused;  /* shell patterns of other tensors to pass over; or NULL */
} sn_hub_family;

/* hub_config.c: the kinds of value in config.json, for the families to read and write */

int64_t sn_hub_size(sn_fields config, const char *key, int64_t fallback);

/* For a key in which null says "none", and is 0 here; `fallback` is for one that is absent. */
int64_t sn_hub_size_or_none(sn_fields config, const char *key, int64_t fallback);

sn_activation sn_hub_activation(sn_fields config, const char *key); /* NONE if it is absent */
sn_head sn_hub_head(sn_fields config, sn_head fallback);            /* "tie_word_embeddings" */

/* A rate that overrides settings->dropout, which must have been read. */
double sn_hub_own_dropout(sn_fields config, const char *key, double fallback,
                          const sn_settings *settings);

void sn_hub_put_size(sn_fields config, const char *key, int64_t value);
void sn_hub_put_size_or_none(sn_fields config, const char *key, int64_t value);
void sn_hub_put_flag(sn_fields config, const char *key, bool value);
void sn_hub_put_real(sn_fields config, const char *key, double value);
void sn_hub_put_activation(sn_fields config, const char *key, sn_activation activation);
void sn_hub_put_head(sn_fields config, sn_head head);
void sn_hub_put_own_dropout(sn_fields config, const char *key, double rate,
                            const sn_settings *settings);

typedef struct sn_hub_config {
    sn_settings settings;
    const char *unknown_keys; /* with commas between, or NULL */
} sn_hub_config;

/* A whole config.json, through its family. Writing sets keys in an object that may have others, and
 * leaves none of those that would contradict them. */
sn_hub_config sn_hub_read_config(sn_ctx *cx, json_t *config);
void sn_hub_write_config(sn_ctx *cx, json_t *config, const sn_settings *settings);

/* hub_positions.c: RoPE and sliding windows */

/* What a family calls RoPE's keys beside the sizes, and their values if they are absent. */
typedef struct sn_hub_rope_keys {
    const char *base_key, *share_key;
    double base;
    double share; /* of each head that turns; 0 in a family that always turns all of it */
} sn_hub_rope_keys;

/* The sizes must have been read. Writing uses the older spelling, which every version reads. */
void sn_hub_read_rope(sn_fields config, sn_hub_rope_keys keys, sn_settings *settings);
void sn_hub_write_rope(sn_fields config, sn_hub_rope_keys keys, const sn_settings *settings);

/* From an object such as "rope_scaling", whose other keys it refuses. */
sn_rope_scaling sn_hub_rope_scaling(sn_fields rope);

/* A pattern of layers, as sn_settings has them, that is all "0" and is to be changed. */
char *sn_hub_new_pattern(sn_ctx *cx, const sn_settings *settings);

/* Gives this sliding window to the layers that "layer_types" names, or without it to those of the
 * pattern `fallback`. */
void sn_hub_read_layer_types(sn_fields config, int64_t window, const char *fallback,
                             sn_settings *settings);
void sn_hub_write_layer_types(sn_fields config, const sn_settings *settings);

/* hub_keys.c: the keys that no family reads */

void sn_hub_need_true(sn_fields config, const char *key); /* or absent */

/* Refuses the keys that would change the function of a model of any family, unless its own has read
 * them; or removes them. The fields are tracked. */
void sn_hub_check_common_keys(sn_fields config, const sn_hub_family *family,
                              const sn_settings *settings);
void sn_hub_remove_common_keys(sn_fields config);

/* Of tracked fields, the unread ones that are not known to be harmless; NULL if there are none. */
const char *sn_hub_unknown_keys(sn_fields config, const sn_hub_family *family);

/* hub_names.c */

/* A model, or its outline, as its family lays it out in a file. */
typedef struct sn_hub_layout {
    const sn_hub_family *family;
    const sn_spec *spec;
    const sn_dict *params; /* without those of adapters */
    const sn_dict *config; /* the model's, in an export */
} sn_hub_layout;

/* Where the parameter at a path lies. One that has no place there is an error. */
sn_placement sn_hub_place(sn_ctx *cx, const sn_hub_layout *layout, const char *path);

/* Their name for a module outside the blocks, such as "head"; "" if the family has none. */
const char *sn_hub_outer_name(const sn_hub_family *family, const char *ours);

/* Their name for the module whose matrix lies there. */
const char *sn_their_module(sn_ctx *cx, const sn_placement *matrix);

/* Where our rows lie in a LoRA factor B [their out, rank] of that matrix. */
sn_placement sn_rows_of_factor(const sn_placement *matrix, int64_t rank);

/* fused_adapters.c */

typedef struct sn_fused_adapter {
    sn_placement matrix; /* the place of the first of our matrices that it adapts */
    const char *path;    /* of that one */
    sn_tensor *a;        /* [parts * rank, in] */
    sn_tensor *b;        /* [their out, parts * rank] */
} sn_fused_adapter;

/* One for each of their matrices that has adapters, ending with {0}. They are float32, and are
 * known to fit in `dtype`. */
const sn_fused_adapter *sn_fuse_adapters(sn_ctx *cx, const sn_hub_layout *layout, sn_module *model,
                                         sn_dtype dtype);

/* hub_task.c: what a folder says its model is for */

bool sn_hub_is_classifier(const json_t *config);

/* Adds the labels of a classifier, and the pooling of a sentence-transformers folder, to the extras
 * of a config. */
void sn_hub_read_task(sn_ctx *cx, const char *folder, json_t *config, sn_dict *extras);
/* Puts the length to which a classifier cuts texts among the tokenizer's settings in a folder. */
void sn_hub_write_text_length(sn_ctx *cx, const char *folder, const sn_dict *config);
void sn_hub_write_task(sn_ctx *cx, json_t *config, const sn_hub_family *family, sn_module *model);

/* hub_cache.c. Each is NULL if there is none. */

const char *sn_name_on_hub(sn_ctx *cx, const char *real_path); /* of a snapshot, as maker/model */

/* The snapshot of a branch or a revision: in a model's folder of the cache, or by its name. */
const char *sn_snapshot_in(sn_ctx *cx, const char *repository, const char *revision);
const char *sn_cached_snapshot(sn_ctx *cx, const char *name, const char *revision);

/* origin.c */

/* These note a model's origin in its config: the folder that it was imported from, or for a
 * checkpoint of adapters that has no origin, what its run was started from. */
void sn_note_imported_folder(sn_ctx *cx, sn_dict *config, const char *folder);
void sn_note_init_of_run(sn_ctx *cx, sn_dict *config, const sn_dict *checkpoint);

typedef struct sn_base_model {
    const char *name;     /* on the hub, or a path; NULL if it is not known */
    const char *revision; /* on the hub, or NULL */
} sn_base_model;

/* The base for a model's adapters to name: `given`, or if that is NULL the origin. It is an error
 * if it is known to differ from the weights under them, and one that is on disk is compared by
 * value. */
sn_base_model sn_base_of_adapter(sn_ctx *cx, const sn_hub_layout *layout, const sn_dict *config,
                                 const char *given);

/* hub_import.c, hub_export.c, peft_import.c and peft_export.c */

/* Our parameters, as views of a file's tensors, all of which must be accounted for. Errors blame
 * the `description` for the shapes. */
sn_dict *sn_place_weights(sn_ctx *cx, const sn_hub_layout *layout, const sn_dict *tensors,
                          const char *description);

void sn_note_known_ids(sn_ctx *cx, sn_blueprint *blueprint); /* by its tokenizer */

/* For a model of one of the families, whose options have been checked. Returns why transformers has
 * no such model, or NULL. */
const char *sn_hub_export(sn_ctx *cx, sn_module *model, const char *folder, sn_export_opts opts);

sn_blueprint *sn_hub_import(sn_ctx *cx, const char *folder, sn_lm_open_opts opts);

/* Has a model carry the tokenizer, the chat template and the end tokens of a folder, as far as that
 * has them. */
void sn_hub_take_tokenizer(sn_ctx *cx, sn_blueprint *blueprint, const char *folder);

bool sn_is_adapter_folder(sn_ctx *cx, const char *path);
sn_blueprint *sn_peft_import(sn_ctx *cx, const char *folder, sn_lm_open_opts opts);

#define SN_PEFT_PREFIX "base_model.model." /* of its tensors */

/* `folder` is NULL for a rank that only lends its shards. */
void sn_peft_write(sn_ctx *cx, const sn_hub_layout *layout, sn_module *model, sn_base_model base,
                   sn_dtype dtype, const char *folder);

/* peft_tokens.c */

/* Adds a model's trained token rows, if it has any, to the tensors and the config of an adapter. */
void sn_peft_put_token_rows(sn_ctx *cx, const sn_hub_layout *layout, sn_module *model,
                            sn_dtype dtype, sn_dict *tensors, json_t *config);

/* The ids that an adapter trains, or NULL. The base's vocabulary grows to have them. */
sn_tensor *sn_peft_token_ids(sn_fields config, sn_blueprint *base);

/* Adds their rows to the base's `weights`, and the names of their tensors to `used`. */
void sn_peft_take_token_rows(sn_ctx *cx, const sn_hub_layout *layout, const sn_dict *tensors,
                             const sn_tensor *ids, sn_dict *weights, sn_dict *used);

#endif
