/* What the loggers that append to one file in a run's folder have in common. */
#ifndef SN_CALLBACKS_LOG_FILE_H
#define SN_CALLBACKS_LOG_FILE_H

#include "callbacks/shared.h"

/* The state of such a logger. */
typedef struct sn_log_file {
    char *folder;
    sn_trainer *trainer; /* of the fit, to claim the folder again before a file is made; borrowed */
    sn_file *file;       /* NULL while none is open */
    sn_dict *columns;    /* for CSV: the index of each heading */
    int64_t first_step;  /* for TensorBoard: the first that this fit will make */
} sn_log_file;

/* A logger with that state, for which it supplies `sync` and `destroy`. */
sn_callback *sn_file_logger_new(sn_ctx *cx, const char *dir, sn_logger_class type);

/* Claims the folder and opens a log in it. A run that starts afresh sets an old one aside, as
 * NAME.1. */
void sn_open_log_file(sn_ctx *cx, sn_log_file *log, sn_trainer *trainer, const char *name);

#endif
