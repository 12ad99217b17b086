/* From a model to a folder that transformers or PEFT loads. */
#include "base/temp_file.h"
#include "models/families/family.h"
#include "models/formats/hub.h"
#include "models/lm.h"
#include "models/settings.h"
#include "models/task.h"
#include "nn/lora.h"
#include "text/tokenizer.h"

#define BYTE_VOCAB 256

typedef struct export_job {
    sn_module *model;
    sn_export_opts opts;
    sn_hub_layout layout;
    json_t *config;     /* what config.json will hold */
    const char *folder; /* the temporary one; NULL for a rank that only lends its shards */
} export_job;

/* config.json */

static const char *torch_dtype_name(sn_dtype dtype)
{
    switch (dtype) {
    case SN_F16: return "float16";
    case SN_BF16: return "bfloat16";
    default: return "float32";
    }
}

/* If the model came from such a folder, the keys that Sennit does not read are carried over. */
static json_t *make_config(sn_ctx *cx, const export_job *job, const sn_settings *settings)
{
    const sn_tensor *original = sn_carried_file(cx, job->model->config, SN_HUB_CONFIG);
    json_t *config = original ? sn_json_parse_to_rewrite(cx, original->data, sn_bytes_of(original))
                              : sn_json_root(cx, json_object());
    sn_hub_write_config(cx, config, settings);
    sn_hub_write_task(cx, config, job->layout.family, job->model);
    for (const char *const *key = SN_NAMES("dtype", "torch_dtype"); *key; key++)
        sn_json_set(cx, config, *key, json_string(torch_dtype_name(job->opts.dtype)));
    return config;
}

/* Why a config.json does not describe the model of this spec, or NULL if it does. */
static const char *loss_in_config(sn_ctx *cx, json_t *config, const sn_spec *spec)
{
    sn_settings settings = sn_hub_read_config(cx, config).settings;
    const sn_spec *read_back = sn_spec_of_settings(cx, &settings);
    const char *difference = read_back ? sn_spec_difference(spec, read_back) : NULL;
    return difference ? sn_format(cx, "config.json cannot describe %s", difference) : NULL;
}

/* Fills in the job's layout and config. Returns why the model cannot be exported, or NULL. */
static const char *plan_export(sn_ctx *cx, export_job *job)
{
    const sn_lm *lm = sn_lm_state(job->model);
    sn_settings settings = sn_settings_of_config(cx, job->model->config);
    const sn_hub_family *family = sn_family_of(settings.arch)->hub;
    if (!family)
        return "its architecture is Sennit's own";
    job->layout = (sn_hub_layout){
        .family = family, .spec = lm->spec, .params = sn_base_params(cx, job->model)};
    job->layout.config = job->model->config;
    job->config = make_config(cx, job, &settings);
    return loss_in_config(cx, job->config, lm->spec);
}

/* The weights, as a sink */

static sn_placement place(sn_ctx *cx, void *state, const char *path)
{
    const export_job *job = state;
    return sn_hub_place(cx, &job->layout, path);
}

static void write_safetensors(sn_ctx *cx, void *state, const sn_dict *outlines,
                              sn_producer *produce, void *producer_state)
{
    const export_job *job = state;
    sn_dict *metadata = sn_dict_new(cx);
    sn_dict_set_text(cx, metadata, "format", "pt");
    const sn_buffer *header = sn_safetensors_header(cx, outlines, metadata);
    const char *path = job->folder ? sn_path(cx, job->folder, SN_HUB_WEIGHTS) : NULL;
    sn_safetensors_commit(cx, path, header, outlines, produce, producer_state);
}

/* The other files */

static void write_file(sn_ctx *cx, const char *folder, const char *name, const sn_tensor *bytes)
{
    if (bytes)
        sn_write_whole(cx, sn_path(cx, folder, name), bytes->data, sn_bytes_of(bytes));
}

/* The family's own tokenizer class might add an end token, beyond the vocabulary. */
static void write_byte_tokenizer(sn_ctx *cx, const char *folder)
{
    write_file(cx, folder, "tokenizer.json", sn_byte_tokenizer_json(cx));
    json_t *settings = sn_json_root(cx, json_object());
    sn_json_set(cx, settings, "tokenizer_class", json_string("PreTrainedTokenizerFast"));
    sn_json_write(cx, sn_path(cx, folder, "tokenizer_config.json"), settings);
}

