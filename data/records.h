/* Runs of ids of different lengths, some of whose ids are scored. */
#ifndef SN_DATA_RECORDS_H
#define SN_DATA_RECORDS_H

#include <sennit/records.h>

/* A batch whose rows are records has an entry of this name, i32 [B]: 0 where a record was cut short
 * of an id that is scored, and else 1. */
#define SN_WHOLE_RECORDS "whole_records"

/* The sum of a loss that counts the records in which something is scored. */
#define SN_SCORED_RECORDS "scored_records"

/* Records are built one after another: some ids, and then an end, which cuts them to seq inputs. */
sn_records *sn_records_new(sn_ctx *cx, int64_t seq);
void sn_records_add(sn_ctx *cx, sn_records *records, sn_tensor *ids, bool scored);
void sn_records_end(sn_ctx *cx, sn_records *records);

#endif
