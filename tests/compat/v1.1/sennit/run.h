/* A whole run of a language model, as `sennit train` makes it and with the same result:
 *
 *     sn_run *run = sn_run_new(cx, &(sn_run_opts){.data = "corpus.txt", .out = "run"});
 *     sn_trainer_fit(cx, sn_run_trainer(cx, run));
 *
 * A run opens its data by kind and holds a part out, fills in the default recipe, refuses what
 * cannot fit in memory or on disk, applies the rules of a resume, scores the model that it tunes,
 * and validates, logs and saves. trainer.h is the way to train anything else. */
#ifndef SENNIT_RUN_H
#define SENNIT_RUN_H

#include <sennit/callbacks.h>
#include <sennit/lm.h>
#include <sennit/records.h>

SN_BEGIN_DECLS

typedef enum sn_optimizer_kind {
    SN_OPTIMIZER_DEFAULT, /* AdamW */
    SN_OPTIMIZER_ADAMW,
    SN_OPTIMIZER_MUON,
    SN_OPTIMIZER_SGD,
} sn_optimizer_kind;

typedef enum sn_schedule_kind {
    SN_SCHEDULE_DEFAULT, /* the trapezoid */
    SN_SCHEDULE_TRAPEZOID,
    SN_SCHEDULE_COSINE,
    SN_SCHEDULE_LINEAR,
    SN_SCHEDULE_CONSTANT,
} sn_schedule_kind;

typedef enum sn_task_kind {
    SN_TASK_DEFAULT, /* the task of the `init` model, or else SN_TASK_LM */
    SN_TASK_LM,
    SN_TASK_CLASSIFY,
} sn_task_kind;

/* Each field is the flag of that name, and has its default: `val_every` is --val-every, which is
 * also what messages call it. `sennit train --help` and docs/training.md describe them. Zero leaves
 * a flag out, so that a resumed run inherits it; to give a flag the value 0, use SN_ZERO or
 * SN_NONE. */
typedef struct sn_run_opts {
    /* The run */
    const char *out; /* required */
    sn_task_kind task;
    int64_t steps, batch, accumulate;
    int64_t seed; /* default: the context's */
    bool resume;
    const char *resume_from;
    double max_time;   /* in seconds, from sn_run_new() */
    double max_memory; /* in bytes */
    int64_t stop_after;

    /* The data */
    const char *data;             /* a file, or a folder of text; required unless the run resumes */
    const char *const *more_data; /* further files or folders of text, ending with NULL */
    sn_data_format format;
    bool chat;
    const char *system;
    const char *text_field, *prompt_field, *completion_field, *messages_field;
    const char *label_field, *pair_field;

    /* A new model: these, or `config` */
    const char *arch; /* see sn_arch_name() */
    int64_t layers, width, heads, key_heads, head_size, hidden, seq, vocab;
    const char *tokenizer;
    double dropout;
    sn_attention_kind attention;
    int64_t window, rank, sliding_window;
    bool share_projections;
    sn_residual residual;
    const char *config;

    /* Or a trained model, and what of it trains */
    const char *init, *base, *chat_template;
    const char *freeze;
    int64_t lora;
    double lora_alpha;
    const char *lora_targets, *train_tokens;

    /* Memory and speed */
    sn_weights weights;
    sn_precision precision;
    sn_memory_mode activations;
    int64_t segment;

    /* The optimizer */
    sn_optimizer_kind optimizer;
    sn_schedule_kind schedule;
    double lr, adamw_lr, momentum, weight_decay, clip, loss_scale;
    int64_t warmup;

    /* Validation */
    const char *val;
    double val_fraction;
    int64_t val_every, val_tokens, patience;

    /* Saving and watching */
    int64_t save_every, log_every, causality_every;
    int64_t keep; /* a count, as for the flag; SN_KEEP_ALL is refused */
    bool track_norms, mean_square, fdiff;
    const char *show; /* names with commas between */
    FILE *progress;   /* for the bar and the best checkpoints; default: none, as with --quiet */
} sn_run_opts;

typedef struct sn_run sn_run;

/* Settles the options, opens the data, and checks the model and any checkpoint. It makes no weight
 * and writes nothing. It sets the context's seed to the run's. An error is SN_ERR_ARGUMENT exactly
 * when the options themselves are wrong. */
SN_API sn_run *sn_run_new_sized(sn_ctx *cx, const sn_run_opts *opts, size_t size);
static inline sn_run *sn_run_new(sn_ctx *cx, const sn_run_opts *opts)
{
    return sn_run_new_sized(cx, opts, sizeof *opts);
}

/* What --dry-run shows. If the run fits in memory, it times a few steps of a copy of the model.
 *   "config.*", "settings.*"               the model's config, and the flags with their defaults
 *   "parameters", "trained_parameters"
 *   "train_samples", "val_samples", "mean_length", "longest_length"
 *   "sample"                               the first, with what is scored between [[ and ]]
 *   "samples.*"                            of records, one more of each kind, by the kind's name
 *   "memory_bytes", "memory_room_bytes"    the peak that is forecast, and what there is
 *   "disk_bytes", "disk_room_bytes"
 *   "seconds"                              NaN if it was not timed
 *   "refusal"                              the error that sn_run_trainer() would raise, if any */
SN_API sn_dict *sn_run_forecast(sn_ctx *cx, sn_run *run);

/* Builds the model, the optimizer and the usual callbacks, once. A run that cannot fit is refused
 * first, with flags that would make it fit. Add callbacks of your own, then call sn_trainer_fit().
 * sn_trainer_model() has the result. */
SN_API sn_trainer *sn_run_trainer(sn_ctx *cx, sn_run *run);

/* Did its latest fit come to the end of the schedule, or of its patience? If not, it can resume. */
SN_API bool sn_run_finished(const sn_run *run);

typedef struct sn_lm_data_opts {
    /* The tokens in a window; longer records are cut to this. Default: the model's length, but at
     * most 8,192 for one that came from a Hugging Face folder. */
    int64_t seq;
    const char *text_field, *prompt_field, *completion_field, *messages_field;
    sn_data_format format;
    bool chat;
    const char *system;
    const char *label_field, *pair_field; /* for a classifier */
} sn_lm_data_opts;

/* All of a file in a model's ids, as `sennit eval` scores it. By its name or `format` the file
 * holds records, ids or text; for a classifier, labelled records. An error is SN_ERR_ARGUMENT
 * exactly when the options are wrong. */
SN_API sn_data *sn_lm_data_open_sized(sn_ctx *cx, sn_module *model, const char *path,
                                      const sn_lm_data_opts *opts, size_t size);
static inline sn_data *sn_lm_data_open(sn_ctx *cx, sn_module *model, const char *path,
                                       const sn_lm_data_opts *opts)
{
    return sn_lm_data_open_sized(cx, model, path, opts, sizeof *opts);
}

/* The prompts in a file, in its order, as `sennit generate --prompts` answers them: each line that
 * is not blank, or each record up to its last answer, which it may lack. They are in the current
 * scope, and there are none under an error. `seq` and a classifier's fields are refused. */
SN_API sn_tensors sn_lm_prompts_read_sized(sn_ctx *cx, sn_module *model, const char *path,
                                           const sn_lm_data_opts *opts, size_t size);
static inline sn_tensors sn_lm_prompts_read(sn_ctx *cx, sn_module *model, const char *path,
                                            const sn_lm_data_opts *opts)
{
    return sn_lm_prompts_read_sized(cx, model, path, opts, sizeof *opts);
}

SN_END_DECLS
#endif
