/* The files of a model on disk: their names, and the ways in which a download leaves them hollow.
 */
#ifndef SN_BASE_MODEL_FILES_H
#define SN_BASE_MODEL_FILES_H

#include "base/mapping.h"

#define SN_GENERATION_CONFIG "generation_config.json"
#define SN_HUB_CONFIG "config.json"
#define SN_HUB_WEIGHTS "model.safetensors"
#define SN_HUB_INDEX "model.safetensors.index.json"
#define SN_CHAT_TEMPLATE_FILE "chat_template.jinja"
#define SN_PEFT_CONFIG "adapter_config.json"
#define SN_PEFT_WEIGHTS "adapter_model.safetensors"

/* The files that travel with a model, beside its weights, config.json and tokenizer.json. */
#define SN_HUB_COMPANIONS                                                         \
    "tokenizer_config.json", "special_tokens_map.json", "generation_config.json", \
        SN_CHAT_TEMPLATE_FILE

/* Shell patterns of all the names that the export of a model, or of an adapter, replaces or removes
 * in its folder. The first is the manifest, without which the folder does not load. */
const char *const *sn_exported_names(bool adapter);

bool sn_is_gguf_name(const char *path); /* it ends in ".gguf", in any letter case */
const char *sn_modelfile_path(sn_ctx *cx, const char *gguf_path); /* of Ollama's file beside it */

/* sn_map_path(), which refuses an empty file and a Git LFS pointer as what they are. */
sn_mapping *sn_map_model_file(sn_ctx *cx, const char *path);

#endif
