/* `sennit eval --mistakes`: the records that a model gets wrong, with what it says instead. */
#ifndef SENNIT_CLI_MISTAKES_H
#define SENNIT_CLI_MISTAKES_H

#include "cli/cli.h"

#define MISTAKES_START "{\"record\":"

/* Writes a line of JSON for each, in the order of their file. Returns how many there are. */
int64_t write_mistakes(sn_ctx *cx, sn_module *model, sn_data *records, const char *path);

/* The same for a classifier, in wrong_labels.c. */
int64_t write_wrong_labels(sn_ctx *cx, sn_module *model, sn_data *records, const char *path);

#endif
