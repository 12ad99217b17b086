/* From a model to a GGUF file: the whole of it with a Modelfile beside, or its adapters alone. */
#include "models/gguf/gguf.h"

#include "base/temp_file.h"
#include "models/families/family.h"
#include "models/held.h"
#include "nn/lora.h"

#include <string.h>

#define QUANTISATION_VERSION 2

typedef struct export_job {
    sn_module *model;
    sn_dtype dtype;
    const char *path; /* NULL for a rank that only lends its shards */
    sn_settings settings;
    const sn_gguf_family *family;
    sn_hub_family names;
    sn_hub_layout layout;
    json_t *keys;

    /* The sink's own producer */
    sn_producer *produce;
    void *producer_state;
} export_job;

static void refuse_model(sn_ctx *cx, const char *reason)
{
    sn_fail(cx, SN_ERR_UNSUPPORTED, "llama.cpp cannot run the model: %s; export it to a folder",
            reason);
}

/* Within the length of a sliding window, a model is the same without it. */
static void shorten_to_window(sn_ctx *cx, export_job *job)
{
    sn_settings *settings = &job->settings;
    if (settings->sliding_window == 0 || job->family->has_sliding_window)
        return;
    if (settings->sliding_window < settings->seq && job->path)
        sn_notice(cx,
                  "note: llama.cpp has no sliding window for %s, so the file's context length is "
                  "that window, %" PRId64,
                  job->family->architecture, settings->sliding_window);
    settings->seq = sn_imin(settings->seq, settings->sliding_window);
    settings->sliding_window = 0;
    settings->sliding_layers = NULL;
}

static void check_reads_back(sn_ctx *cx, const export_job *job, sn_gguf file)
{
    sn_settings written = job->settings;
    if (!job->family->has_head_size && sn_head_channels(&written) * written.heads != written.width)
        refuse_model(cx, sn_format(cx, "the heads of its %s must fill the width",
                                   job->family->architecture));
    sn_settings read = sn_gguf_read_settings(cx, file);
    if (sn_dict_kind(file.tensors, SN_ROPE_DIVISORS) && job->family->has_rope_divisors)
        read.rotary_scaling = written.rotary_scaling; /* which gives the same divisors */
    const sn_spec *ours = sn_spec_of_settings(cx, &written);
    const sn_spec *theirs = sn_spec_of_settings(cx, &read);
    const char *difference = ours && theirs ? sn_spec_difference(ours, theirs) : NULL;
    if (difference)
        refuse_model(
            cx, sn_format(cx, "no keys of %s describe %s", job->family->architecture, difference));
}

/* The weights, as a sink */

static sn_placement place(sn_ctx *cx, void *state, const char *path)
{
    const export_job *job = state;
    return sn_hub_place(cx, &job->layout, path);
}

static sn_dtype dtype_of(void *state, const sn_placement *placement)
{
    const export_job *job = state;
    if (placement->shape.rank < 2 || sn_starts_with(placement->name, "position_embd."))
        return SN_F32;
    return sn_dtype_for_rows(job->dtype, placement->shape.at[1], SN_F16);
}

static sn_tensor *adapt(sn_ctx *cx, void *state, const char *path, sn_tensor *param)
{
    const export_job *job = state;
    return sn_gguf_adapt(cx, job->family, job->layout.spec, path, param, false);
}

static sn_tensor *produce_tensor(sn_ctx *cx, void *state, const char *name, sn_tensor *outline)
{
    const export_job *job = state;
    if (strcmp(name, SN_ROPE_DIVISORS) == 0)
        return outline;
    return job->produce(cx, job->producer_state, name, outline);
}

static void write_tensors(sn_ctx *cx, void *state, const sn_dict *outlines, sn_producer *produce,
                          void *producer_state)
{
    export_job *job = state;
    sn_gguf file = {.keys = job->keys, .tensors = sn_dict_under(cx, outlines, "")};
    if (job->settings.rotary_scaling.original_seq != 0)
        sn_dict_set_tensor(cx, file.tensors, SN_ROPE_DIVISORS,
                           sn_rope_divisors(cx, &job->settings));
    check_reads_back(cx, job, file);
    job->produce = produce;
    job->producer_state = producer_state;
    sn_gguf_write(cx, job->path, file, produce_tensor, job);
}

