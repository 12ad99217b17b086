#include "models/formats/hub.h"

#include <string.h>

#define SAME(ours, theirs)     \
    {                          \
        ours, theirs, false, 0 \
    }
#define SIZE(key, field, fallback)                              \
    {                                                           \
        key, offsetof(sn_lm_opts, field), SN_HUB_SIZE, fallback \
    }
#define REAL(key, field, fallback)                              \
    {                                                           \
        key, offsetof(sn_lm_opts, field), SN_HUB_REAL, fallback \
    }
#define RATE(key, field, fallback)                              \
    {                                                           \
        key, offsetof(sn_lm_opts, field), SN_HUB_RATE, fallback \
    }

/* clang-format off */
static const sn_hub_name gpt2_names[] = {
    SAME("tokens", "wte"), SAME("positions", "wpe"), SAME("norm", "ln_f"),
    SAME("attn.norm", "ln_1"), SAME("mlp.norm", "ln_2"),
    {"attn.q", "attn.c_attn", true, 1}, {"attn.k", "attn.c_attn", true, 2},
    {"attn.v", "attn.c_attn", true, 3}, {"attn.out", "attn.c_proj", true, 0},
    {"mlp.up", "mlp.c_fc", true, 0}, {"mlp.down", "mlp.c_proj", true, 0}, {0},
};
static const sn_hub_setting gpt2_settings[] = {
    SIZE("n_layer", layers, 12), SIZE("n_embd", width, 768), SIZE("n_head", heads, 12),
    SIZE("n_positions", seq, 1024), SIZE("vocab_size", vocab, 50257), SIZE("n_inner", hidden, 0),
    REAL("layer_norm_epsilon", eps, 1e-5), REAL("resid_pdrop", dropout, 0.1),
    RATE("attn_pdrop", attention_dropout, 0.1), RATE("embd_pdrop", embedding_dropout, 0.1), {0},
};

static const sn_hub_name gptj_names[] = {
    SAME("tokens", "wte"), SAME("norm", "ln_f"), SAME("input_norm", "ln_1"),
    SAME("attn.q", "attn.q_proj"), SAME("attn.k", "attn.k_proj"), SAME("attn.v", "attn.v_proj"),
    SAME("attn.out", "attn.out_proj"), SAME("mlp.up", "mlp.fc_in"), SAME("mlp.down", "mlp.fc_out"), {0},
};
static const sn_hub_setting gptj_settings[] = {
    SIZE("n_layer", layers, 28), SIZE("n_embd", width, 4096), SIZE("n_head", heads, 16),
    SIZE("n_positions", seq, 2048), SIZE("vocab_size", vocab, 50400), SIZE("n_inner", hidden, 0),
    SIZE("rotary_dim", rotary, 64), REAL("layer_norm_epsilon", eps, 1e-5), REAL("resid_pdrop", dropout, 0),
    RATE("attn_pdrop", attention_dropout, 0), RATE("embd_pdrop", embedding_dropout, 0), {0},
};

static const sn_hub_name llama_names[] = {
    SAME("tokens", "embed_tokens"), SAME("norm", "norm"),
    SAME("attn.norm", "input_layernorm"), SAME("mlp.norm", "post_attention_layernorm"),
    SAME("attn.q", "self_attn.q_proj"), SAME("attn.k", "self_attn.k_proj"),
    SAME("attn.v", "self_attn.v_proj"), SAME("attn.out", "self_attn.o_proj"),
    SAME("mlp.gate", "mlp.gate_proj"), SAME("mlp.up", "mlp.up_proj"), SAME("mlp.down", "mlp.down_proj"), {0},
};
static const sn_hub_setting llama_settings[] = {
    SIZE("num_hidden_layers", layers, 32), SIZE("hidden_size", width, 4096),
    SIZE("num_attention_heads", heads, 32), SIZE("num_key_value_heads", key_heads, 0),
    SIZE("max_position_embeddings", seq, 2048), SIZE("vocab_size", vocab, 32000),
    SIZE("intermediate_size", hidden, 11008), REAL("rms_norm_eps", eps, 1e-6),
    REAL("rope_theta", rotary_base, 0), RATE("attention_dropout", attention_dropout, 0), {0},
};

const sn_hub_family sn_hub_families[] = {
    {SN_ARCH_GPT2, true, "gpt2", "GPT2LMHeadModel", "transformer.", "h", "activation_function",
     gpt2_names, gpt2_settings, SN_NAMES("scale_attn_by_inverse_layer_idx", "add_cross_attention"),
     SN_NAMES("attn.bias", "attn.masked_bias")},
    {SN_ARCH_GPTJ, false, "gptj", "GPTJForCausalLM", "transformer.", "h", "activation_function",
     gptj_names, gptj_settings, SN_NAMES("add_cross_attention"), SN_NAMES("attn.bias", "attn.masked_bias")},
    {SN_ARCH_LLAMA, false, "llama", "LlamaForCausalLM", "model.", "layers", "hidden_act",
     llama_names, llama_settings, SN_NAMES("rope_scaling", "rope_interleaved", "attention_bias", "mlp_bias"),
     SN_NAMES("self_attn.rotary_emb.inv_freq")},
    {0},
};
/* clang-format on */

sn_hub_name sn_hub_name_of(sn_ctx *cx, const sn_hub_family *family, const char *path)
{
    if (sn_starts_with(path, "head."))
        return (sn_hub_name){.ours = path, .theirs = sn_format(cx, "lm_%s", path)};
    const char *module = path, *block = "";
    if (sn_starts_with(path, "blocks.")) {
        const char *number = path + strlen("blocks.");
        module = number + strcspn(number, ".") + 1;
        block = sn_format(cx, "%s.%.*s", family->blocks, (int)(module - number), number);
    }
    for (const sn_hub_name *n = family->names; n->ours; n++)
        if (sn_starts_with(module, n->ours) && module[strlen(n->ours)] == '.')
            return (sn_hub_name){path,
                                 sn_format(cx, "%s%s%s%s", family->prefix, block, n->theirs,
                                           module + strlen(n->ours)),
                                 n->transposed, n->third};
    sn_fail(cx, SN_ERR_UNSUPPORTED, "%s has no equivalent in %s", path, family->architecture);
    return (sn_hub_name){.ours = path, .theirs = ""};
}

sn_dims sn_hub_shape(sn_hub_name name, sn_dims ours)
{
    sn_dims shape = name.transposed && ours.rank == 2 ? SN_DIMS(ours.at[1], ours.at[0]) : ours;
    return name.third ? sn_with_axis(shape, -1, 3 * shape.at[shape.rank - 1]) : shape;
}

sn_tensor *sn_hub_view(sn_ctx *cx, sn_hub_name name, sn_tensor *theirs)
{
    int64_t last = sn_tensor_shape(theirs).rank - 1, third = sn_tensor_dim(theirs, -1) / 3;
    if (name.third)
        theirs = sn_view_slice(cx, theirs, last, (name.third - 1) * third, third, 1);
    return name.transposed && last == 1 ? sn_view_transpose(cx, theirs) : theirs;
}
