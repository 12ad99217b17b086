#include "callbacks/shared.h"

typedef struct step_checkpoint {
    char *folder, *template;
    int64_t every;
    char *latest; /* the name that was asked for at step `latest_step` */
    int64_t latest_step;
} step_checkpoint;

static void destroy_step_checkpoint(void *object)
{
    step_checkpoint *c = object;
    sn_release(c->folder);
    sn_release(c->template);
    sn_release(c->latest);
}

static void set_latest(sn_ctx *cx, step_checkpoint *c, const char *name, int64_t step)
{
    sn_release(c->latest);
    c->latest = sn_keep_text(cx, name);
    c->latest_step = step;
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    step_checkpoint *c = state;
    int64_t step = sn_step_of(trainer);
    bool due = event->type == SN_EVENT_CHECKPOINT && step % c->every == 0;
    if (due)
        set_latest(
            cx, c,
            sn_free_name(cx, trainer, c->folder, sn_fill_template(cx, c->template, trainer, false)),
            step);
    if (event->type == SN_EVENT_FIT_BEGIN) { /* the run may have died between last.ckpt and ours */
        sn_trainer_claim(cx, trainer, c->folder);
        due = c->latest && c->latest_step == step && !sn_exists(sn_path(cx, c->folder, c->latest));
    }
    if (due && sn_ok(cx))
        sn_trainer_request_save(cx, trainer, sn_path(cx, c->folder, c->latest));
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const step_checkpoint *c = state;
    if (!c->latest)
        return;
    sn_dict_set_text(cx, saved, "latest", c->latest);
    sn_dict_set_int(cx, saved, "step", c->latest_step);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    set_latest(cx, state, sn_saved_name(cx, saved, "latest"), sn_dict_int(cx, saved, "step"));
}

sn_callback *sn_step_checkpoint_new_sized(sn_ctx *cx, const sn_step_checkpoint_opts *opts,
                                          size_t size)
{
    static const sn_callback_class type = {"step_checkpoint", on_event,         save, load,
                                           sn_release,        .lead_only = true};
    sn_step_checkpoint_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) ||
        !SN_CHECK(cx, o.dir, SN_ERR_ARGUMENT, "%s: dir is NULL", type.name) ||
        !sn_check_range(cx, type.name, "every", o.every, 1, INT64_MAX) ||
        !SN_CHECK(cx, !o.prefix || !o.name, SN_ERR_ARGUMENT, "%s: set prefix or name, not both",
                  type.name))
        return NULL;
    const char *template =
        o.name ? o.name
               : sn_format(cx, "%s_{epoch}_{step}", o.prefix ? o.prefix : "N-Step-Checkpoint");
    sn_fill_template(cx, template, NULL, false);
    step_checkpoint *c = sn_alloc(cx, sizeof *c, destroy_step_checkpoint);
    if (c)
        *c = (step_checkpoint){.folder = sn_keep_text(cx, o.dir),
                               .template = sn_keep_text(cx, template),
                               .every = o.every};
    return sn_callback_new(cx, &type, sn_retain(c));
}
