/* Refusing a model that a run's flags cannot give, in the words of those flags. The layers check
 * the same things, but know nothing of flags. */
#include "run/run.h"

#include "models/settings.h"
#include "nn/layers.h"

static void check_heads(sn_ctx *cx, const sn_settings *settings)
{
    if (settings->head_size == 0 && settings->width % settings->heads != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--heads %" PRId64 " does not divide --width %" PRId64
                "; make --width a multiple of --heads",
                settings->heads, settings->width);
    if (settings->heads % settings->key_heads != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--key-heads %" PRId64 " does not divide --heads %" PRId64
                "; make --heads a multiple of --key-heads",
                settings->key_heads, settings->heads);
    if (settings->head_size != 0 && settings->rotary > settings->head_size)
        sn_fail(cx, SN_ERR_ARGUMENT, "--arch %s needs a --head-size of at least %" PRId64,
                sn_arch_name(settings->arch), settings->rotary);
    if (settings->head_size == 0 && settings->rotary > settings->width / settings->heads)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--width %" PRId64 " over --heads %" PRId64
                " leaves each head %s, and --arch %s needs %" PRId64
                "; give a larger --width or fewer --heads",
                settings->width, settings->heads,
                sn_counted(cx, settings->width / settings->heads, "channel"),
                sn_arch_name(settings->arch), settings->rotary);
}

static void need_attention(sn_ctx *cx, const char *flag, const char *kinds, sn_attention_kind kind)
{
    sn_fail(cx, SN_ERR_ARGUMENT, "--%s needs --attention %s, but this model's is %s", flag, kinds,
            sn_attention_names[kind]);
}

void sn_check_model_flags(sn_ctx *cx, sn_settings settings)
{
    /* The family fills in its defaults, for a model without the options that it might refuse. */
    sn_settings filled = settings;
    filled.share_projections = false;
    filled.residual = SN_RESIDUAL_PLAIN;
    const sn_spec *spec = sn_spec_of_settings(cx, &filled);
    if (!spec)
        return;
    check_heads(cx, &filled);
    if (settings.window != 0 && filled.attention == SN_ATTENTION_SOFTMAX)
        need_attention(cx, "window", "linformer, gated or chunked", filled.attention);
    if (settings.sliding_window != 0 && filled.attention != SN_ATTENTION_SOFTMAX)
        need_attention(cx, "sliding-window", "softmax", filled.attention);
    bool has_slots =
        filled.attention == SN_ATTENTION_LINFORMER || filled.attention == SN_ATTENTION_GATED;
    if (settings.rank != 0 && !has_slots)
        need_attention(cx, "rank", "linformer or gated", filled.attention);
    if (settings.share_projections && filled.attention != SN_ATTENTION_LINFORMER)
        need_attention(cx, "share-projections", "linformer", filled.attention);
    if (settings.residual == SN_RESIDUAL_REVERSIBLE && spec->layers[0].parallel)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--residual reversible does not go with --arch %s, whose attention and MLP run "
                "side by side; choose another --arch",
                sn_arch_name(settings.arch));
}

static void check_tensor_ranks(sn_ctx *cx, const sn_attention_spec *attention)
{
    int64_t ranks = sn_ranks(cx, SN_GROUP_TENSOR);
    const char *noun = attention->key_heads < attention->heads ? "key head" : "head";
    if (attention->key_heads % ranks != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--tensor-parallel %" PRId64 " does not divide the model's %s; give one that does",
                ranks, sn_counted(cx, attention->key_heads, noun));
}

void sn_check_spec_for_run(sn_ctx *cx, const sn_run_opts *opts, const sn_spec *spec)
{
    for (int64_t i = 0; i < spec->layer_count; i++)
        check_tensor_ranks(cx, &spec->layers[i].attention);
    if (opts->activations == SN_MEMORY_REBUILD && !spec->body.reversible)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--activations rebuild needs a reversible model, and this is none; give "
                "--activations recompute");
    bool streams = opts->activations == SN_MEMORY_STREAM;
    if ((streams || opts->segment != 0) && !sn_has_bounded_state(&spec->body))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "%s needs --attention gated, chunked or linformer, since softmax attention looks "
                "at all earlier keys; --activations recompute saves memory in any model",
                streams ? "--activations stream" : "--segment");
}

static bool any_trains(const sn_dict *params)
{
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (sn_is_tracked(sn_dict_tensor_at(params, i)))
            return true;
    return false;
}

void sn_check_what_trains(sn_ctx *cx, const sn_run_opts *opts, sn_module *model)
{
    if (!opts->freeze)
        return;
    if (!any_trains(sn_module_params(cx, model)))
        sn_fail(cx, SN_ERR_ARGUMENT, "--freeze %s leaves no parameter to train; freeze less",
                opts->freeze);
    if (opts->optimizer == SN_OPTIMIZER_MUON && !any_trains(sn_linear_layers(cx, model)))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--freeze %s leaves no matrix for --optimizer muon; freeze less, or give "
                "--optimizer adamw",
                opts->freeze);
}