static int file_type_of(sn_dtype dtype)
{
    switch (dtype) {
    case SN_F16: return 1;
    case SN_Q4_0: return 2;
    case SN_Q8_0: return 7;
    case SN_BF16: return 32;
    default: return 0;
    }
}

static void write_model(sn_ctx *cx, export_job *job, const char *destination)
{
    sn_json_set(cx, job->keys, "general.type", json_string("model"));
    sn_json_set(cx, job->keys, "general.file_type", json_integer(file_type_of(job->dtype)));
    sn_json_set(cx, job->keys, "general.quantization_version", json_integer(QUANTISATION_VERSION));
    sn_gguf_write_settings(cx, job->keys, &job->settings);
    sn_gguf_write_tokenizer(cx, job->keys, job->model);
    const char *modelfile = sn_modelfile_text(cx, job->model, destination);
    sn_sink sink = {.dtype = job->dtype,
                    .dtype_of = dtype_of,
                    .place = place,
                    .adapt = adapt,
                    .write = write_tensors,
                    .state = job};
    sn_sink_weights(cx, job->model, &sink);
    if (job->path)
        sn_write_whole(cx, sn_modelfile_path(cx, job->path), modelfile, (int64_t)strlen(modelfile));
}

/* Adapters */

/* llama.cpp divides the one alpha by each tensor's own rank, which fused layers multiply. */
static void add_factors(sn_ctx *cx, const export_job *job, const sn_fused_adapter *fused,
                        sn_dict *tensors)
{
    sn_tensor *b = sn_scale(cx, fused->b, (double)fused->matrix.parts);
    b = sn_gguf_adapt(cx, job->family, job->layout.spec, fused->path, b, false);
    const char *name = fused->matrix.name;
    sn_dict_set_tensor(cx, tensors, sn_format(cx, "%s.lora_a", name),
                       sn_cast(cx, fused->a, job->dtype));
    sn_dict_set_tensor(cx, tensors, sn_format(cx, "%s.lora_b", name), sn_cast(cx, b, job->dtype));
}

static void write_adapter(sn_ctx *cx, const export_job *job)
{
    const sn_dict *config = job->model->config;
    sn_lora_opts lora = sn_lora_of_config(cx, config);
    if (lora.token_ids)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "a GGUF adapter cannot hold trained tokens; leave out --adapter, to export the "
                "whole model");
    if (sn_dict_kind(config, SN_ORIGIN_CHANGED) && job->path)
        sn_notice(cx,
                  "note: the adapter is not for the model that was downloaded, since %s changed "
                  "those weights",
                  sn_dict_text(cx, config, SN_ORIGIN_CHANGED));
    sn_json_set(cx, job->keys, "general.architecture", json_string(job->family->architecture));
    sn_json_set(cx, job->keys, "general.type", json_string("adapter"));
    sn_json_set(cx, job->keys, "adapter.type", json_string("lora"));
    sn_json_set(cx, job->keys, "adapter.lora.alpha", json_real(lora.alpha));
    sn_gguf file = {.keys = job->keys, .tensors = sn_dict_new(cx)};
    for (const sn_fused_adapter *fused = sn_fuse_adapters(cx, &job->layout, job->model, job->dtype);
         fused->a; fused++)
        add_factors(cx, job, fused, file.tensors);
    sn_gguf_write(cx, job->path, file, NULL, NULL);
}

void sn_gguf_export(sn_ctx *cx, sn_module *model, const char *path, sn_export_opts opts)
{
    export_job job = {.model = model,
                      .dtype = opts.dtype,
                      .path = sn_rank(cx, SN_GROUP_WORLD) == 0 ? path : NULL,
                      .settings = sn_settings_of_config(cx, model->config),
                      .keys = sn_json_root(cx, json_object())};
    job.family = sn_family_of(job.settings.arch)->gguf;
    if (!job.family) {
        refuse_model(
            cx, sn_format(cx, "it has no architecture like %s", sn_arch_name(job.settings.arch)));
        return;
    }
    if (sn_rank(cx, SN_GROUP_DATA) != 0)
        return;
    job.layout = sn_gguf_layout(cx, job.family, model, &job.names);
    if (opts.adapter) {
        write_adapter(cx, &job);
    } else {
        shorten_to_window(cx, &job);
        write_model(cx, &job, path);
    }
}
