/* The cards about a classifier's classes. */
#ifndef SENNIT_CLI_REPORT_CLASSES_H
#define SENNIT_CLI_REPORT_CLASSES_H

#include "cli/report/saved_run.h"

/* Appends them for the best validation. Is false, and appends nothing, for any other kind of run.
 */
bool append_classes(sn_ctx *cx, sn_buffer *out, const saved_run *run);

#endif
