/* The names of the files that the two checkpoint callbacks write. */
#ifndef SN_CALLBACKS_FILE_NAMES_H
#define SN_CALLBACKS_FILE_NAMES_H

#include "callbacks/shared.h"

/* Fills in the template of a checkpoint's name. With no trainer it only checks the template. */
const char *sn_fill_template(sn_ctx *cx, const char *template, const sn_trainer *trainer,
                             bool bare_values);

/* `name`, or if the folder has or is about to get such a file, the first of "-v1", "-v2"... to be
 * free. */
const char *sn_free_name(sn_ctx *cx, const sn_trainer *trainer, const char *folder,
                         const char *name);

/* A saved file name, checked so that it cannot lead out of its folder. */
const char *sn_saved_name(sn_ctx *cx, const sn_dict *saved, const char *key);

#endif
