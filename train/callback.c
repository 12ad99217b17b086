/* The callback object, and calling a trainer's callbacks: for an event, a save or a resume. */
#include "train/trainer.h"

#include "base/hash.h"
#include "base/profile.h"

static void destroy_callback(void *object)
{
    sn_callback *callback = object;
    if (callback->type.destroy)
        callback->type.destroy(callback->state);
}

sn_callback *sn_callback_new_sized(sn_ctx *cx, const sn_callback_class *type, size_t size,
                                   void *state)
{
    sn_callback given = {.state = state};
    SN_READ_OPTS(cx, "callback", given.type, type, size);
    if (!given.type.name || *given.type.name == '\0')
        sn_fail(cx, SN_ERR_ARGUMENT, "callback: it needs a name");
    sn_callback *callback = sn_alloc(cx, sizeof *callback, destroy_callback);
    if (!callback) {
        destroy_callback(&given);
        return NULL;
    }
    *callback = given;
    return callback;
}

static bool runs_here(const sn_ctx *cx, const sn_callback *callback)
{
    return !callback->type.lead_only || sn_is_lead_rank(cx);
}

void sn_emit(sn_ctx *cx, sn_trainer *t, sn_event_type type, const char *name,
             const sn_dict *results)
{
    const sn_event event = {.type = type, .name = name, .results = results};
    double between_kernels = sn_profile_between(cx);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < t->callbacks.count && sn_ok(cx); i++) {
        /* Each call has a random sequence of its own, so that its draws change nothing else. */
        uint64_t key = sn_hash_text(cx->seed, t->callbacks.at[i].name);
        key = sn_hash(key, (uint64_t)t->step);
        cx->mode = (sn_mode){.random = sn_hash(key, type)};

        const sn_callback *callback = t->callbacks.at[i].object;
        if (callback->type.event && runs_here(cx, callback))
            callback->type.event(cx, callback->state, t, &event);
        cx->recording = true;
        sn_scope_close(cx, scope);
    }
    sn_profile_callbacks(cx, between_kernels);
}

static const char *prefix_of(sn_ctx *cx, const sn_trainer *t, int64_t index)
{
    return sn_format(cx, "callback.%s.", t->callbacks.at[index].name);
}

void sn_save_callbacks(sn_ctx *cx, const sn_trainer *t, sn_dict *checkpoint)
{
    for (int64_t i = 0; i < t->callbacks.count; i++) {
        const sn_callback *callback = t->callbacks.at[i].object;
        sn_dict *saved = sn_dict_new(cx);
        if (saved && callback->type.save && runs_here(cx, callback))
            callback->type.save(cx, callback->state, saved);
        sn_dict_merge(cx, checkpoint, prefix_of(cx, t, i), saved);
    }
}

void sn_load_callbacks(sn_ctx *cx, const sn_trainer *t, const sn_dict *checkpoint)
{
    for (int64_t i = 0; i < t->callbacks.count; i++) {
        const sn_callback *callback = t->callbacks.at[i].object;
        const sn_dict *saved = sn_dict_under(cx, checkpoint, prefix_of(cx, t, i));
        if (sn_dict_count(saved) == 0 || !callback->type.load || !runs_here(cx, callback))
            continue;
        callback->type.load(cx, callback->state, saved);
        sn_error_within(cx, callback->type.name);
    }
}
