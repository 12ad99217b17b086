/* The flags of `sennit train`. Their defaults, and their fate in a resume, are decided in run/. */
#include "cli/train/train.h"

#define OPTIONS train_options

/* clang-format off */
const flag train_flags[] = {
    GROUP("run"),
    FLAG("out", run.out, PATH, "RUN", "the folder for checkpoints and logs; required"),
    FLAG("steps", run.steps, POSITIVE, "N", "the schedule's length; 2 epochs if DATA is records; default 2000"),
    FLAG("batch", run.batch, POSITIVE, "N", "sequences in a step; default 16"),
    FLAG("accumulate", run.accumulate, POSITIVE, "N", "micro-batches of a step; with --init, of about 1,024 tokens; default 1"),
    FLAG("seed", run.seed, NATURAL, "N", "default 0"),
    FLAG("resume", run.resume, SWITCH, NULL, "continue from RUN/last.ckpt, if there is one"),
    FLAG("resume-from", run.resume_from, PATH, "FILE", "continue from this checkpoint"),
    FLAG("max-time", run.max_time, DURATION, "DURATION", "save and stop within this time, such as 45m"),
    FLAG("max-memory", run.max_memory, BYTES, "SIZE", "refuse to need more, such as 4G; default: what is available"),
    FLAG("dry-run", dry_run, SWITCH, NULL, "show the model, the data and a forecast; write nothing"),
    FLAG("stop-after", run.stop_after, POSITIVE, "N", "save and stop at step N of the schedule"),

    GROUP("model"),
    FLAG("arch", run.arch, ARCH, NULL, NULL),
    FLAG("layers", run.layers, POSITIVE, "N", "default 4"),
    FLAG("width", run.width, POSITIVE, "N", "default 128"),
    FLAG("heads", run.heads, POSITIVE, "N", "default 4"),
    FLAG("key-heads", run.key_heads, POSITIVE, "N", "heads of keys and values; default: --heads"),
    FLAG("head-size", run.head_size, POSITIVE, "N", "channels of each head; default: --width / --heads"),
    FLAG("seq", run.seq, POSITIVE, "N", "default 128, or the given model's, but 256 at most to tune on text"),
    FLAG("vocab", run.vocab, POSITIVE, "N", "default 256, for bytes"),
    FLAG("hidden", run.hidden, POSITIVE, "N", "the width of the MLP; default: 4 times --width"),
    FLAG("dropout", run.dropout, FRACTION, "P", "default 0"),
    FLAG("config", run.config, PATH, "FILE", "or an xFormers-style config of one causal stack"),
    FLAG("init", run.init, PATH, "MODEL", "or a trained model, to fine-tune"),

    GROUP("training a part"),
    FLAG("freeze", run.freeze, TEXT, "PATTERNS", "parameters to leave, such as tokens,blocks.[0-3]"),
    FLAG("lora", run.lora, POSITIVE, "RANK", "freeze the model, and train adapters of this rank"),
    FLAG("lora-alpha", run.lora_alpha, REAL, "A", "they are scaled by A / RANK; default: 2 RANK"),
    FLAG("lora-targets", run.lora_targets, TEXT, "PATTERNS", "such as attn.q,attn.v; default: all linear layers"),

    DATA_FLAGS(run),

    GROUP("variants"),
    FLAG("attention", run.attention, CHOICE, "softmax|linformer|chunked|gated", "default: the architecture's"),
    FLAG("window", run.window, POSITIVE, "C", "the Linformer's chunk; default: --seq / 4, at most 64; 32 if gated"),
    FLAG("rank", run.rank, POSITIVE, "R", "its slots; the same default"),
    FLAG("sliding-window", run.sliding_window, POSITIVE, "N", "tokens that softmax attention sees; default: all; 512 in gemma3"),
    FLAG("share-projections", run.share_projections, SWITCH, NULL, "one E and one F for all layers"),
    FLAG("residual", run.residual, CHOICE, "plain|reversible", "default: the architecture's"),
    FLAG("activations", run.activations, CHOICE, "store|recompute|rebuild|stream", "memory against time; default: rebuild if reversible"),
    FLAG("segment", run.segment, POSITIVE, "N", "positions that --activations stream holds at a time; default 4096"),

    GROUP("optimizer"),
    FLAG("optimizer", run.optimizer, CHOICE, "adamw|muon|sgd", "default adamw"),
    FLAG("lr", run.lr, REAL, "RATE", "the peak rate; default: by optimizer and width"),
    FLAG("adamw-lr", run.adamw_lr, REAL, "RATE", "with muon: the peak rate of all but the blocks' matrices"),
    FLAG("momentum", run.momentum, FRACTION, "M", "of muon and sgd; default 0.9"),
    FLAG("weight-decay", run.weight_decay, REAL, "D", "on matrices; default 0.1 with adamw, or else 0"),
    FLAG("clip", run.clip, REAL, "NORM", "the gradients' largest norm; 0 for none; default 1"),
    FLAG("loss-scale", run.loss_scale, REAL, "S", "multiplies the backward pass, and is divided out"),
    FLAG("schedule", run.schedule, CHOICE, "trapezoid|cosine|linear|constant", "default trapezoid"),
    FLAG("warmup", run.warmup, NATURAL, "N", "steps of warm-up; default: 5% of all"),

    GROUP("validation"),
    FLAG("val", run.val, PATH, "DATA", "a file to validate on"),
    FLAG("val-fraction", run.val_fraction, FRACTION, "F", "or the end of DATA; 0 for none; default 0.1"),
    FLAG("val-every", run.val_every, POSITIVE, "N", "default: about a tenth of the work"),
    FLAG("val-tokens", run.val_tokens, POSITIVE, "N", "the most to score each time; default 131072"),
    FLAG("patience", run.patience, POSITIVE, "N", "stop after N validations without a gain"),

    GROUP("saving and watching"),
    FLAG("save-every", run.save_every, POSITIVE, "N", "also save every N steps"),
    FLAG("keep", run.keep, NATURAL, "K", "best and periodic checkpoints to keep, of each; default 1"),
    FLAG("log-every", run.log_every, POSITIVE, "N", "default 10"),
    FLAG("track-norms", run.track_norms, SWITCH, NULL, "log each parameter's gradient norm"),
    FLAG("mean-square", run.mean_square, SWITCH, NULL, "with --track-norms: log the mean square in place of the L2 norm"),
    FLAG("show", run.show, TEXT, "NAMES", "metrics on the progress bar, such as train/loss,train/lr; default: the losses"),
    FLAG("fdiff", run.fdiff, SWITCH, NULL, "log how each metric changed"),
    FLAG("causality-every", run.causality_every, POSITIVE, "N", "probe for leaks from the future"),
    PROFILE_FLAG,
    FLAG("quiet", quiet, SWITCH, NULL, "show no progress"),
    {0},
};
/* clang-format on */
