/* The parts of Llama that the families which descend from it use. */
#ifndef SN_MODELS_FAMILIES_LLAMA_H
#define SN_MODELS_FAMILIES_LLAMA_H

#include "models/families/family.h"
#include "models/gguf/gguf.h"

void sn_llama_fill_defaults(sn_settings *settings);
void sn_llama_describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec);

/* The keys that all of these families have: the sizes, eps, tying and the attention's dropout.
 * `absent` has what transformers assumes for them. */
void sn_llama_read_sizes(sn_fields config, const sn_settings *absent, sn_settings *settings);
void sn_llama_write_sizes(sn_fields config, const sn_settings *settings);

/* Those, with "hidden_act" and RoPE over all of each head. */
void sn_llama_read_config(sn_fields config, const sn_settings *absent, sn_settings *settings);
void sn_llama_write_config(sn_fields config, const sn_settings *settings);

extern const sn_hub_module sn_llama_outer_modules[];
extern const sn_hub_module sn_llama_block_modules[];
extern const sn_gguf_family sn_llama_gguf;

/* For an sn_hub_family: all that says where its tensors are, but `block_modules`. */
#define SN_LLAMA_LAYOUT                                                                    \
    .prefix = "model.", .blocks = "model.layers", .outer_modules = sn_llama_outer_modules, \
    .buffers = SN_NAMES("self_attn.rotary_emb.inv_freq")

/* qwen2.c: sliding windows as Qwen spells them */

void sn_qwen_read_windows(sn_fields config, sn_settings *settings);
void sn_qwen_write_windows(sn_fields config, const sn_settings *settings);

#endif
