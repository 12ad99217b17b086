/* Runs of ids of different lengths, some of whose ids are scored. */
#ifndef SN_DATA_RECORDS_H
#define SN_DATA_RECORDS_H

#include <sennit/records.h>

/* A batch whose rows are records has an entry of this name, i32 [B]: 0 where a record was cut short
 * of an id that is scored, and else 1. */
#define SN_WHOLE_RECORDS "whole_records"

/* The sum of a loss that counts the records in which something is scored. */
#define SN_SCORED_RECORDS "scored_records"

/* What a record is, for a dry run to show one of each. */
typedef enum sn_sample_kind {
    SN_SAMPLE_TEXT,
    SN_SAMPLE_PAIR,
    SN_SAMPLE_CHAT,
    SN_SAMPLE_LONG_CHAT,
    SN_SAMPLE_TOOL_CALL,
    SN_SAMPLE_CUT,
    SN_SAMPLE_KINDS,
} sn_sample_kind;

/* Records are built one after another: some ids, and then an end, which cuts them to seq inputs.
 * One with nothing to score is left out, unless `keeps_unscored`. */
sn_records *sn_records_new(sn_ctx *cx, int64_t seq, bool keeps_unscored);
void sn_records_add(sn_ctx *cx, sn_records *records, sn_tensor *ids, bool scored);
void sn_records_end(sn_ctx *cx, sn_records *records, sn_sample_kind kind);

int64_t sn_records_used(const sn_records *records);
int64_t sn_records_chats(const sn_records *records); /* among those */

/* The first record of a kind as a batch, or NULL if there is none. */
sn_dict *sn_records_example(sn_ctx *cx, sn_records *records, sn_sample_kind kind);

#endif
