/* A checkpoint every so many steps, of which none is ever deleted. */
#include "callbacks/file_names.h"

#define DEFAULT_PREFIX "N-Step-Checkpoint"

typedef struct step_checkpoint {
    char *folder;
    char *template;
    int64_t every;
    char *latest; /* the name that was asked for at step `latest_step`, or NULL */
    int64_t latest_step;
} step_checkpoint;

static void destroy_step_checkpoint(void *object)
{
    step_checkpoint *self = object;
    sn_release(self->folder);
    sn_release(self->template);
    sn_release(self->latest);
}

static void set_latest(sn_ctx *cx, step_checkpoint *self, const char *name, int64_t step)
{
    sn_release(self->latest);
    self->latest = sn_keep_text(cx, name);
    self->latest_step = step;
}

static void request_new_file(sn_ctx *cx, step_checkpoint *self, sn_trainer *trainer)
{
    const char *wanted = sn_fill_template(cx, self->template, trainer, false);
    const char *name = sn_free_name(cx, trainer, self->folder, wanted);
    set_latest(cx, self, name, sn_step_of(trainer));
    sn_trainer_request_save(cx, trainer, sn_path(cx, self->folder, name));
}

/* The run may have died after writing last.ckpt, and before writing our file of the same step. */
static void request_missing_file(sn_ctx *cx, const step_checkpoint *self, sn_trainer *trainer)
{
    if (!self->latest || self->latest_step != sn_step_of(trainer))
        return;
    const char *path = sn_path(cx, self->folder, self->latest);
    if (!sn_exists(path))
        sn_trainer_request_save(cx, trainer, path);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    step_checkpoint *self = state;
    if (event->type == SN_EVENT_FIT_BEGIN) {
        sn_trainer_claim(cx, trainer, self->folder);
        request_missing_file(cx, self, trainer);
    }
    int64_t step = sn_step_of(trainer);
    bool is_saved = self->latest && self->latest_step == step; /* the next step was given up */
    if (event->type == SN_EVENT_CHECKPOINT && step % self->every == 0 && !is_saved)
        request_new_file(cx, self, trainer);
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const step_checkpoint *self = state;
    if (!self->latest)
        return;
    sn_dict_set_text(cx, saved, "latest", self->latest);
    sn_dict_set_int(cx, saved, "step", self->latest_step);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    int64_t step = sn_dict_int(cx, saved, "step");
    set_latest(cx, state, sn_saved_name(cx, saved, "latest"), step);
}

static const char *template_of(sn_ctx *cx, const sn_step_checkpoint_opts *opts)
{
    if (opts->name)
        return opts->name;
    return sn_format(cx, "%s_{epoch}_{step}", opts->prefix ? opts->prefix : DEFAULT_PREFIX);
}

sn_callback *sn_step_checkpoint_new_sized(sn_ctx *cx, const sn_step_checkpoint_opts *opts,
                                          size_t size)
{
    static const sn_callback_class type = {
        .name = "step_checkpoint",
        .event = on_event,
        .save = save,
        .load = load,
        .destroy = sn_release,
        .lead_only = true,
    };
    sn_step_checkpoint_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) ||
        !SN_CHECK(cx, o.dir, SN_ERR_ARGUMENT, "%s: dir is NULL", type.name) ||
        !sn_check_range(cx, type.name, "every", o.every, 1, INT64_MAX))
        return NULL;
    if (o.prefix && o.name)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "%s: set prefix or name, not both", type.name);
    const char *template = template_of(cx, &o);
    sn_fill_template(cx, template, NULL, false);

    step_checkpoint *self = sn_alloc(cx, sizeof *self, destroy_step_checkpoint);
    if (!self)
        return NULL;
    self->folder = sn_keep_text(cx, o.dir);
    self->template = sn_keep_text(cx, template);
    self->every = o.every;
    return sn_callback_new(cx, &type, sn_retain(self));
}
