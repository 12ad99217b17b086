/* A run's options: which go together, and what becomes of each when the run is resumed. */
#include "run/run.h"

#include "ckpt/members.h"
#include "ckpt/restore.h"
#include "models/held.h"
#include "models/settings.h"
#include "nn/lora.h"

#include <math.h>
#include <string.h>

typedef enum role {
    ONCE,     /* it concerns this invocation alone */
    MODEL,    /* it must agree with the model's config */
    FIXED,    /* inherited, and may not change */
    FLEXIBLE, /* inherited, and a change is announced */
    MOVABLE,  /* inherited: it leads to content that is checked, so it may change in silence */
} role;

typedef struct option {
    sn_member member; /* its key is its flag, without the dashes */
    role role;
    bool may_be_zero;
} option;

static const char *const optimizers[] = {"default", "adamw", "muon", "sgd", NULL};
static const char *const schedules[] = {"default", "trapezoid", "cosine",
                                        "linear",  "constant",  NULL};
static const char *const precisions[] = {"default", "f32", "bf16", NULL};
static const char *const tasks[] = {"default", "lm", "classify", NULL};
static const char *const formats[] = {"default", "text", "jsonl", "json", "csv", "tsv", NULL};
const char *const sn_memory_mode_names[] = {"default", "store",  "recompute",
                                            "rebuild", "stream", NULL};

/* clang-format off */
#define MEMBER(flag, field, kind) .key = (flag), .offset = offsetof(sn_run_opts, field), .type = SN_MEMBER_##kind
#define OPTION(flag, field, kind, its_role) {.member = {MEMBER(flag, field, kind)}, .role = (its_role)}
#define OR_ZERO(flag, field, kind, its_role) {.member = {MEMBER(flag, field, kind)}, .role = (its_role), .may_be_zero = true}
#define CHOICE(flag, field, names, its_role) {.member = {MEMBER(flag, field, CHOICE), .choices = (names)}, .role = (its_role)}
/* clang-format on */

static const option options[] = {
    OPTION("out", out, TEXT, ONCE),
    OPTION("steps", steps, INT, FLEXIBLE),
    OPTION("batch", batch, INT, FIXED),
    OPTION("accumulate", accumulate, INT, FIXED),
    OR_ZERO("seed", seed, INT, FIXED),
    OPTION("resume", resume, FLAG, ONCE),
    OPTION("resume-from", resume_from, TEXT, ONCE),
    OPTION("max-time", max_time, REAL, ONCE),
    OPTION("max-memory", max_memory, REAL, ONCE),
    OPTION("stop-after", stop_after, INT, ONCE),

    OPTION("arch", arch, TEXT, MODEL),
    OPTION("layers", layers, INT, MODEL),
    OPTION("width", width, INT, MODEL),
    OPTION("heads", heads, INT, MODEL),
    OPTION("key-heads", key_heads, INT, MODEL),
    OPTION("head-size", head_size, INT, MODEL),
    OPTION("seq", seq, INT, FIXED),
    OPTION("vocab", vocab, INT, MODEL),
    OPTION("hidden", hidden, INT, MODEL),
    OR_ZERO("dropout", dropout, REAL, MODEL),
    OPTION("config", config, TEXT, ONCE),
    OPTION("init", init, TEXT, MOVABLE),
    OPTION("base", base, TEXT, MOVABLE),
    OPTION("chat-template", chat_template, TEXT, ONCE),
    OPTION("tokenizer", tokenizer, TEXT, ONCE),

    OPTION("freeze", freeze, TEXT, FIXED),
    OPTION("lora", lora, INT, FIXED),
    OPTION("lora-alpha", lora_alpha, REAL, FIXED),
    OPTION("lora-targets", lora_targets, TEXT, FIXED),
    OPTION("train-tokens", train_tokens, TEXT, FIXED),
    CHOICE("weights", weights, sn_weights_names, FIXED),

    CHOICE("format", format, formats, MOVABLE),
    OPTION("text-field", text_field, TEXT, FIXED),
    OPTION("prompt-field", prompt_field, TEXT, FIXED),
    OPTION("completion-field", completion_field, TEXT, FIXED),
    OPTION("messages-field", messages_field, TEXT, FIXED),
    OPTION("label-field", label_field, TEXT, FIXED),
    OPTION("pair-field", pair_field, TEXT, FIXED),
    CHOICE("task", task, tasks, FIXED),
    OPTION("chat", chat, FLAG, FIXED),
    OPTION("system", system, TEXT, FIXED),

    CHOICE("attention", attention, sn_attention_names, MODEL),
    OPTION("window", window, INT, MODEL),
    OPTION("sliding-window", sliding_window, INT, MODEL),
    OPTION("rank", rank, INT, MODEL),
    OPTION("share-projections", share_projections, FLAG, MODEL),
    CHOICE("residual", residual, sn_residual_names, MODEL),
    CHOICE("precision", precision, precisions, FLEXIBLE),
    CHOICE("activations", activations, sn_memory_mode_names, FLEXIBLE),
    OPTION("segment", segment, INT, FLEXIBLE),

    CHOICE("optimizer", optimizer, optimizers, FIXED),
    OPTION("lr", lr, REAL, FLEXIBLE),
    OPTION("adamw-lr", adamw_lr, REAL, FIXED),
    OR_ZERO("momentum", momentum, REAL, FIXED),
    OR_ZERO("weight-decay", weight_decay, REAL, FIXED),
    OR_ZERO("clip", clip, REAL, FIXED),
    OR_ZERO("loss-scale", loss_scale, REAL, FIXED),
    CHOICE("schedule", schedule, schedules, FLEXIBLE),
    OR_ZERO("warmup", warmup, INT, FLEXIBLE),

    OPTION("val", val, TEXT, FLEXIBLE),
    OR_ZERO("val-fraction", val_fraction, REAL, FIXED),
    OPTION("val-every", val_every, INT, FLEXIBLE),
    OPTION("val-tokens", val_tokens, INT, FIXED),
    OPTION("patience", patience, INT, FLEXIBLE),

    OPTION("save-every", save_every, INT, FLEXIBLE),
    OR_ZERO("keep", keep, INT, FLEXIBLE),
    OPTION("log-every", log_every, INT, FLEXIBLE),
    OPTION("track-norms", track_norms, FLAG, FLEXIBLE),
    OPTION("mean-square", mean_square, FLAG, FLEXIBLE),
    OPTION("show", show, TEXT, FLEXIBLE),
    OPTION("fdiff", fdiff, FLAG, FLEXIBLE),
    OPTION("causality-every", causality_every, INT, FLEXIBLE),

    OPTION("data", data, TEXT, MOVABLE),
};

