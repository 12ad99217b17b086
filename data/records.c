/* Records in memory, and a shuffled part of them as a data source. */
#include "data/records.h"

#include "base/hash.h"
#include "base/shuffle.h"
#include "tensor/tensor.h"

#include <sennit/ops.h>

#include <math.h>

#define RECORD_BORDER (UINT64_MAX / 2) /* in a fingerprint; no id looks like it */
#define ROUNDING_SLACK 1e-6            /* so that 0.29 of 100 records is 29 */

typedef struct record_end {
    int64_t at;     /* in the ids */
    int32_t number; /* in the file, from 1 */
    bool is_whole;  /* nothing that is scored was cut from it */
} record_end;

struct sn_records {
    int64_t seq;

    int32_t *ids; /* [id_count], end to end; one that is not scored is stored as its complement */
    int64_t id_count;
    int64_t id_capacity;

    record_end *ends; /* [count] */
    int64_t count;
    int64_t end_capacity;

    bool keeps_unscored;
    int64_t read_count, cut_count, unscored_count, chat_count;
    int64_t examples[SN_SAMPLE_KINDS]; /* one more than the first record of each kind, or 0 */
};

static bool is_scored(int32_t stored)
{
    return stored >= 0;
}

static int32_t id_of(int32_t stored)
{
    return is_scored(stored) ? stored : ~stored;
}

static int64_t start_of(const sn_records *records, int64_t record)
{
    return record > 0 ? records->ends[record - 1].at : 0;
}

static void destroy_records(void *object)
{
    sn_records *records = object;
    sn_release(records->ids);
    sn_release(records->ends);
}

sn_records *sn_records_new(sn_ctx *cx, int64_t seq, bool keeps_unscored)
{
    sn_records *records = sn_alloc(cx, sizeof *records, destroy_records);
    if (records)
        *records = (sn_records){.seq = seq, .keeps_unscored = keeps_unscored};
    return records;
}

int64_t sn_records_used(const sn_records *records)
{
    return records->count;
}

int64_t sn_records_chats(const sn_records *records)
{
    return records->chat_count;
}

int64_t sn_records_count(const sn_records *records, sn_records_tally what)
{
    if (!records)
        return 0;
    switch (what) {
    case SN_RECORDS_ALL: return records->read_count;
    case SN_RECORDS_CUT: return records->cut_count;
    case SN_RECORDS_UNSCORED: return records->unscored_count;
    case SN_RECORDS_TOKENS: return records->id_count;
    }
    return 0;
}

void sn_records_add(sn_ctx *cx, sn_records *records, sn_tensor *ids, bool scored)
{
    int64_t count = sn_tensor_count(ids);
    if (count == 0 || !sn_ok(cx))
        return;
    int64_t total = records->id_count + count;
    if (!sn_reserve(cx, &records->ids, &records->id_capacity, total, sizeof *records->ids))
        return;
    int32_t *added = records->ids + records->id_count;
    if (sn_tensor_read(cx, ids, SN_I32, added, count) != SN_OK)
        return;
    if (!scored)
        for (int64_t i = 0; i < count; i++)
            added[i] = ~added[i];
    records->id_count = total;
}

/* A record's first id is never a target. */
static bool has_scored_target(const sn_records *records, int64_t start, int64_t end)
{
    for (int64_t i = start + 1; i < end; i++)
        if (is_scored(records->ids[i]))
            return true;
    return false;
}

void sn_records_end(sn_ctx *cx, sn_records *records, sn_sample_kind kind)
{
    if (!sn_ok(cx) || !sn_reserve(cx, &records->ends, &records->end_capacity, records->count + 1,
                                  sizeof *records->ends))
        return;
    int64_t start = start_of(records, records->count);
    int64_t longest = records->seq + 1; /* the inputs, and the last one's target */
    bool is_whole = true;
    if (records->id_count - start > longest) {
        is_whole = !has_scored_target(records, start + records->seq, records->id_count);
        records->id_count = start + longest;
        records->cut_count++;
    }
    records->read_count++;
    if (!has_scored_target(records, start, records->id_count)) {
        records->unscored_count++;
        if (!records->keeps_unscored) {
            records->id_count = start;
            return;
        }
    }
    records->ends[records->count] = (record_end){
        .at = records->id_count, .number = (int32_t)records->read_count, .is_whole = is_whole};
    records->count++;

    if (kind != SN_SAMPLE_TEXT && kind != SN_SAMPLE_PAIR)
        records->chat_count++;
    int64_t *example = &records->examples[is_whole ? kind : SN_SAMPLE_CUT];
    *example = sn_int_or(*example, records->count);
}

/* The data source */

typedef struct subset {
    sn_records *records;
    int64_t count;
    int64_t chosen[]; /* [count], the record of each sample */
} subset;

static void destroy_subset(void *object)
{
    subset *samples = object;
    sn_release(samples->records);
}

static int64_t subset_length(void *state)
{
    const subset *samples = state;
    return samples->count;
}

