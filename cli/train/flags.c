/* The flags of `sennit train`, and what becomes of them in a resume. */
#include "cli/train/train.h"

#include <string.h>

const flag train_flags[] = {
    {"run", HEADING, ONCE, NULL, NULL, NULL},
    {"out", TEXT, ONCE, "RUN", NULL, "the folder for checkpoints and logs; required"},
    {"steps", POSITIVE, FLEXIBLE, "N", "2000",
     "the schedule's length; 2 epochs if DATA is records"},
    {"batch", POSITIVE, FIXED, "N", "16", "sequences in a step"},
    {"accumulate", POSITIVE, FIXED, "N", "1",
     "micro-batches of a step; with --init, of about 1,024 tokens"},
    {"seed", NATURAL, FIXED, "N", "0", ""},
    {"resume", SWITCH, ONCE, NULL, NULL, "continue from RUN/last.ckpt, if there is one"},
    {"resume-from", TEXT, ONCE, "FILE", NULL, "continue from this checkpoint"},
    {"max-time", DURATION, ONCE, "DURATION", NULL, "save and stop within this time, such as 45m"},
    {"max-memory", BYTES, ONCE, "SIZE", NULL,
     "refuse to need more, such as 4G; default: what is available"},
    {"dry-run", SWITCH, ONCE, NULL, NULL, "show the model, the data and a forecast; write nothing"},
    {"stop-after", POSITIVE, ONCE, "N", NULL, "save and stop at step N of the schedule"},

    {"model", HEADING, ONCE, NULL, NULL, NULL},
    {"arch", CHOICE, MODEL, "linformer|gpt2|gptj|llama", "linformer", ""},
    {"layers", POSITIVE, MODEL, "N", "4", ""},
    {"width", POSITIVE, MODEL, "N", "128", ""},
    {"heads", POSITIVE, MODEL, "N", "4", ""},
    {"key-heads", POSITIVE, MODEL, "N", NULL, "heads of keys and values; default: --heads"},
    {"seq", POSITIVE, FIXED, "N", NULL,
     "default 128, or the given model's; to tune on text, at most 256"},
    {"vocab", POSITIVE, MODEL, "N", NULL, "default 256, for bytes"},
    {"hidden", POSITIVE, MODEL, "N", NULL, "the width of the MLP; default: 4 times --width"},
    {"dropout", FRACTION, MODEL, "P", "0", ""},
    {"config", TEXT, ONCE, "FILE", NULL, "or an xFormers-style config of one causal stack"},
    {"init", TEXT, FIXED, "MODEL", NULL, "or a trained model, to fine-tune"},

    {"training a part", HEADING, ONCE, NULL, NULL, NULL},
    {"freeze", TEXT, FIXED, "PATTERNS", NULL, "parameters to leave, such as tokens,blocks.[0-3]"},
    {"lora", POSITIVE, FIXED, "RANK", NULL, "freeze the model, and train adapters of this rank"},
    {"lora-alpha", REAL, FIXED, "A", NULL, "they are scaled by A / RANK; default: 2 RANK"},
    {"lora-targets", TEXT, FIXED, "PATTERNS", NULL,
     "such as attn.q,attn.v; default: all linear layers"},

    RECORD_FLAGS(FIXED),

    {"variants", HEADING, ONCE, NULL, NULL, NULL},
    {"attention", CHOICE, MODEL, "softmax|linformer|chunked", NULL, "default: the architecture's"},
    {"window", POSITIVE, MODEL, "C", NULL, "the Linformer's chunk; default: --seq / 4, at most 64"},
    {"rank", POSITIVE, MODEL, "R", NULL, "its slots; the same default"},
    {"share-projections", SWITCH, MODEL, NULL, NULL, "one E and one F for all layers"},
    {"residual", CHOICE, MODEL, "plain|reversible", NULL, "default: the architecture's"},
    {"activations", CHOICE, FLEXIBLE, "store|recompute|rebuild", NULL,
     "memory against time; default: rebuild if reversible"},

    {"optimizer", HEADING, ONCE, NULL, NULL, NULL},
    {"optimizer", CHOICE, FIXED, "adamw|muon|sgd", "adamw", ""},
    {"lr", REAL, FLEXIBLE, "RATE", NULL, "the peak rate; default: by optimizer and width"},
    {"adamw-lr", REAL, FIXED, "RATE", NULL,
     "with muon: the peak rate of all but the blocks' matrices"},
    {"momentum", FRACTION, FIXED, "M", NULL, "of muon and sgd; default 0.9"},
    {"weight-decay", REAL, FIXED, "D", NULL, "on matrices; default 0.1 with adamw, or else 0"},
    {"clip", REAL, FIXED, "NORM", "1", "the gradients' largest norm; 0 for none"},
    {"loss-scale", REAL, FIXED, "S", NULL, "multiplies the backward pass, and is divided out"},
    {"schedule", CHOICE, FLEXIBLE, "trapezoid|cosine|linear|constant", "trapezoid", ""},
    {"warmup", NATURAL, FLEXIBLE, "N", NULL, "steps of warm-up; default: 5% of all"},

    {"validation", HEADING, ONCE, NULL, NULL, NULL},
    {"val", TEXT, FLEXIBLE, "DATA", NULL, "a file to validate on"},
    {"val-fraction", FRACTION, FIXED, "F", "0.1", "or the end of DATA; 0 for none"},
    {"val-every", POSITIVE, FLEXIBLE, "N", NULL, "default: about a tenth of the work"},
    {"val-tokens", POSITIVE, FIXED, "N", "131072", "the most to score each time"},
    {"patience", POSITIVE, FLEXIBLE, "N", NULL, "stop after N validations without a gain"},

    {"saving and watching", HEADING, ONCE, NULL, NULL, NULL},
    {"save-every", POSITIVE, FLEXIBLE, "N", NULL, "also save every N steps"},
    {"keep", NATURAL, FLEXIBLE, "K", "1", "best and periodic checkpoints to keep, of each"},
    {"log-every", POSITIVE, FLEXIBLE, "N", "10", ""},
    {"track-norms", SWITCH, FLEXIBLE, NULL, NULL, "log each parameter's gradient norm"},
    {"fdiff", SWITCH, FLEXIBLE, NULL, NULL, "log how each metric changed"},
    {"causality-every", POSITIVE, FLEXIBLE, "N", NULL, "probe for leaks from the future"},
    PROFILE_FLAG,
    {"quiet", SWITCH, ONCE, NULL, NULL, "show no progress"},
    {0},
};