#define OPTIONS_END (options + SN_LENGTH(options))

/* Between the options and a dictionary, in which a zero is a zero */

static bool is_real_zero(const sn_run_opts *opts, const option *row)
{
    const void *value = sn_member_in(opts, &row->member);
    if (row->member.type == SN_MEMBER_INT)
        return *(const int64_t *)value == SN_NONE;
    return row->member.type == SN_MEMBER_REAL && *(const double *)value == SN_ZERO;
}

static void write_option(sn_ctx *cx, sn_dict *dict, const sn_run_opts *opts, const option *row)
{
    static const sn_run_opts zeros = {0};
    if (sn_member_is_set(opts, &row->member))
        sn_member_write(cx, dict, is_real_zero(opts, row) ? &zeros : opts, &row->member);
}

static void read_option(sn_ctx *cx, const sn_dict *dict, sn_run_opts *opts, const option *row)
{
    if (!sn_dict_kind(dict, row->member.key))
        return;
    sn_member_read(cx, dict, opts, &row->member);
    void *value = sn_member_in(opts, &row->member);
    if (row->member.type == SN_MEMBER_INT)
        *(int64_t *)value = sn_int_option(*(int64_t *)value);
    if (row->member.type == SN_MEMBER_REAL)
        *(double *)value = sn_real_option(*(double *)value);
}

static bool is_inherited(const option *row)
{
    return row->role != ONCE && row->role != MODEL;
}

sn_dict *sn_run_notes(sn_ctx *cx, const sn_run_opts *opts)
{
    sn_dict *notes = sn_dict_new(cx);
    for (const option *row = options; row < OPTIONS_END; row++)
        if (is_inherited(row))
            write_option(cx, notes, opts, row);
    return notes;
}

/* Writing a string to the dictionary copies it, and reading it back points the option at the copy.
 */
void sn_keep_run_strings(sn_ctx *cx, sn_run *run)
{
    run->strings = sn_retain(sn_dict_new(cx));
    for (const option *row = options; row < OPTIONS_END; row++) {
        if (row->member.type == SN_MEMBER_TEXT) {
            write_option(cx, run->strings, &run->opts, row);
            read_option(cx, run->strings, &run->opts, row);
        }
    }
}