/* Gives a file the model's end tokens, if it names others. Is true if that changed it. */
static bool update_end_ids(sn_ctx *cx, json_t *file, const sn_dict *config)
{
    sn_tensor *own = sn_packed(cx, sn_end_ids(cx, config));
    const sn_tensor *named = sn_end_ids_in(cx, file);
    json_t *list = sn_json_root(cx, json_array());
    bool lacks_one = false;
    for (int64_t i = 0; i < sn_tensor_count(own); i++) {
        int32_t id = (int32_t)sn_item(cx, sn_select(cx, own, 0, i));
        sn_json_append(cx, list, json_integer(id));
        lacks_one = lacks_one || !sn_has_id(named, id);
    }
    if (lacks_one)
        sn_json_set(cx, file, "eos_token_id", json_incref(list));
    return lacks_one;
}

/* The tokenizer, the chat template and the settings for generation. */
static void write_companions(sn_ctx *cx, const export_job *job)
{
    const sn_dict *config = job->model->config;
    for (const char *const *name = SN_NAMES("tokenizer.json", SN_HUB_COMPANIONS); *name; name++)
        write_file(cx, job->folder, *name, sn_carried_file(cx, config, *name));

    const sn_tensor *original = sn_carried_file(cx, config, SN_GENERATION_CONFIG);
    json_t *generation = original
                             ? sn_json_parse_to_rewrite(cx, original->data, sn_bytes_of(original))
                             : sn_json_root(cx, json_object());
    bool is_in_config = !original && !job->opts.adapter; /* see write_model() */
    if (!is_in_config && update_end_ids(cx, generation, config))
        sn_json_write(cx, sn_path(cx, job->folder, SN_GENERATION_CONFIG), generation);
}

static void write_model(sn_ctx *cx, export_job *job)
{
    sn_sink sink = {
        .dtype = job->opts.dtype, .place = place, .write = write_safetensors, .state = job};
    sn_sink_weights(cx, job->model, &sink);
    if (!job->folder)
        return;
    const sn_dict *config = job->model->config;
    if (!sn_carried_file(cx, config, SN_GENERATION_CONFIG))
        update_end_ids(cx, job->config, config);
    sn_json_write(cx, sn_path(cx, job->folder, SN_HUB_CONFIG), job->config);
    if (sn_dict_kind(config, SN_POOLING) && !sn_dict_kind(config, SN_LABELS))
        sn_notice(cx,
                  "note: for sentence-transformers, copy modules.json, sentence_bert_config.json "
                  "and 1_Pooling from the model's own folder");
    bool has_tokenizer = sn_dict_kind(config, SN_FILES "tokenizer.json");
    if (!has_tokenizer && job->layout.spec->body.embedding.vocab == BYTE_VOCAB)
        write_byte_tokenizer(cx, job->folder);
}

/* The folder */

/* transformers would apply the adapter to that model, whatever its base, and so would Sennit. */
static void refuse_adapter_beside_model(sn_ctx *cx, const char *destination)
{
    for (const char *const *name = SN_NAMES(SN_HUB_CONFIG, SN_HUB_WEIGHTS); *name; name++)
        if (sn_exists(sn_path(cx, destination, *name)))
            sn_fail(cx, SN_ERR_STATE,
                    "%s holds a model, which an adapter beside it would change; give the adapter a "
                    "folder of its own",
                    destination);
}

/* The first copy of the model gathers its shards, and its first rank writes. */
static void write_folder(sn_ctx *cx, export_job *job, const char *destination)
{
    if (sn_rank(cx, SN_GROUP_DATA) != 0)
        return;
    sn_base_model base = {0};
    if (job->opts.adapter) {
        refuse_adapter_beside_model(cx, destination);
        base = sn_base_of_adapter(cx, &job->layout, job->model->config, job->opts.base);
    }
    sn_temp_file *folder = NULL;
    if (sn_rank(cx, SN_GROUP_WORLD) == 0)
        folder = sn_temp_folder_new(cx, destination, job->opts.force);
    job->folder = sn_temp_folder_path(folder);

    if (job->opts.adapter)
        sn_peft_write(cx, &job->layout, job->model, base, job->opts.dtype, job->folder);
    else
        write_model(cx, job);
    if (job->folder)
        write_companions(cx, job);
    if (job->folder && sn_dict_kind(job->model->config, SN_LABELS))
        sn_hub_write_text_length(cx, job->folder, job->model->config);
    if (folder)
        sn_temp_folder_commit(cx, folder, sn_exported_names(job->opts.adapter));
}

const char *sn_hub_export(sn_ctx *cx, sn_module *model, const char *folder, sn_export_opts opts)
{
    export_job job = {.model = model, .opts = opts};
    const char *obstacle = plan_export(cx, &job);
    if (!obstacle && sn_ok(cx))
        write_folder(cx, &job, folder);
    return obstacle;
}
