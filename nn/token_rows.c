/* Trained rows for a few tokens of a frozen table: row(id) = table[id] + deltas[slots[id]]. */
#include "nn/token_rows.h"

#include "nn/lora.h"

static void destroy_rows(void *object)
{
    sn_token_rows *rows = object;
    sn_release(rows->ids);
    sn_release(rows->slots);
}

/* NULL if an id comes twice. */
static sn_tensor *slots_of(sn_ctx *cx, const sn_tensor *ids, int64_t vocab)
{
    int32_t count = (int32_t)sn_tensor_count(ids);
    sn_tensor *slots = sn_empty(cx, SN_I32, SN_DIMS(vocab));
    sn_fill(cx, slots, count);
    if (!sn_ok(cx))
        return NULL;
    int32_t *slot = slots->data;
    const int32_t *id = ids->data;
    for (int32_t i = 0; i < count; i++) {
        if (slot[id[i]] != count)
            return SN_REFUSE(cx, SN_ERR_ARGUMENT, "LoRA: tokens has %" PRId32 " twice", id[i]);
        slot[id[i]] = i;
    }
    return slots;
}

bool sn_check_token_ids(sn_ctx *cx, sn_tensor *ids, int64_t vocab)
{
    int64_t count = sn_tensor_count(ids);
    if (!SN_SHAPED(cx, "LoRA", ids, SN_I32, SN_DIMS(count)) ||
        !sn_check_range(cx, "LoRA", "the number of tokens", count, 1, vocab))
        return false;
    return slots_of(cx, sn_checked_index(cx, "LoRA", "the vocabulary", ids, vocab, NULL), vocab);
}

static void release_rows(void *rows)
{
    sn_release(rows);
}

void sn_token_rows_build(sn_ctx *cx, sn_source source, sn_module *table, sn_tensor *ids)
{
    static const sn_module_class type = {.destroy = release_rows};
    sn_dims shape = sn_tensor_whole_shape(sn_module_param(cx, table, "weight"));
    sn_token_rows *rows = sn_alloc(cx, sizeof *rows, destroy_rows);
    if (!rows)
        return;
    rows->ids = sn_retain(sn_copy_as(cx, ids, SN_I32));
    rows->slots = sn_retain(slots_of(cx, rows->ids, shape.at[0]));
    sn_module *adapter = sn_module_new(cx, table, SN_ADAPTER, &type, sn_retain(rows));
    shape.at[0] = sn_tensor_count(ids);
    rows->deltas = sn_param_from(cx, source, adapter, "rows", shape, (sn_param_opts){0});
}

const sn_token_rows *sn_token_rows_of(const sn_module *table)
{
    const sn_module *adapter = sn_find_child(table, SN_ADAPTER);
    return adapter && adapter->type.destroy == release_rows ? adapter->state : NULL;
}

/* Picks by slot along an axis of N entries, where slot N gives zeros. */
static sn_tensor *gather_or_zero(sn_ctx *cx, sn_tensor *x, int64_t axis, sn_tensor *slots)
{
    sn_dims shape = sn_with_axis(sn_tensor_shape(x), axis, sn_tensor_dim(slots, axis));
    return sn_gather(cx, sn_pad(cx, x, axis, 0, 1, 0), axis, sn_view_expand(cx, slots, shape));
}

sn_tensor *sn_embedding_deltas(sn_ctx *cx, const sn_token_rows *rows, sn_tensor *ids)
{
    int64_t count = sn_tensor_count(ids);
    sn_tensor *slots = sn_copy_as(cx, sn_view_reshape(cx, ids, SN_DIMS(count, 1)), SN_I32);
    if (!slots)
        return NULL;
    const int32_t *slot_of = rows->slots->data;
    int32_t *slot = slots->data;
    for (int64_t i = 0; i < count; i++)
        slot[i] = slot_of[slot[i]];
    sn_tensor *deltas = gather_or_zero(cx, rows->deltas, 0, slots); /* [count, width] */
    return sn_reshape(cx, deltas, sn_append_axis(ids->shape, rows->deltas->shape.at[1]));
}

sn_tensor *sn_logit_deltas(sn_ctx *cx, const sn_token_rows *rows, const sn_tensor *head,
                           sn_tensor *hidden)
{
    sn_tensor *deltas = sn_linear(cx, hidden, rows->deltas, NULL, NULL);
    return sn_is_shard(head) ? sn_enter_split(cx, deltas) : deltas;
}

sn_tensor *sn_spread_logit_deltas(sn_ctx *cx, const sn_token_rows *rows, const sn_tensor *head,
                                  sn_tensor *hidden)
{
    sn_tensor *slots = sn_view_slice(cx, rows->slots, 0, head->shard.first, head->shape.at[0], 1);
    return gather_or_zero(cx, sn_logit_deltas(cx, rows, head, hidden), -1, slots);
}

void sn_merge_token_rows(sn_ctx *cx, const sn_token_rows *rows, sn_tensor *table)
{
    const int32_t *ids = rows->ids->data;
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; table && i < sn_tensor_count(rows->ids); i++) {
        int64_t row = ids[i] - table->shard.first;
        if (row < 0 || row >= table->shape.at[0])
            continue;
        sn_tensor *delta = sn_view_slice(cx, rows->deltas, 0, i, 1, 1);
        sn_accumulate(cx, sn_view_slice(cx, table, 0, row, 1, 1), delta, 1);
        sn_scope_close(cx, scope);
    }
}
