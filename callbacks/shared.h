/* What several callbacks need. A callback's state is an object, which it keeps by one reference. */
#ifndef SN_CALLBACKS_SHARED_H
#define SN_CALLBACKS_SHARED_H

#include <sennit/sennit.h>

#include "base/file.h"

static inline int64_t sn_step_of(const sn_trainer *trainer)
{
    return sn_trainer_progress(trainer, SN_PROGRESS_STEP);
}

/* Raises the error for a monitored metric that the run does not have, and lists those it has. */
void sn_unknown_monitor(sn_ctx *cx, const sn_trainer *trainer, const char *what,
                        const char *monitor);

/* Fills in the template of a checkpoint's name. With no trainer it only checks the template. */
const char *sn_fill_template(sn_ctx *cx, const char *template, const sn_trainer *trainer,
                             bool bare_values);

/* `name`, or if the folder has or is about to get such a file, the first of "-v1", "-v2"... to be
 * free. */
const char *sn_free_name(sn_ctx *cx, const sn_trainer *trainer, const char *folder,
                         const char *name);

/* Did the run resume from a file in this folder? Only then does saved state speak of its files. */
bool sn_resumed_in(sn_ctx *cx, const sn_trainer *trainer, const char *folder);

/* A saved file name, checked so that it cannot lead out of its folder. */
const char *sn_saved_name(sn_ctx *cx, const sn_dict *saved, const char *key);

/* The state of a logger that appends to one file in a folder. */
typedef struct sn_log_file {
    char *folder;
    sn_file *file;    /* NULL while none is open */
    sn_dict *columns; /* for CSV */
    int64_t first_step;
} sn_log_file;

/* Claims the folder and opens a log in it. A run that starts afresh sets an old one aside, as
 * NAME.1. */
void sn_open_log_file(sn_ctx *cx, sn_log_file *log, sn_trainer *trainer, const char *name);

/* A logger with such a state, for which it supplies `sync` and `destroy`. */
sn_callback *sn_file_logger_new(sn_ctx *cx, const char *dir, sn_logger_class type);

#endif
