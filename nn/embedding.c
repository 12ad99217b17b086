/* The embedding layer. */
#include "nn/layers.h"
#include "nn/token_rows.h"

#define DEFAULT_DEVIATION 0.02

/* Each rank looks up the ids whose rows it has, and gives zeros for the rest. The ranks sum that.
 * table: [this rank's ids, width]. ids: [...] */
static sn_tensor *sharded_embedding(sn_ctx *cx, sn_tensor *table, sn_tensor *ids)
{
    sn_tensor *checked =
        sn_checked_index(cx, "embedding", "the vocabulary", ids, table->shard.whole, NULL);
    sn_tensor *rows = sn_clone(cx, checked); /* [...] */
    sn_dims column = ids->shape;
    column.at[column.rank] = 1;
    column.rank++;
    sn_tensor *is_here = sn_empty(cx, SN_F32, column); /* [..., 1] */
    if (!is_here)
        return NULL;

    int32_t *row = rows->data;
    for (int64_t i = 0; i < sn_tensor_count(rows); i++) {
        int32_t local = row[i] - (int32_t)table->shard.first;
        bool here = local >= 0 && local < table->shape.at[0];
        sn_floats(is_here)[i] = here ? 1 : 0;
        row[i] = here ? local : 0;
    }
    sn_tensor *own = sn_where(cx, is_here, sn_embedding(cx, table, rows), sn_scalar(cx, 0));
    return sn_leave_split(cx, own);
}

static sn_tensor *embedding_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *ids,
                                    const sn_forward_opts *opts)
{
    (void)state, (void)opts;
    sn_tensor *table = sn_module_param(cx, self, "weight");
    bool valid_ids = ids->dtype == SN_I32 && ids->shape.rank < SN_MAX_RANK;
    sn_tensor *y;
    if (sn_is_shard(table) && valid_ids)
        y = sharded_embedding(cx, table, ids);
    else
        y = sn_embedding(cx, table, ids); /* which also refuses the other ids */
    const sn_token_rows *trained = sn_token_rows_of(self);
    if (y && trained)
        y = sn_add(cx, y, sn_embedding_deltas(cx, trained, ids));
    return y;
}

bool sn_is_embedding(const sn_module *module)
{
    return module && module->type.forward == embedding_forward;
}

sn_module *sn_embedding_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                              sn_embedding_layer_opts spec, sn_sharding sharding)
{
    static const sn_module_class type = {.forward = embedding_forward};
    const char *what = "embedding layer";
    if (!sn_check_range(cx, what, "vocab", spec.vocab, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "width", spec.width, 1, SN_MAX_WIDTH))
        return NULL;
    sn_module *layer = sn_module_new(cx, parent, name, &type, NULL);
    double deviation = sn_real_or(spec.deviation, DEFAULT_DEVIATION);
    sn_weight_from(cx, source, layer, SN_DIMS(spec.vocab, spec.width), deviation, sharding);
    return sn_ok(cx) ? layer : NULL;
}

sn_module *sn_embedding_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                        const sn_embedding_layer_opts *opts, size_t size)
{
    sn_embedding_layer_opts spec;
    if (!SN_READ_OPTS(cx, "embedding layer", spec, opts, size))
        return NULL;
    return sn_embedding_build(cx, sn_fresh_source(), parent, name, spec, SN_UNSHARDED);
}
