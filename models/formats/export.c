#include "base/temp_file.h"
#include "ckpt/safetensors.h"
#include "models/formats/hub.h"
#include "nn/tuning.h"
#include "text/tokenizer.h"

#include <string.h>

typedef struct exporter {
    const sn_hub_family *family;
    sn_module *model;
    const sn_dict *params; /* but for those of adapters */
    sn_hub_name *names;    /* of each parameter */
    sn_dtype dtype;
} exporter;

/* Why transformers could not run the model as it is, or NULL. */
static const char *obstacle(const sn_hub_family *family, const sn_lm_opts *o)
{
    if (o->residual == SN_RESIDUAL_REVERSIBLE)
        return "its blocks are reversible";
    if (o->attention != SN_ATTENTION_SOFTMAX)
        return "its attention is the causal Linformer's";
    if (!family->model_type)
        return "its architecture is Sennit's own";
    if (o->arch != SN_ARCH_LLAMA && o->key_heads != o->heads)
        return "its heads share keys and values";
    if ((o->arch == SN_ARCH_GPTJ && o->rotary_base != 10000) ||
        (o->arch == SN_ARCH_LLAMA && o->rotary != o->width / o->heads))
        return "its rotary positions are not the architecture's";
    return NULL;
}

static const sn_hub_family *family_of(sn_ctx *cx, const sn_dict *config, sn_lm_opts *o)
{
    const sn_hub_family *family = sn_hub_families;
    const char *reason = "it was not made from one of Sennit's architectures";
    if (sn_dict_kind(config, "arch")) {
        *o = sn_options_of_config(cx, config);
        while (family->model_type && family->arch != o->arch)
            family++;
        reason = obstacle(family, o);
    }
    return SN_CHECK(cx, !reason, SN_ERR_UNSUPPORTED,
                    "the model has no Hugging Face equivalent: %s; its weights can be saved alone, "
                    "in a file that ends in .ckpt",
                    reason)
               ? family
               : NULL;
}

static sn_dict *base_params(sn_ctx *cx, sn_module *model)
{
    sn_dict *all = sn_module_params(cx, model), *base = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(all); i++)
        if (!strstr(sn_dict_name(all, i), "." SN_LORA_PREFIX))
            sn_dict_set_tensor(cx, base, sn_dict_name(all, i), sn_dict_tensor_at(all, i));
    return base;
}

/* Their tensors are made one at a time, as they are written. */
static sn_tensor *produce(sn_ctx *cx, void *state, const char *name, sn_tensor *outline)
{
    const exporter *e = state;
    sn_tensor *whole = sn_empty(cx, e->dtype, outline->shape);
    for (int64_t i = 0; i < sn_dict_count(e->params) && whole; i++)
        if (sn_name_index(SN_NAMES(e->names[i].theirs), name) == 0)
            sn_copy(cx, sn_hub_view(cx, e->names[i], whole),
                    sn_unshard(cx, sn_merged_param(cx, e->model, sn_dict_name(e->params, i))));
    return whole;
}

static void write_weights(sn_ctx *cx, exporter *e, const char *path)
{
    sn_dict *outlines = sn_dict_new(cx), *metadata = sn_dict_new(cx);
    sn_dict_set_text(cx, metadata, "format", "pt");
    e->names = sn_array(cx, sn_dict_count(e->params), sizeof *e->names);
    sn_tensor *element = sn_tensor_new(cx, e->dtype, SN_SCALAR, NULL);
    for (int64_t i = 0; i < sn_dict_count(e->params) && sn_ok(cx); i++) {
        e->names[i] = sn_hub_name_of(cx, e->family, sn_dict_name(e->params, i));
        sn_dims shape =
            sn_hub_shape(e->names[i], sn_tensor_whole_shape(sn_dict_tensor_at(e->params, i)));
        sn_dict_set_tensor(cx, outlines, e->names[i].theirs, sn_view_expand(cx, element, shape));
    }
    sn_safetensors_commit(cx, path, sn_safetensors_header(cx, outlines, metadata), outlines,
                          produce, e);
}