/* The number of inputs, which is one less than that of the record's ids. */
static int64_t sample_length(void *state, int64_t index)
{
    const subset *samples = state;
    int64_t record = samples->chosen[index];
    return samples->records->ends[record].at - start_of(samples->records, record) - 1;
}

/* inputs, which start as zeros, and targets: [width] */
static void fill_row(const sn_records *records, int64_t record, int32_t *inputs, int32_t *targets,
                     int64_t width)
{
    int64_t start = start_of(records, record);
    int64_t length = sn_imax(records->ends[record].at - start - 1, 0);
    for (int64_t t = 0; t < length; t++) {
        int32_t next = records->ids[start + t + 1];
        inputs[t] = id_of(records->ids[start + t]);
        targets[t] = is_scored(next) ? next : SN_IGNORE;
    }
    for (int64_t t = length; t < width; t++)
        targets[t] = SN_IGNORE;
}

static void fetch_records(sn_ctx *cx, void *state, const int64_t *indices, int64_t count,
                          sn_dict *batch)
{
    const subset *samples = state;
    int64_t width = 1;
    for (int64_t i = 0; i < count; i++)
        width = sn_imax(width, sample_length(state, indices[i]));
    sn_tensor *inputs = sn_tensor_new(cx, SN_I32, SN_DIMS(count, width), NULL);
    sn_tensor *targets = sn_tensor_new(cx, SN_I32, SN_DIMS(count, width), NULL);
    sn_tensor *is_whole = sn_tensor_new(cx, SN_I32, SN_DIMS(count), NULL);
    sn_tensor *numbers = sn_tensor_new(cx, SN_I32, SN_DIMS(count), NULL);
    if (!inputs || !targets || !is_whole || !numbers)
        return;

    for (int64_t i = 0; i < count; i++) {
        int32_t *input_row = (int32_t *)inputs->data + i * width;
        int32_t *target_row = (int32_t *)targets->data + i * width;
        int64_t record = samples->chosen[indices[i]];
        fill_row(samples->records, record, input_row, target_row, width);
        ((int32_t *)is_whole->data)[i] = samples->records->ends[record].is_whole;
        ((int32_t *)numbers->data)[i] = samples->records->ends[record].number;
    }
    sn_dict_set_tensor(cx, batch, "inputs", inputs);
    sn_dict_set_tensor(cx, batch, "targets", targets);
    sn_dict_set_tensor(cx, batch, SN_WHOLE_RECORDS, is_whole);
    sn_dict_set_tensor(cx, batch, "record", numbers);
}

sn_dict *sn_records_example(sn_ctx *cx, sn_records *records, sn_sample_kind kind)
{
    if (!records || records->examples[kind] == 0)
        return NULL;
    subset *one = sn_alloc(cx, sizeof(subset) + sizeof(int64_t), NULL);
    if (!one)
        return NULL;
    one->records = records;
    one->chosen[0] = records->examples[kind] - 1;
    sn_dict *batch = sn_dict_new(cx);
    fetch_records(cx, one, (int64_t[]){0}, 1, batch);
    return batch;
}

static uint64_t fingerprint_records(sn_ctx *cx, void *state)
{
    (void)cx;
    const subset *samples = state;
    const sn_records *records = samples->records;
    uint64_t hash = 0;
    for (int64_t i = 0; i < samples->count; i++) {
        int64_t record = samples->chosen[i];
        hash = sn_hash(hash, RECORD_BORDER);
        for (int64_t at = start_of(records, record); at < records->ends[record].at; at++)
            hash = sn_hash(hash, (uint32_t)records->ids[at]);
    }
    return hash;
}

static const sn_data_class subset_class = {
    .length = subset_length,
    .fetch = fetch_records,
    .fingerprint = fingerprint_records,
    .destroy = sn_release,
    .sample_length = sample_length,
};

static int64_t position_at(const sn_records *records, double fraction)
{
    return (int64_t)floor(fraction * (double)records->count + ROUNDING_SLACK);
}

sn_data *sn_records_data(sn_ctx *cx, sn_records *records, double from, double to)
{
    if (!SN_GIVEN(cx, "records", records))
        return NULL;
    bool is_part = 0 <= from && from < to && to <= 1;
    if (!is_part)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "records: %g to %g is no part of 0 to 1", from, to);
    int64_t first = position_at(records, from);
    int64_t count = position_at(records, to) - first;
    if (count <= 0)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "records: %" PRId64 " are too few to take the part from %g to %g",
                         records->count, from, to);

    size_t bytes = sizeof(subset) + (size_t)count * sizeof(int64_t);
    subset *samples = sn_alloc(cx, bytes, destroy_subset);
    if (!samples)
        return NULL;
    samples->records = sn_retain(records);
    samples->count = count;
    uint64_t shuffle_key = sn_hash_text(cx->seed, "records");
    for (int64_t i = 0; i < count; i++)
        samples->chosen[i] = sn_shuffled(shuffle_key, first + i, records->count);
    return sn_data_new(cx, &subset_class, sn_retain(samples));
}
