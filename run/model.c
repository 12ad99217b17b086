/* A run's model: where it comes from, and which parts of it train. */
#include "run/run.h"

#include "base/model_files.h"
#include "ckpt/restore.h"
#include "models/families/family.h"
#include "models/formats/hub.h"
#include "models/held.h"
#include "models/new_tokens.h"
#include "nn/lora.h"
#include "tensor/mapped.h"
#include "text/tokenizer.h"

#include <string.h>

static int64_t vocab_of(sn_ctx *cx, const sn_run_opts *opts)
{
    if (!opts->tokenizer)
        return opts->vocab;
    int64_t size = sn_tokenizer_size(sn_tokenizer_open(cx, opts->tokenizer));
    sn_blame_file(cx);
    if (opts->vocab != 0 && opts->vocab < size)
        sn_fail(cx, SN_ERR_ARGUMENT, "--vocab is %" PRId64 ", but the --tokenizer has %s",
                opts->vocab, sn_counted(cx, size, "id"));
    return sn_int_or(opts->vocab, size);
}

static sn_blueprint *fresh_blueprint(sn_ctx *cx, const sn_run_opts *opts)
{
    sn_settings settings = {
        .arch = sn_arch_named(cx, opts->arch),
        .layers = sn_int_or(opts->layers, 4),
        .width = sn_int_or(opts->width, 128),
        .heads = sn_int_or(opts->heads, 4),
        .seq = sn_int_or(opts->seq, 128),
        .key_heads = opts->key_heads,
        .head_size = opts->head_size,
        .sliding_window = opts->sliding_window,
        .vocab = vocab_of(cx, opts),
        .hidden = opts->hidden,
        .window = opts->window,
        .rank = opts->rank,
        .dropout = sn_real_value(opts->dropout),
        .attention = opts->attention,
        .residual = opts->residual,
        .share_projections = opts->share_projections,
    };
    sn_error_reclassify(cx, SN_ERR_UNSUPPORTED, SN_ERR_ARGUMENT); /* no such architecture */
    sn_check_model_flags(cx, settings);
    return sn_blueprint_of_settings(cx, settings, NULL);
}

/* The model is the checkpoint's. An xFormers config that is given again must be the same. */
static sn_blueprint *resumed_blueprint(sn_ctx *cx, const sn_run *run)
{
    const sn_blueprint *given = NULL;
    if (run->opts.config)
        given = sn_blueprint_of_xformers(cx, run->opts.config, sn_run_classifies(run));
    const char *where = sn_format(cx, "cannot resume from %s", run->checkpoint_path);
    if (!sn_ok(cx))
        return NULL;
    sn_blueprint *stored = sn_blueprint_of_checkpoint(cx, run->checkpoint, (sn_lm_open_opts){0});
    if (given && stored) {
        sn_dict *shape = sn_defining_config(cx, stored->config);
        sn_dict_remove_under(shape, SN_EXTRAS);
        sn_check_saved(cx, given->config, shape, NULL);
    }
    sn_error_within(cx, where);
    return stored;
}

static sn_blueprint *blueprint_from_file(sn_ctx *cx, const sn_run *run)
{
    if (run->resuming)
        return resumed_blueprint(cx, run);
    if (run->opts.config)
        return sn_blueprint_of_xformers(cx, run->opts.config, sn_run_classifies(run));
    return sn_blueprint_open(
        cx, run->opts.init,
        (sn_lm_open_opts){.dropout = run->opts.dropout, .base = run->opts.base});
}

static void check_tuning_options(sn_ctx *cx, const sn_run_opts *opts)
{
    if (opts->lora == 0 && opts->lora_alpha != 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "--lora-alpha needs --lora");
    if (opts->lora == 0 && opts->lora_targets)
        sn_fail(cx, SN_ERR_ARGUMENT, "--lora-targets needs --lora");
    if (opts->tokenizer && opts->init)
        sn_fail(cx, SN_ERR_ARGUMENT, "--tokenizer is for a new model, and --init has its own");
    if (opts->base && !opts->init)
        sn_fail(cx, SN_ERR_ARGUMENT, "--base needs a PEFT adapter, from --init");
    if (opts->train_tokens && !opts->init)
        sn_fail(cx, SN_ERR_ARGUMENT, "--train-tokens needs a trained model, from --init");
    if (opts->weights != SN_WEIGHTS_DEFAULT && !opts->init)
        sn_fail(cx, SN_ERR_ARGUMENT, "--weights needs a trained model, from --init");
    if (opts->lora != 0 && !opts->init)
        sn_fail(cx, SN_ERR_ARGUMENT, "--lora needs a trained model, from --init");
}

