/* Where our parameters lie in a GGUF file, and how their values differ there. */
#include "models/gguf/gguf.h"

#include "models/lm.h"
#include "nn/lora.h"

#include <string.h>

static const sn_hub_module outer_modules[] = {
    {.ours = "tokens", .theirs = "token_embd"},
    {.ours = "positions", .theirs = "position_embd"},
    {.ours = "norm", .theirs = "output_norm"},
    {.ours = "head", .theirs = "output"},
    {0},
};

static const sn_hub_module block_modules[] = {
    {.ours = "attn.norm", .theirs = "attn_norm"},
    {.ours = "attn.q", .theirs = "attn_q"},
    {.ours = "attn.k", .theirs = "attn_k"},
    {.ours = "attn.v", .theirs = "attn_v"},
    {.ours = "attn.q_norm", .theirs = "attn_q_norm"},
    {.ours = "attn.k_norm", .theirs = "attn_k_norm"},
    {.ours = "attn.out", .theirs = "attn_output"},
    {.ours = "attn.out_norm", .theirs = "post_attention_norm"},
    {.ours = "mlp.norm", .theirs = "ffn_norm"},
    {.ours = "mlp.gate", .theirs = "ffn_gate"},
    {.ours = "mlp.up", .theirs = "ffn_up"},
    {.ours = "mlp.down", .theirs = "ffn_down"},
    {.ours = "mlp.out_norm", .theirs = "post_ffw_norm"},
    {0},
};

const sn_hub_module sn_gguf_fused_qkv_modules[] = {
    {.ours = "attn.norm", .theirs = "attn_norm"},
    {.ours = "attn.q", .theirs = "attn_qkv"},
    {.ours = "attn.k", .theirs = "attn_qkv"},
    {.ours = "attn.v", .theirs = "attn_qkv"},
    {.ours = "attn.out", .theirs = "attn_output"},
    {.ours = "mlp.norm", .theirs = "ffn_norm"},
    {.ours = "mlp.up", .theirs = "ffn_up"},
    {.ours = "mlp.down", .theirs = "ffn_down"},
    {0},
};

sn_hub_layout sn_gguf_layout(sn_ctx *cx, const sn_gguf_family *family, sn_module *model,
                             sn_hub_family *names)
{
    *names = (sn_hub_family){
        .architecture = sn_format(cx, "%s of llama.cpp", family->architecture),
        .blocks = "blk",
        .outer_modules = outer_modules,
        .block_modules = family->block_modules ? family->block_modules : block_modules,
    };
    return (sn_hub_layout){.family = names,
                           .spec = sn_lm_state(model)->spec,
                           .params = sn_base_params(cx, model),
                           .config = model->config};
}

/* rows: [heads * head_size, ...], of any dtype. Each head is a matrix of rows, which is transposed.
 */
static sn_tensor *reorder_pairs(sn_ctx *cx, sn_tensor *rows, int64_t head_size, bool reading)
{
    sn_dims shape = rows->shape;
    int64_t heads = shape.at[0] / head_size;
    int64_t row = sn_product(shape, 1, shape.rank);
    sn_dims split =
        reading ? SN_DIMS(heads, head_size / 2, 2, row) : SN_DIMS(heads, 2, head_size / 2, row);
    sn_tensor *by_head = sn_view_reshape(cx, sn_aligned(cx, rows), split);
    sn_tensor *swapped =
        sn_copy_as(cx, sn_view_permute(cx, by_head, SN_DIMS(0, 2, 1, 3)), rows->dtype);
    sn_evict(rows);
    return sn_view_reshape(cx, swapped, shape);
}

sn_tensor *sn_gguf_adapt(sn_ctx *cx, const sn_gguf_family *family, const sn_spec *spec,
                         const char *path, sn_tensor *tensor, bool reading)
{
    if (!tensor)
        return NULL;
    if (family->interleaves_rope && sn_matches_any(SN_NAMES("blocks.*.attn.[qk].*"), path))
        return reorder_pairs(cx, tensor, sn_head_size(&spec->layers[0].attention), reading);
    if (spec->head.norm.adds_one && sn_ends_with(path, "norm.weight")) /* the file has the sum */
        return sn_add(cx, sn_float_copy(cx, tensor), sn_scalar(cx, reading ? -1 : 1));
    return tensor;
}

sn_fields sn_gguf_keys_under(sn_ctx *cx, json_t *keys, const char *prefix)
{
    json_t *own = sn_json_root(cx, json_object());
    size_t length = strlen(prefix);
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        const char *key = json_object_iter_key(at);
        if (sn_starts_with(key, prefix))
            sn_json_set(cx, own, key + length, json_incref(json_object_iter_value(at)));
    }
    return sn_fields_of(cx, own, sn_format(cx, "%.*s", (int)length - 1, prefix));
}

void sn_gguf_put_keys_under(sn_ctx *cx, json_t *keys, const char *prefix, json_t *own)
{
    for (void *at = json_object_iter(own); at; at = json_object_iter_next(own, at)) {
        const char *key = sn_format(cx, "%s%s", prefix, json_object_iter_key(at));
        sn_json_set(cx, keys, key, json_incref(json_object_iter_value(at)));
    }
}