/* Keys of the original that Sennit does not read are carried over. */
static void write_config(sn_ctx *cx, const exporter *e, const sn_lm_opts *o, const sn_dict *files,
                         const char *path)
{
    const sn_tensor *original =
        sn_dict_kind(files, "config.json") ? sn_dict_tensor(cx, files, "config.json") : NULL;
    json_t *config =
        sn_json_parse(cx, original ? original->data : "{}", original ? sn_bytes_of(original) : 2);
    sn_hub_write_config(cx, e->family, o, config);
    for (const char *const *key = SN_NAMES("dtype", "torch_dtype"); *key; key++)
        sn_json_set(cx, config, *key,
                    json_string(e->dtype == SN_F32   ? "float32"
                                : e->dtype == SN_F16 ? "float16"
                                                     : "bfloat16"));
    sn_json_write(cx, path, config);
}

static void write_companions(sn_ctx *cx, const sn_lm_opts *o, sn_dict *files, const char *folder)
{
    if (!sn_dict_kind(files, "tokenizer.json") && o->vocab == 256) {
        /* GPT-2's own tokenizer class would add its end token, beyond the vocabulary. */
        static const char plain[] = "{\"tokenizer_class\": \"PreTrainedTokenizerFast\"}\n";
        sn_dict_set_tensor(cx, files, "tokenizer.json", sn_byte_tokenizer_json(cx));
        sn_dict_set_tensor(cx, files, "tokenizer_config.json",
                           sn_tensor_new(cx, SN_U8, SN_DIMS(sizeof plain - 1), plain));
    }
    for (const char *const *name = SN_NAMES("tokenizer.json", SN_HUB_COMPANIONS); *name; name++) {
        const sn_tensor *text =
            sn_dict_kind(files, *name) ? sn_dict_tensor(cx, files, *name) : NULL;
        if (text)
            sn_write_whole(cx, sn_path(cx, folder, *name), text->data, sn_bytes_of(text));
    }
}

sn_status sn_lm_export_sized(sn_ctx *cx, sn_module *model, const char *folder,
                             const sn_export_opts *opts, size_t size)
{
    const char *what = "export";
    sn_export_opts how;
    if (!SN_READ_OPTS(cx, what, how, opts, size) || !SN_GIVEN(cx, what, model) ||
        !SN_GIVEN(cx, what, folder) ||
        !SN_CHECK(cx, how.dtype == SN_F32 || how.dtype == SN_F16 || how.dtype == SN_BF16,
                  SN_ERR_ARGUMENT, "%s: the dtype must be f32, f16 or bf16", what) ||
        !SN_CHECK(cx, !how.adapter || sn_lora_of_config(cx, model->config).rank, SN_ERR_ARGUMENT,
                  "%s: the model has no adapter", what))
        return sn_agree(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_lm_opts o = {0};
    const sn_dict *config = sn_module_config(cx, model);
    exporter e = {.family = family_of(cx, config, &o),
                  .model = model,
                  .params = base_params(cx, model),
                  .dtype = how.dtype};
    sn_dict *files = sn_dict_under(cx, config, SN_FILES);
    sn_temp_file *draft =
        sn_rank(cx, SN_GROUP_WORLD) == 0 ? sn_temp_folder_new(cx, folder, how.force) : NULL;
    const char *target = sn_temp_folder_path(draft);
    if (sn_rank(cx, SN_GROUP_DATA) == 0 && how.adapter)
        sn_hub_write_adapter(cx, e.family, model, e.dtype, target);
    else if (sn_rank(cx, SN_GROUP_DATA) == 0)
        write_weights(cx, &e, target ? sn_path(cx, target, SN_HUB_WEIGHTS) : NULL);
    if (draft && !how.adapter) {
        write_config(cx, &e, &o, files, sn_path(cx, target, "config.json"));
        write_companions(cx, &o, files, target);
    }
    if (draft) /* transformers would apply an adapter that was left beside a model */
        sn_temp_folder_commit(
            cx, draft, how.adapter ? "adapter_config.json" : "config.json",
            how.adapter ? SN_NAMES(NULL)
                        : SN_NAMES(SN_HUB_INDEX, "tokenizer.json", "vocab.json", "merges.txt",
                                   "added_tokens.json", "adapter_config.json",
                                   "adapter_model.safetensors", SN_HUB_COMPANIONS));
    sn_scope_close(cx, scope);
    return sn_agree(cx);
}