void check_train_flags(sn_ctx *cx, args *a)
{
    if (!is_given(a, "out") || text_is(cx, a, "out", ""))
        misuse(cx, a, "give a folder for the run, with --out RUN");
    if (int_of(cx, a, "batch") > INT32_MAX)
        misuse(cx, a, "--batch must be at most %d", INT32_MAX);
    exclude(cx, a, "resume", SN_NAMES("resume-from"));
    exclude(cx, a, "dry-run", SN_NAMES("profile"));
    exclude(cx, a, "val", SN_NAMES("val-fraction"));
    exclude(cx, a, "config", SN_NAMES("init"));
    for (const flag *f = train_flags; f->name; f++)
        if (f->role == MODEL) {
            exclude(cx, a, "config", SN_NAMES(f->name));
            if (strcmp(f->name, "dropout") != 0)
                exclude(cx, a, "init", SN_NAMES(f->name));
        }
    for (const char *const *name = SN_NAMES("lr", "adamw-lr", "lora-alpha"); *name; name++)
        if (is_given(a, *name) && real_of(cx, a, *name) == 0)
            misuse(cx, a, "--%s must be above 0", *name);
}

/* A config has underscores where flags have dashes. */
static const char *config_key(sn_ctx *cx, const flag *f)
{
    const char *dash = strchr(f->name, '-');
    return dash ? sn_format(cx, "%.*s_%s", (int)(dash - f->name), f->name, dash + 1) : f->name;
}

static void copy_value(sn_ctx *cx, sn_dict *to, const char *key, const sn_dict *from,
                       const char *name)
{
    if (sn_dict_kind(from, name) == SN_KIND_TEXT)
        sn_dict_set_text(cx, to, key, sn_dict_text(cx, from, name));
    else if (sn_dict_kind(from, name) == SN_KIND_INT)
        sn_dict_set_int(cx, to, key, sn_dict_int(cx, from, name));
    else if (sn_dict_kind(from, name) == SN_KIND_REAL)
        sn_dict_set_real(cx, to, key, sn_dict_real(cx, from, name));
}

sn_dict *config_of_flags(sn_ctx *cx, const args *a)
{
    sn_dict *config = sn_dict_new(cx);
    for (const flag *f = train_flags; f->name; f++)
        if (f->role == MODEL)
            copy_value(cx, config, config_key(cx, f), a->values, f->name);
    sn_dict_set_int(cx, config, "seq", sn_int_or(int_of(cx, a, "seq"), 128));
    return config;
}

sn_dict *flags_to_save(sn_ctx *cx, const args *a)
{
    sn_dict *notes = sn_dict_new(cx);
    for (const flag *f = train_flags; f->name; f++)
        if (f->role == FIXED || f->role == FLEXIBLE)
            copy_value(cx, notes, f->name, a->values, f->name);
    sn_dict_set_text(cx, notes, "data", a->operands[0]);
    return notes;
}

void inherit_flags(sn_ctx *cx, args *a, const char *path, const sn_dict *checkpoint)
{
    const sn_dict *notes = sn_dict_under(cx, checkpoint, "notes."),
                  *config = sn_dict_under(cx, checkpoint, "config.");
    if (!SN_CHECK(cx, sn_dict_kind(notes, "data"), SN_ERR_STATE,
                  "cannot resume from %s: it was not written by `sennit train`; --init starts a "
                  "new run from its weights",
                  path))
        return;
    a->operands[0] = a->operands[0] ? a->operands[0] : sn_dict_text(cx, notes, "data");
    for (flag_role role = MODEL; role <= FLEXIBLE; role++) /* refusals before reports */
        for (const flag *f = train_flags; f->name; f++) {
            if (f->role != role)
                continue;
            const char *was = role == MODEL ? value_text(cx, config, config_key(cx, f))
                                            : value_text(cx, notes, f->name);
            const char *now = value_text(cx, a->given, f->name);
            if (!is_given(a, f->name))
                copy_value(cx, a->values, f->name, notes, f->name);
            else if (strcmp(was, now) != 0 && role == FLEXIBLE)
                tell(cx, "--%s changes from %s to %s", f->name, was, now);
            else if (strcmp(was, now) != 0)
                sn_fail(cx, SN_ERR_STATE,
                        "cannot resume from %s: --%s was %s, and cannot change to %s", path,
                        f->name, was, now);
        }
}
