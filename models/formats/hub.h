/* Hugging Face folders. names.c has what each family calls its tensors and settings, and import.c
 * and export.c read the same tables in the two directions. */
#ifndef SN_NN_MODELS_HUB_H
#define SN_NN_MODELS_HUB_H

#include "base/fields.h"
#include "models/lm.h"

#define SN_HUB_WEIGHTS "model.safetensors"
#define SN_HUB_INDEX "model.safetensors.index.json"
#define SN_HUB_HEAD "lm_head.weight"

/* The files that travel with a model, beside its weights, config.json and tokenizer.json. */
#define SN_HUB_COMPANIONS                                                         \
    "tokenizer_config.json", "special_tokens_map.json", "generation_config.json", \
        "chat_template.jinja"

typedef struct sn_hub_name {
    const char *ours, *theirs; /* of a module, within a block or outside them */
    bool transposed;           /* their matrix is [in, out] */
    int third;                 /* 1 to 3 if it is that part of their last axis */
} sn_hub_name;

typedef enum sn_hub_type {
    SN_HUB_SIZE,
    SN_HUB_REAL,
    SN_HUB_RATE
} sn_hub_type;

typedef struct sn_hub_setting {
    const char *key;
    size_t offset; /* in sn_lm_opts */
    sn_hub_type type;
    double fallback; /* transformers' default; 0 leaves it to ours */
} sn_hub_setting;

typedef struct sn_hub_family {
    sn_arch arch;
    bool tied; /* by default */
    const char *model_type, *architecture;
    const char *prefix, *blocks; /* of all names but the head's, and then of the blocks */
    const char *activation_key;
    const sn_hub_name *names;
    const sn_hub_setting *settings;
    const char *const *refused; /* keys that must be false, null or absent */
    const char *const *buffers; /* within a block: tensors of old files that are no weights */
} sn_hub_family;

extern const sn_hub_family sn_hub_families[]; /* the last has no type */

/* Where one of our parameters lies among their tensors. The name has its prefix. */
sn_hub_name sn_hub_name_of(sn_ctx *cx, const sn_hub_family *family, const char *path);

/* Their tensor's shape, for a parameter of this one. */
sn_dims sn_hub_shape(sn_hub_name name, sn_dims ours);

/* The part of their tensor that is our parameter, laid out as that is. */
sn_tensor *sn_hub_view(sn_ctx *cx, sn_hub_name name, sn_tensor *theirs);

/* The options in a config.json, and the reverse, which sets keys in an object. */
const sn_hub_family *sn_hub_read_config(sn_fields f, sn_lm_opts *o);
void sn_hub_write_config(sn_ctx *cx, const sn_hub_family *family, const sn_lm_opts *opts,
                         json_t *config);

/* `folder` is NULL for a rank that only lends its slices. */
void sn_hub_write_adapter(sn_ctx *cx, const sn_hub_family *family, sn_module *model, sn_dtype dtype,
                          const char *folder);

sn_module *sn_hub_import(sn_ctx *cx, const char *folder, const sn_lm_open_opts *opts);

#endif
