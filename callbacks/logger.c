/* The callback around a logger, which turns the trainer's events into the logger's calls. */
#include "callbacks/shared.h"

typedef struct logger {
    sn_logger_class type;
    void *state;
} logger;

static void destroy_logger(void *object)
{
    logger *self = object;
    if (self->type.destroy)
        self->type.destroy(self->state);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    const logger *self = state;
    if (event->type == SN_EVENT_FIT_BEGIN && self->type.open)
        self->type.open(cx, self->state, trainer, sn_step_of(trainer));
    if (event->type == SN_EVENT_LOG)
        self->type.log(cx, self->state, sn_step_of(trainer), sn_trainer_metrics(trainer));
}

/* A checkpoint must not outlive the lines of the steps before it. */
static void before_save(sn_ctx *cx, void *state, sn_dict *saved)
{
    (void)saved;
    const logger *self = state;
    if (self->type.sync)
        self->type.sync(cx, self->state);
}

sn_callback *sn_logger_new_sized(sn_ctx *cx, const sn_logger_class *type, size_t size, void *state)
{
    static const sn_callback_class wrapper = {
        .name = "logger",
        .event = on_event,
        .save = before_save,
        .destroy = sn_release,
        .lead_only = true,
    };
    logger given = {.state = state};
    SN_READ_OPTS(cx, wrapper.name, given.type, type, size);
    if (!given.type.log)
        sn_fail(cx, SN_ERR_ARGUMENT, "logger: it needs a log function");
    logger *self = sn_alloc(cx, sizeof *self, destroy_logger);
    if (!self) {
        destroy_logger(&given);
        return NULL;
    }
    *self = given;
    return sn_callback_new(cx, &wrapper, sn_retain(self));
}
