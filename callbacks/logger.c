/* The callback around a logger, and what the loggers that write a file have in common. */
#include "callbacks/shared.h"

#include <fcntl.h>

typedef struct logger {
    sn_logger_class type;
    void *state;
} logger;

static void destroy_logger(void *object)
{
    logger *l = object;
    if (l->type.destroy)
        l->type.destroy(l->state);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    const logger *l = state;
    if (event->type == SN_EVENT_FIT_BEGIN && l->type.open)
        l->type.open(cx, l->state, trainer, sn_step_of(trainer));
    if (event->type == SN_EVENT_LOG)
        l->type.log(cx, l->state, sn_step_of(trainer), sn_trainer_metrics(trainer));
}

/* A checkpoint must not outlive the lines of the steps before it. */
static void before_save(sn_ctx *cx, void *state, sn_dict *saved)
{
    (void)saved;
    const logger *l = state;
    if (l->type.sync)
        l->type.sync(cx, l->state);
}

sn_callback *sn_logger_new_sized(sn_ctx *cx, const sn_logger_class *type, size_t size, void *state)
{
    static const sn_callback_class wrapper = {.name = "logger",
                                              .event = on_event,
                                              .save = before_save,
                                              .destroy = sn_release,
                                              .lead_only = true};
    logger draft = {.state = state}, *l = NULL;
    if (SN_READ_OPTS(cx, wrapper.name, draft.type, type, size) &&
        SN_CHECK(cx, draft.type.log, SN_ERR_ARGUMENT, "logger: it needs a log function"))
        l = sn_alloc(cx, sizeof *l, destroy_logger);
    if (l)
        *l = draft;
    else
        destroy_logger(&draft);
    return sn_callback_new(cx, &wrapper, sn_retain(l));
}

static void destroy_log_file(void *object)
{
    sn_log_file *log = object;
    sn_release(log->folder);
    sn_release(log->file);
    sn_release(log->columns);
}

void sn_open_log_file(sn_ctx *cx, sn_log_file *log, sn_trainer *trainer, const char *name)
{
    const char *path = sn_path(cx, log->folder, name), *aside = path;
    if (sn_trainer_claim(cx, trainer, log->folder) == SN_OK && sn_step_of(trainer) == 0 &&
        sn_is_occupied(cx, path)) {
        for (int number = 1; sn_exists(aside); number++)
            aside = sn_format(cx, "%s.%d", path, number);
        if (sn_ok(cx) && rename(path, aside) != 0)
            sn_file_error(cx, path, "set aside");
    }
    SN_HOLD(log->file, sn_file_open(cx, path, O_RDWR | O_CREAT | O_APPEND));
}

static void sync_log_file(sn_ctx *cx, void *state)
{
    const sn_log_file *log = state;
    if (log->file)
        sn_file_sync(cx, log->file);
}

sn_callback *sn_file_logger_new(sn_ctx *cx, const char *dir, sn_logger_class type)
{
    sn_log_file *log =
        SN_GIVEN(cx, "logger", dir) ? sn_alloc(cx, sizeof *log, destroy_log_file) : NULL;
    if (log)
        log->folder = sn_keep_text(cx, dir);
    type.sync = sync_log_file;
    type.destroy = sn_release;
    return sn_logger_new(cx, &type, sn_retain(log));
}