/* A PEFT adapter goes on training, unless the options ask for another. Those of a run's checkpoint
 * are merged, so that the options alone decide what trains. */
static bool continues_adapter(sn_ctx *cx, sn_run *run)
{
    sn_run_opts *opts = &run->opts;
    if (!run->blueprint->is_adapter)
        return false;
    sn_lora_opts own = sn_lora_of_config(cx, run->blueprint->config);
    if (opts->lora_targets || opts->train_tokens || sn_int_or(opts->lora, own.rank) != own.rank ||
        sn_real_or(opts->lora_alpha, own.alpha) != own.alpha) {
        sn_notice(cx,
                  "note: the adapter of %s, of rank %" PRId64
                  ", is merged into its base, and a new one trains",
                  opts->init, own.rank);
        return false;
    }
    opts->lora = own.rank;
    return true;
}

/* `given` is what a flag's path holds, and `name` the file that the checkpoint carries. */
static void check_resumed_file(sn_ctx *cx, const sn_run *run, const char *flag, const char *path,
                               const sn_tensor *given, const char *name)
{
    const sn_tensor *own = sn_carried_file(cx, run->blueprint->config, name);
    bool same = own && given && sn_bytes_of(own) == sn_bytes_of(given) &&
                memcmp(own->data, given->data, (size_t)sn_bytes_of(own)) == 0;
    if (!same)
        sn_fail(cx, SN_ERR_STATE,
                "cannot resume from %s: --%s %s is not the run's; leave it out, or start a new run "
                "with another --out",
                run->checkpoint_path, flag, path);
}

static void settle_tokenizer(sn_ctx *cx, const sn_run *run)
{
    const char *folder = run->opts.tokenizer;
    if (!folder)
        return;
    if (strcmp(sn_base_name(folder), "tokenizer.json") == 0)
        folder = sn_folder_of(cx, folder);
    const sn_tensor *given = sn_tokenizer_json(cx, folder);
    if (!given)
        sn_fail(cx, SN_ERR_FILE, "--tokenizer %s is no folder with a tokenizer.json", folder);
    else if (run->resuming)
        check_resumed_file(cx, run, "tokenizer", folder, given, "tokenizer.json");
    else
        sn_hub_take_tokenizer(cx, run->blueprint, folder);
}

/* A template that prints the date would give a resumed run other data. */
static void settle_chat_template(sn_ctx *cx, const sn_run *run)
{
    if (run->resuming) {
        const char *path = run->opts.chat_template;
        if (path)
            check_resumed_file(cx, run, "chat-template", path, sn_small_file(cx, path),
                               SN_CHAT_TEMPLATE_FILE);
        return;
    }
    sn_give_chat_template(cx, run->blueprint, run->opts.chat_template);
    if (!sn_template_mentions(run->blueprint->codec.chat, SN_DATE_FUNCTION))
        return;
    time_t now = time(NULL);
    struct tm local;
    char today[32];
    if (localtime_r(&now, &local) && strftime(today, sizeof today, "%Y-%m-%d", &local) > 0)
        sn_dict_set_text(cx, run->blueprint->config, SN_CHAT_DATE, today);
}

static void settle_tokens(sn_ctx *cx, sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    if (!sn_ok(cx) || run->resuming)
        return;
    sn_codec codec = run->blueprint->codec;
    if (opts->train_tokens) {
        run->tokens = sn_retain(sn_provide_tokens(cx, run->blueprint, opts->train_tokens));
        sn_error_within(cx, "--train-tokens");
    } else if (opts->lora != 0 && opts->chat_template && sn_rank(cx, SN_GROUP_WORLD) == 0 &&
               sn_turn_end_id(cx, codec.tokenizer, codec.chat) != SN_NO_TOKEN) {
        sn_notice(cx, "note: LoRA leaves the tokens' vectors as they are; if this model never "
                      "learnt those of --chat-template, add --train-tokens chat");
    }
}

