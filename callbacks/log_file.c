/* Opening and syncing the file of a logger. */
#include "callbacks/log_file.h"

#include <fcntl.h>

static void destroy_log_file(void *object)
{
    sn_log_file *log = object;
    sn_release(log->folder);
    sn_release(log->file);
    sn_release(log->columns);
}

/* Renames a file to the first of PATH.1, PATH.2... that is free. */
static void set_aside(sn_ctx *cx, const char *path)
{
    const char *aside = path;
    for (int number = 1; sn_exists(aside); number++)
        aside = sn_format(cx, "%s.%d", path, number);
    if (sn_ok(cx) && rename(path, aside) != 0)
        sn_file_error(cx, path, "set aside");
}

void sn_open_log_file(sn_ctx *cx, sn_log_file *log, sn_trainer *trainer, const char *name)
{
    const char *path = sn_path(cx, log->folder, name);
    log->trainer = trainer;
    sn_trainer_claim(cx, trainer, log->folder);
    bool afresh = sn_step_of(trainer) == 0;
    if (sn_ok(cx) && afresh && sn_is_occupied(cx, path))
        set_aside(cx, path);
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
    if (!SN_GIVEN(cx, "logger", dir))
        return NULL;
    sn_log_file *log = sn_alloc(cx, sizeof *log, destroy_log_file);
    if (!log)
        return NULL;
    log->folder = sn_keep_text(cx, dir);
    type.sync = sync_log_file;
    type.destroy = sn_release;
    return sn_logger_new(cx, &type, sn_retain(log));
}