/* Checks */

void sn_blame_file(sn_ctx *cx)
{
    sn_error_reclassify(cx, SN_ERR_ARGUMENT, SN_ERR_FORMAT);
}

static void check_number(sn_ctx *cx, const sn_run_opts *opts, const option *row)
{
    const char *flag = row->member.key;
    const void *value = sn_member_in(opts, &row->member);
    if (is_real_zero(opts, row)) {
        if (!row->may_be_zero)
            sn_fail(cx, SN_ERR_ARGUMENT, "--%s must be above 0", flag);
    } else if (row->member.type == SN_MEMBER_INT) {
        bool is_seed = strcmp(flag, "seed") == 0; /* which is any 64 bits */
        if (*(const int64_t *)value < 0 && !is_seed)
            sn_fail(cx, SN_ERR_ARGUMENT, "--%s must not be negative", flag);
    } else if (row->member.type == SN_MEMBER_REAL) {
        double real = *(const double *)value;
        if (real < 0 || !isfinite(real))
            sn_fail(cx, SN_ERR_ARGUMENT, "--%s must be finite and not negative", flag);
    }
}

static void check_limit(sn_ctx *cx, const char *flag, int64_t value, int64_t max)
{
    if (value > max)
        sn_fail(cx, SN_ERR_ARGUMENT, "--%s must be at most %" PRId64, flag, max);
}

static void check_limits(sn_ctx *cx, const sn_run_opts *opts)
{
    check_limit(cx, "batch", opts->batch, INT32_MAX);
    check_limit(cx, "layers", opts->layers, SN_MAX_LAYERS);
    check_limit(cx, "width", opts->width, SN_MAX_WIDTH);
    check_limit(cx, "heads", opts->heads, SN_MAX_WIDTH);
    check_limit(cx, "head-size", opts->head_size, SN_MAX_WIDTH);
    check_limit(cx, "sliding-window", opts->sliding_window, SN_MAX_WIDTH);
    check_limit(cx, "seq", opts->seq, SN_MAX_WIDTH);
    check_limit(cx, "vocab", opts->vocab, SN_MAX_WIDTH);
    check_limit(cx, "hidden", opts->hidden, SN_MAX_WIDTH);
    check_limit(cx, "window", opts->window, SN_MAX_WIDTH);
    check_limit(cx, "rank", opts->rank, SN_MAX_WIDTH);
    check_limit(cx, "segment", opts->segment, SN_MAX_WIDTH);
    check_limit(cx, "lora", opts->lora, SN_MAX_LORA_RANK);
}

static void check_ranges(sn_ctx *cx, const sn_run_opts *opts)
{
    for (const option *row = options; row < OPTIONS_END; row++)
        check_number(cx, opts, row);
    check_limits(cx, opts);
    if (opts->val_fraction >= 1)
        sn_fail(cx, SN_ERR_ARGUMENT, "--val-fraction must be below 1");
    sn_check_range(cx, "run", "optimizer", opts->optimizer, 0, SN_OPTIMIZER_SGD);
    sn_check_range(cx, "run", "schedule", opts->schedule, 0, SN_SCHEDULE_CONSTANT);
    sn_check_range(cx, "run", "format", opts->format, 0, SN_FORMAT_TSV);
    sn_check_range(cx, "run", "precision", opts->precision, 0, SN_PRECISION_BF16);
    sn_check_range(cx, "run", "task", opts->task, 0, SN_TASK_CLASSIFY);
    sn_check_range(cx, "run", "weights", opts->weights, 0, SN_WEIGHTS_STORED);
}

static void refuse_together(sn_ctx *cx, const char *one, const char *other)
{
    sn_fail(cx, SN_ERR_ARGUMENT, "--%s and --%s do not go together", one, other);
}

/* A config describes the whole model, and of a trained one only the dropout can change. */
static void check_model_options(sn_ctx *cx, const sn_run_opts *opts)
{
    if (opts->config && opts->init)
        refuse_together(cx, "config", "init");
    for (const option *row = options; row < OPTIONS_END; row++) {
        if (row->role != MODEL || !sn_member_is_set(opts, &row->member))
            continue;
        if (opts->config)
            refuse_together(cx, "config", row->member.key);
        if (opts->init && strcmp(row->member.key, "dropout") != 0)
            refuse_together(cx, "init", row->member.key);
    }
}

