/* Data that is read from a file while it is in use, and so can change under a run. */
#ifndef SN_DATA_WATCH_H
#define SN_DATA_WATCH_H

#include <sennit/data.h>

/* If the tensor is mapped from a file, sn_data_fingerprint() from now on fails once the content of
 * the data has changed. Returns the data, or NULL under an error. */
sn_data *sn_data_watch(sn_ctx *cx, sn_data *data, const sn_tensor *source);

#endif
