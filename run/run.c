/* A run: from options to a trainer that is ready to fit. */
#include "run/run.h"

#include "data/text_files.h"
#include "tensor/kernels.h"
#include "train/resume.h"

/* What only the making of the trainer needs. It keeps files mapped. */
static void release_plans(sn_run *run)
{
    SN_HOLD(run->checkpoint, NULL);
    SN_HOLD(run->blueprint, NULL);
    SN_HOLD(run->outline, NULL);
}

static void destroy_run(void *object)
{
    sn_run *run = object;
    release_plans(run);
    sn_release(run->strings);
    sn_release(run->tokens);
    sn_release(run->labelled);
    sn_release(run->checkpoint_path);
    sn_release(run->train);
    sn_release(run->val);
    sn_release(run->time_limit);
}

static void use_seed(sn_ctx *cx, const sn_run *run)
{
    sn_set_seed(cx, (uint64_t)sn_int_value(run->opts.seed));
}

static void settle_options(sn_ctx *cx, sn_run *run)
{
    if (run->opts.more_data && !run->opts.data)
        sn_fail(cx, SN_ERR_ARGUMENT, "run: more_data needs data");
    else if (run->opts.more_data)
        run->opts.data = sn_join_paths(cx, run->opts.data, run->opts.more_data);
    run->opts.more_data = NULL;

    sn_read_run_checkpoint(cx, run);
    if (run->resuming)
        sn_inherit_run_opts(cx, run);
    if (!run->opts.data)
        sn_fail(cx, SN_ERR_ARGUMENT, "give a file to train on; usage: sennit train DATA --out RUN");
    if (run->opts.mean_square && !run->opts.track_norms)
        sn_fail(cx, SN_ERR_ARGUMENT, "--mean-square needs --track-norms");
    sn_keep_run_strings(cx, run);
    sn_protect_run_inputs(cx, run);
    sn_fill_run_defaults(cx, &run->opts);
}

sn_run *sn_run_new_sized(sn_ctx *cx, const sn_run_opts *opts, size_t size)
{
    sn_run_opts given;
    SN_READ_OPTS(cx, "run", given, opts, size);
    sn_check_run_opts(cx, &given);
    sn_scope scope = sn_scope_open(cx);
    sn_run *run = sn_alloc(cx, sizeof *run, destroy_run);
    if (!run)
        return NULL;
    run->opts = given;
    if (given.max_time > 0)
        run->time_limit = sn_retain(sn_time_limit_new(cx, given.max_time));

    settle_options(cx, run);
    use_seed(cx, run);
    sn_plan_run_model(cx, run);
    sn_follow_moved_init(cx, run);
    sn_open_run_data(cx, run, &given);
    sn_check_resumed_data(cx, run);
    if (sn_ok(cx) && run->opts.precision == SN_PRECISION_BF16 && !sn_bf16_is_faster(cx))
        sn_notice(cx,
                  "note: --precision bf16 is slower than f32 with the %s kernels on this processor",
                  sn_ctx_kernels(cx));
    if (sn_ok(cx))
        sn_fill_run_rates(cx, &run->opts, run->blueprint->spec->body.width);
    run = sn_scope_keep(cx, scope, run);

    /* Now that the scope is closed, what is held is what the run will hold. */
    if (run)
        run->resources = sn_forecast_resources(cx, run);
    return sn_ok(cx) ? run : NULL;
}

static sn_trainer_opts trainer_opts(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    sn_module *model = sn_build_run_model(cx, run);
    sn_trainer_opts trainer = {
        .model = model,
        .optim = sn_run_optimizer_new(cx, opts, model),
        .schedule = sn_run_schedule_new(cx, opts),
        .data = run->train,
        .val = run->val,
        .val_samples = run->val_samples,
        .steps = opts->steps,
        .batch = opts->batch,
        .accumulate = opts->accumulate,
        .clip = sn_real_value(opts->clip),
        .loss_scale = sn_real_value(opts->loss_scale),
        .log_every = opts->log_every,
        .stop_after = opts->stop_after,
        .notes = sn_run_notes(cx, opts),
    };
    /* Given the folder, the trainer locks it before it takes the checkpoint. */
    if (run->resuming)
        trainer.resume = opts->resume ? opts->out : run->checkpoint_path;
    return trainer;
}

sn_trainer *sn_run_trainer(sn_ctx *cx, sn_run *run)
{
    if (!SN_GIVEN(cx, "run", run) ||
        !SN_CHECK(cx, run->blueprint, SN_ERR_STATE, "run: it has made its trainer already"))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_status status = SN_OK;
    const char *refusal = sn_run_refusal(cx, run, &status);
    if (refusal)
        sn_fail(cx, status, "%s", refusal);

    use_seed(cx, run);
    sn_trainer_opts opts = trainer_opts(cx, run);
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_trainer_set_precision(cx, trainer, run->opts.precision);
    sn_trainer_preload(trainer, run->checkpoint, run->checkpoint_stamp);
    sn_advise_in_flags(run, trainer);
    sn_add_run_callbacks(cx, run, trainer);
    if (sn_ok(cx))
        release_plans(run);
    return sn_scope_keep(cx, scope, trainer);
}

bool sn_run_finished(const sn_run *run)
{
    return run && run->finished;
}
