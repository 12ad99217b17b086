/* Runs of ids of different lengths, some of whose ids are scored. */
#ifndef SN_DATA_RECORDS_H
#define SN_DATA_RECORDS_H

#include <sennit/records.h>

/* Records are built one after another: some ids, and then an end, which cuts them to seq inputs. */
sn_records *sn_records_new(sn_ctx *cx, int64_t seq);
void sn_records_add(sn_ctx *cx, sn_records *records, sn_tensor *ids, bool scored);
void sn_records_end(sn_ctx *cx, sn_records *records);

#endif
