#include "data/records.h"

#include "base/hash.h"
#include "base/shuffle.h"
#include "tensor/tensor.h"

#include <sennit/ops.h>

#include <math.h>

struct sn_records {
    int32_t *ids;  /* one that is not scored is stored as its complement */
    int64_t *ends; /* of each record */
    int64_t tally[SN_RECORDS_TOKENS + 1], id_capacity, end_capacity, seq;
};

static void destroy_records(void *object)
{
    sn_release(((sn_records *)object)->ids);
    sn_release(((sn_records *)object)->ends);
}

sn_records *sn_records_new(sn_ctx *cx, int64_t seq)
{
    sn_records *records = sn_alloc(cx, sizeof *records, destroy_records);
    if (records)
        records->seq = seq;
    return records;
}

int64_t sn_records_count(const sn_records *records, sn_records_tally what)
{
    return records && (unsigned)what <= SN_RECORDS_TOKENS ? records->tally[what] : 0;
}

static int64_t start_of(const sn_records *r, int64_t record)
{
    return record > 0 ? r->ends[record - 1] : 0;
}

void sn_records_add(sn_ctx *cx, sn_records *records, sn_tensor *ids, bool scored)
{
    int64_t first = sn_records_count(records, SN_RECORDS_TOKENS), count = sn_tensor_count(ids);
    if (count == 0 ||
        !sn_reserve(cx, &records->ids, &records->id_capacity, first + count,
                    sizeof *records->ids) ||
        sn_tensor_read(cx, ids, SN_I32, records->ids + first, count) != SN_OK)
        return;
    for (int64_t i = first; !scored && i < first + count; i++)
        records->ids[i] = ~records->ids[i];
    records->tally[SN_RECORDS_TOKENS] += count;
}

void sn_records_end(sn_ctx *cx, sn_records *records)
{
    int64_t *tally = records->tally, start = start_of(records, tally[SN_RECORDS_ALL]),
            end = sn_imin(tally[SN_RECORDS_TOKENS], start + records->seq + 1);
    if (!sn_ok(cx) || !sn_reserve(cx, &records->ends, &records->end_capacity,
                                  tally[SN_RECORDS_ALL] + 1, sizeof *records->ends))
        return;
    bool scored = false;
    for (int64_t i = start + 1; i < end; i++)
        scored |= records->ids[i] >= 0;
    tally[SN_RECORDS_UNSCORED] += !scored;
    tally[SN_RECORDS_CUT] += end < tally[SN_RECORDS_TOKENS];
    records->ends[tally[SN_RECORDS_ALL]++] = tally[SN_RECORDS_TOKENS] = end;
}

typedef struct part {
    sn_records *records;
    int64_t count;
    int64_t chosen[]; /* the records, by sample */
} part;

static void destroy_part(void *object)
{
    sn_release(((part *)object)->records);
}

static int64_t length(void *state)
{
    return ((const part *)state)->count;
}

static int64_t sample_length(void *state, int64_t index)
{
    const part *p = state;
    return p->records->ends[p->chosen[index]] - start_of(p->records, p->chosen[index]) - 1;
}

static void fetch(sn_ctx *cx, void *state, const int64_t *indices, int64_t count, sn_dict *batch)
{
    const part *p = state;
    const sn_records *r = p->records;
    int64_t longest = 1;
    for (int64_t i = 0; i < count; i++)
        longest = sn_imax(longest, sample_length(state, indices[i]));
    sn_tensor *inputs = sn_tensor_new(cx, SN_I32, SN_DIMS(count, longest), NULL),
              *targets = sn_clone(cx, inputs);
    for (int64_t i = 0; targets && i < count; i++) {
        int64_t at = start_of(r, p->chosen[indices[i]]), last = r->ends[p->chosen[indices[i]]] - 1;
        int32_t *input = (int32_t *)inputs->data + i * longest,
                *target = (int32_t *)targets->data + i * longest;
        for (int64_t t = 0; t < longest; t++, at++) {
            input[t] = at >= last ? 0 : r->ids[at] < 0 ? ~r->ids[at] : r->ids[at];
            target[t] = at >= last || r->ids[at + 1] < 0 ? SN_IGNORE : r->ids[at + 1];
        }
    }
    sn_dict_set_tensor(cx, batch, "inputs", inputs);
    sn_dict_set_tensor(cx, batch, "targets", targets);
}

static uint64_t fingerprint(sn_ctx *cx, void *state)
{
    (void)cx;
    const part *p = state;
    uint64_t hash = 0;
    for (int64_t i = 0; i < p->count; i++) {
        hash = sn_hash(hash, UINT64_MAX / 2); /* a border, which no id looks like */
        for (int64_t at = start_of(p->records, p->chosen[i]); at < p->records->ends[p->chosen[i]];
             at++)
            hash = sn_hash(hash, (uint32_t)p->records->ids[at]);
    }
    return hash;
}

sn_data *sn_records_data(sn_ctx *cx, sn_records *records, double from, double to)
{
    static const sn_data_class type = {length, fetch, fingerprint, sn_release, sample_length};
    if (!SN_GIVEN(cx, "records", records) ||
        !SN_CHECK(cx, 0 <= from && from < to && to <= 1, SN_ERR_ARGUMENT,
                  "records: %g to %g is no part of 0 to 1", from, to))
        return NULL;
    int64_t all = records->tally[SN_RECORDS_ALL], first = (int64_t)floor(from * (double)all + 1e-6),
            count = (int64_t)floor(to * (double)all + 1e-6) - first;
    part *p =
        SN_CHECK(cx, count > 0, SN_ERR_SHAPE,
                 "records: %" PRId64 " are too few to take the part from %g to %g", all, from, to)
            ? sn_alloc(cx, sizeof *p + (size_t)count * sizeof *p->chosen, destroy_part)
            : NULL;
    if (!p)
        return NULL;
    *p = (part){sn_retain(records), count};
    for (int64_t i = 0; i < count; i++)
        p->chosen[i] = sn_shuffled(sn_hash_text(cx->seed, "records"), first + i, all);
    return sn_data_new(cx, &type, sn_retain(p));
}