/* The model has the adapters that it keeps, and no others. */
static void choose_what_trains(sn_ctx *cx, const sn_run *run, sn_module *model, sn_source adapters)
{
    const sn_run_opts *opts = &run->opts;
    if (sn_ok(cx) && opts->lora != 0 && !run->keeps_adapters) {
        sn_lora_opts lora = {.rank = opts->lora,
                             .alpha = opts->lora_alpha,
                             .targets = opts->lora_targets,
                             .token_ids = run->tokens};
        if (sn_lora_build(cx, adapters, model, lora) == SN_ERR_ARGUMENT)
            sn_error_within(cx, opts->lora_targets ? "--lora-targets" : "--lora");
    }
    if (sn_ok(cx) && opts->freeze) {
        if (sn_module_freeze(cx, model, opts->freeze) == SN_ERR_ARGUMENT)
            sn_error_within(cx, "--freeze");
    }
    if (opts->activations != SN_MEMORY_DEFAULT)
        sn_module_set_memory_mode(cx, model, opts->activations);
    if (sn_ok(cx))
        sn_lm_set_segment(cx, model, opts->segment);
}

static void lengthen_init(sn_ctx *cx, const sn_run *run)
{
    sn_lengthen_with_notice(cx, run->blueprint, run->opts.seq);
    if (sn_error(cx) != SN_ERR_RANGE)
        return;
    char flag[32];
    sn_print(flag, sizeof flag, "--seq %" PRId64, run->opts.seq);
    sn_error_within(cx, flag);
    sn_error_reclassify(cx, SN_ERR_RANGE, SN_ERR_ARGUMENT);
}

sn_module *sn_outline_run_model(sn_ctx *cx, const sn_run *run)
{
    sn_module *outline = sn_lm_outline(cx, run->blueprint);
    if (run->resuming || run->opts.config || run->opts.init)
        sn_blame_file(cx);
    if (!run->keeps_adapters)
        sn_lora_remove(cx, outline);
    choose_what_trains(cx, run, outline, sn_outline_source());
    return outline;
}

static bool has_adapters_to_merge(sn_ctx *cx, const sn_run *run)
{
    return !run->keeps_adapters && sn_lora_of_config(cx, run->blueprint->config).rank != 0;
}

const char *sn_obstacle_to_holding(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    if (opts->lora == 0 && !opts->freeze)
        return "--weights is for frozen matrices; add --lora 8 or --freeze";
    if (has_adapters_to_merge(cx, run)) /* rounding would take most of a merged update away */
        return sn_format(cx,
                         "--weights cannot merge the adapter of %s; merge it with `sennit export`, "
                         "and give that to --init",
                         opts->init);
    return NULL;
}

static void hold_frozen_weights(sn_ctx *cx, sn_run *run)
{
    if (!sn_ok(cx) || run->opts.weights == SN_WEIGHTS_DEFAULT)
        return;
    const char *obstacle = sn_obstacle_to_holding(cx, run);
    if (obstacle)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s", obstacle);
    sn_weights weights = run->resuming ? SN_WEIGHTS_STORED : run->opts.weights;
    sn_hold_frozen(cx, run->blueprint, run->outline, weights);
    SN_HOLD(run->outline, sn_outline_run_model(cx, run));
}

void sn_plan_run_model(sn_ctx *cx, sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    check_tuning_options(cx, opts);
    if (!sn_ok(cx))
        return;
    bool from_file = run->resuming || opts->config || opts->init;
    run->blueprint =
        sn_retain(from_file ? blueprint_from_file(cx, run) : fresh_blueprint(cx, opts));
    if (from_file)
        sn_blame_file(cx);
    if (!run->blueprint)
        return;
    if (opts->init && !run->resuming)
        lengthen_init(cx, run);
    run->keeps_adapters = run->resuming || continues_adapter(cx, run);
    settle_tokenizer(cx, run);
    settle_chat_template(cx, run);
    sn_settle_task(cx, run);
    settle_tokens(cx, run);
    sn_check_spec_for_run(cx, opts, run->blueprint->spec);
    if (!sn_ok(cx))
        return;

    run->outline = sn_retain(sn_outline_run_model(cx, run));
    sn_check_what_trains(cx, opts, run->outline);
    hold_frozen_weights(cx, run);
}

sn_module *sn_build_run_model(sn_ctx *cx, const sn_run *run)
{
    sn_module *model = sn_lm_build(cx, run->blueprint);
    if (has_adapters_to_merge(cx, run))
        sn_lora_merge(cx, model);
    choose_what_trains(cx, run, model, sn_fresh_source());
    return model;
}
