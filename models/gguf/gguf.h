/* Models in GGUF files, as llama.cpp and Ollama run them. Each family says what llama.cpp calls it
 * and can do with it, and import and export use that description in the two directions. */
#ifndef SN_MODELS_GGUF_GGUF_H
#define SN_MODELS_GGUF_GGUF_H

#include "ckpt/gguf.h"
#include "models/formats/hub.h"

typedef struct sn_gguf_family {
    const char *architecture;
    const sn_hub_module *block_modules; /* ending with {0}; NULL for those of Llama */

    /* llama.cpp turns neighbouring channels where we turn halves. So within a head of q and of k,
     * its row 2i is our row i, and its row 2i + 1 is ours of the second half. */
    bool interleaves_rope;

    /* What llama.cpp reads for this architecture, beside the sizes that all have */
    bool has_head_size, has_partial_rope, has_sliding_window;
    bool has_optional_biases, has_rope_divisors;
    bool has_layer_norms, has_learned_positions, needs_own_head;

    /* Optional: its own keys, whose names are without the architecture's. */
    void (*read_keys)(sn_fields keys, sn_settings *settings);
    void (*write_keys)(sn_fields keys, const sn_settings *settings);
} sn_gguf_family;

/* names.c */

extern const sn_hub_module sn_gguf_fused_qkv_modules[]; /* of GPT-2 and its like */

/* A model or an outline, as a GGUF file lays it out. It borrows `names`, which this fills in. */
sn_hub_layout sn_gguf_layout(sn_ctx *cx, const sn_gguf_family *family, sn_module *model,
                             sn_hub_family *names);

/* A parameter as the file has it; or with `reading`, as we have it. For a LoRA factor B, `path` is
 * that of its matrix. */
sn_tensor *sn_gguf_adapt(sn_ctx *cx, const sn_gguf_family *family, const sn_spec *spec,
                         const char *path, sn_tensor *tensor, bool reading);

/* settings.c */

/* Only the names and the shapes of the tensors are read, but for SN_ROPE_DIVISORS. */
sn_settings sn_gguf_read_settings(sn_ctx *cx, sn_gguf file);
void sn_gguf_write_settings(sn_ctx *cx, json_t *keys, const sn_settings *settings);

/* rope.c: Llama 3's scaling of RoPE travels as a tensor with a divisor for each frequency. */

#define SN_ROPE_DIVISORS "rope_freqs.weight"

sn_tensor *sn_rope_divisors(sn_ctx *cx, const sn_settings *settings);

/* A scaling that gives these divisors, for the RoPE of these settings. */
sn_rope_scaling sn_rope_scaling_of(sn_ctx *cx, const sn_settings *settings, sn_tensor *divisors);

/* splitting.c: the names by which llama.cpp knows how a byte-level tokenizer splits text */

/* Sets the normalizer and the pre-tokenizer of a tokenizer.json, and its "ignore_merges". */
void sn_gguf_apply_splitting(sn_ctx *cx, const char *name, json_t *tokenizer_json);
const char *sn_gguf_splitting_of(sn_ctx *cx, const json_t *tokenizer_json); /* or NULL */

/* read_tokenizer.c and write_tokenizer.c */

#define SN_GGUF_TOKENIZER "tokenizer.ggml." /* before its keys */
#define SN_GGUF_CHAT_TEMPLATE "tokenizer.chat_template"
#define SN_GGUF_END_KEYS SN_NAMES("eos_token_id", "eot_token_id", "eom_token_id")
#define SN_SPACE_MARK "\xe2\x96\x81" /* for which SentencePiece's tokens have a space */

/* llama.cpp drops the white space after special tokens in a model of this name. */
#define SN_GGUF_STRIPPING_NAME "Phi-3"

typedef enum sn_token_type {
    SN_TOKEN_NORMAL = 1,
    SN_TOKEN_UNKNOWN,
    SN_TOKEN_CONTROL,
    SN_TOKEN_USER,
    SN_TOKEN_UNUSED,
    SN_TOKEN_BYTE,
} sn_token_type;

/* The keys that start with a prefix, without it. */
sn_fields sn_gguf_keys_under(sn_ctx *cx, json_t *keys, const char *prefix);
void sn_gguf_put_keys_under(sn_ctx *cx, json_t *keys, const char *prefix, json_t *own);

/* The tokenizer, the chat template and the end tokens, as the extras of a config. */
sn_dict *sn_gguf_read_tokenizer(sn_ctx *cx, json_t *keys);
void sn_gguf_write_tokenizer(sn_ctx *cx, json_t *keys, sn_module *model);

/* modelfile.c */

const char *sn_modelfile_text(sn_ctx *cx, sn_module *model, const char *gguf_path);

/* import.c and export.c */

sn_blueprint *sn_gguf_import(sn_ctx *cx, const char *path, sn_lm_open_opts opts);

/* For a model of one of the families, whose options have been checked. */
void sn_gguf_export(sn_ctx *cx, sn_module *model, const char *path, sn_export_opts opts);

#endif