void sn_check_run_opts(sn_ctx *cx, const sn_run_opts *given)
{
    if (!given->out || *given->out == '\0')
        sn_fail(cx, SN_ERR_ARGUMENT, "give a folder for the run, with --out RUN");
    check_ranges(cx, given);
    if (given->resume && given->resume_from)
        refuse_together(cx, "resume", "resume-from");
    if (given->val && given->val_fraction != 0)
        refuse_together(cx, "val", "val-fraction");
    check_model_options(cx, given);
}

/* Resuming */

static const char *show(sn_ctx *cx, const sn_dict *dict, const char *key)
{
    if (!sn_dict_kind(dict, key))
        return "not set";
    if (sn_dict_kind(dict, key) == SN_KIND_TEXT)
        return sn_format(cx, "%s", sn_dict_text(cx, dict, key));
    return sn_describe_entry(cx, dict, key);
}

/* What an option was. The model's config has underscores where flags have dashes. */
static const char *show_stored(sn_ctx *cx, const sn_run *run, const option *row)
{
    if (row->role != MODEL)
        return show(cx, run->checkpoint, sn_format(cx, SN_NOTES_PREFIX "%s", row->member.key));
    char key[64];
    sn_print(key, sizeof key, SN_CONFIG_PREFIX "%s", row->member.key);
    for (char *c = key; *c; c++)
        if (*c == '-')
            *c = '_';
    return show(cx, run->checkpoint, key);
}

static void refuse_change(sn_ctx *cx, const sn_run *run, const char *flag, const char *was,
                          const char *now)
{
    sn_fail(cx, SN_ERR_STATE,
            "cannot resume from %s: --%s was %s, and cannot change to %s; leave it out, or start a "
            "new run with another --out",
            run->checkpoint_path, flag, was, now);
}

static void compare_options(sn_ctx *cx, const sn_run *run, role which)
{
    sn_dict *given = sn_dict_new(cx);
    for (const option *row = options; row < OPTIONS_END; row++) {
        if (row->role != which || !sn_member_is_set(&run->opts, &row->member))
            continue;
        const char *flag = row->member.key;
        write_option(cx, given, &run->opts, row);
        if (!sn_ok(cx))
            return;
        const char *now = show(cx, given, flag);
        const char *was = show_stored(cx, run, row);
        if (strcmp(was, now) == 0)
            continue;
        if (which == FLEXIBLE)
            sn_notice(cx, "--%s changes from %s to %s", flag, was, now);
        else
            refuse_change(cx, run, flag, was, now);
    }
}

static void check_steps_left(sn_ctx *cx, const sn_run *run)
{
    if (!sn_ok(cx) || run->opts.steps == 0)
        return;
    int64_t step = sn_dict_int(cx, run->checkpoint, "trainer.step");
    bool is_finished_length = run->opts.steps == sn_dict_int(cx, run->checkpoint, "trainer.steps");
    if (run->opts.steps <= step && !is_finished_length)
        sn_fail(cx, SN_ERR_STATE,
                "cannot resume from %s: it is at step %" PRId64 ", so --steps %" PRId64
                " leaves no step to end on; give more, or leave --steps out",
                run->checkpoint_path, step, run->opts.steps);
}

void sn_inherit_run_opts(sn_ctx *cx, sn_run *run)
{
    const sn_dict *notes = sn_dict_under(cx, run->checkpoint, SN_NOTES_PREFIX);
    if (!sn_dict_kind(notes, "data"))
        sn_fail(cx, SN_ERR_STATE,
                "cannot resume from %s: it was not written by `sennit train`; --init starts a new "
                "run from its weights",
                run->checkpoint_path);
    if (run->opts.init && !sn_dict_kind(notes, "init"))
        refuse_change(cx, run, "init", "not set", run->opts.init);
    if (run->opts.val && !sn_dict_kind(notes, "val"))
        refuse_change(cx, run, "val", "not set", run->opts.val);
    if (run->opts.task == SN_TASK_LM && !sn_dict_kind(notes, "task"))
        run->opts.task = SN_TASK_DEFAULT;
    compare_options(cx, run, MODEL);
    compare_options(cx, run, FIXED);
    check_steps_left(cx, run);
    compare_options(cx, run, FLEXIBLE); /* last, so that a run that is refused announces nothing */
    if (!sn_ok(cx))
        return;
    for (const option *row = options; row < OPTIONS_END; row++)
        if (is_inherited(row) && !sn_member_is_set(&run->opts, &row->member))
            read_option(cx, notes, &run->opts, row);
    check_ranges(cx, &run->opts);
    sn_blame_file(cx);
}
