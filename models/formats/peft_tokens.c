/* Trained token rows in PEFT's terms. Its config lists their ids in "trainable_token_indices", and
 * its file has the rows whole, where ours are what adds to the base's. */
#include "models/formats/hub.h"
#include "models/new_tokens.h"
#include "models/rounding.h"
#include "nn/lora.h"
#include "nn/token_rows.h"
#include "text/tokenizer.h"

#include <string.h>

#define INDICES "trainable_token_indices"

/* transformers 5 calls every head "lm_head", whatever the model's file calls it. */
static const char *their_module(const sn_hub_layout *layout, const char *table)
{
    return strcmp(table, "head") == 0 ? "lm_head" : sn_hub_outer_name(layout->family, table);
}

static const char *rows_name(sn_ctx *cx, const char *module)
{
    return sn_format(cx, SN_PEFT_PREFIX "%s.token_adapter.trainable_tokens_delta", module);
}

/* The rows of a table [vocab, width] that may be mapped, as float32 [N, width]. */
static sn_tensor *rows_at(sn_ctx *cx, sn_tensor *table, const sn_tensor *ids)
{
    int64_t count = sn_tensor_count(ids);
    sn_tensor *rows = sn_empty(cx, SN_F32, SN_DIMS(count, sn_tensor_dim(table, 1)));
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        int32_t id = ((const int32_t *)ids->data)[i];
        sn_copy_mapped(cx, sn_view_slice(cx, rows, 0, i, 1, 1),
                       sn_view_slice(cx, table, 0, id, 1, 1));
    }
    return rows;
}

/* Writing */

void sn_peft_put_token_rows(sn_ctx *cx, const sn_hub_layout *layout, sn_module *model,
                            sn_dtype dtype, sn_dict *tensors, json_t *config)
{
    json_t *indices = sn_json_root(cx, json_object());
    for (const char *const *table = SN_TOKEN_TABLES; *table; table++) {
        sn_module *module = sn_find_child(model, *table);
        const sn_token_rows *rows = sn_token_rows_of(module);
        if (!rows)
            continue;
        if (strcmp(*table, "head") == 0 && layout->spec->head.bias)
            sn_fail(cx, SN_ERR_UNSUPPORTED,
                    "PEFT drops the bias of a head that has trained tokens; leave out --adapter, "
                    "to export the whole model");
        sn_tensor *base = sn_unshard(cx, sn_module_param(cx, module, "weight"));
        sn_tensor *whole = rows_at(cx, base, rows->ids);
        sn_accumulate(cx, whole, sn_detach(cx, rows->deltas), 1);
        sn_check_storable(cx, *table, whole, dtype);
        const char *name = their_module(layout, *table);
        sn_dict_set_tensor(cx, tensors, rows_name(cx, name), whole);

        json_t *list = sn_json_set(cx, indices, name, json_array());
        for (int64_t i = 0; i < sn_tensor_count(rows->ids); i++)
            sn_json_append(cx, list, json_integer(((const int32_t *)rows->ids->data)[i]));
    }
    if (json_object_size(indices) > 0)
        sn_json_set(cx, config, INDICES, json_incref(indices));
}

/* Reading */

/* It is one list, or a list for each module. */
static const json_t *common_list(sn_fields config)
{
    json_t *value = sn_field(config, INDICES);
    if (!json_is_object(value))
        return value;
    const json_t *first = json_object_iter_value(json_object_iter(value));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!json_equal(first, json_object_iter_value(at)))
            sn_field_error(config, INDICES, "other tokens for each module are not supported");
    return first;
}

sn_tensor *sn_peft_token_ids(sn_fields config, sn_blueprint *base)
{
    sn_ctx *cx = config.cx;
    const json_t *list = common_list(config);
    if (!list || json_is_null(list) || !base)
        return NULL;
    int64_t count = (int64_t)json_array_size(list);
    sn_tensor *ids = sn_empty(cx, SN_I32, SN_DIMS(count));
    int64_t vocab = base->spec->body.embedding.vocab;
    int64_t needed = vocab;
    for (int64_t i = 0; ids && i < count; i++) {
        const json_t *id = json_array_get(list, (size_t)i);
        int64_t value = json_is_integer(id) ? json_integer_value(id) : -1;
        if (value < 0 || value >= vocab + count)
            sn_field_error(config, INDICES,
                           "each must be an id of the base, or of one of as many new tokens");
        sn_store(SN_I32, ids->data, i, (double)value);
        needed = sn_imax(needed, sn_imin(value, vocab + count) + 1);
    }
    if (!sn_check_token_ids(cx, ids, needed)) {
        sn_error_within(cx, INDICES);
        sn_error_reclassify(cx, SN_ERR_ARGUMENT, SN_ERR_FORMAT);
        return NULL;
    }
    sn_grow_vocab(cx, base, needed);
    return ids;
}

void sn_peft_take_token_rows(sn_ctx *cx, const sn_hub_layout *layout, const sn_dict *tensors,
                             const sn_tensor *ids, sn_dict *weights, sn_dict *used)
{
    sn_dims shape = SN_DIMS(sn_tensor_count(ids), layout->spec->body.width);
    for (const char *const *table = SN_TOKEN_TABLES; *table && sn_ok(cx); table++) {
        const char *name = rows_name(cx, their_module(layout, *table));
        if (!sn_dict_kind(tensors, name)) /* as transformers 4 has it */
            name = rows_name(cx, sn_hub_outer_name(layout->family, *table));
        const char *matrix = sn_format(cx, "%s.weight", *table);
        sn_dict_set_int(cx, used, name, 1); /* also that of a tied head */
        if (!sn_dict_kind(weights, matrix))
            continue;
        sn_tensor *deltas = sn_zeros(cx, shape);
        if (sn_dict_kind(tensors, name) == SN_KIND_TENSOR) {
            sn_tensor *whole = sn_copy_as(cx, sn_dict_tensor(cx, tensors, name), SN_F32);
            if (whole && !sn_same_dims(whole->shape, shape))
                sn_fail(cx, SN_ERR_FORMAT, "%s is %s, but " INDICES " and the base make it %s",
                        name, SN_SHOW(whole->shape), SN_SHOW(shape));
            deltas = sn_sub(cx, whole, rows_at(cx, sn_dict_tensor(cx, weights, matrix), ids));
        }
        sn_dict_set_tensor(cx, weights, sn_format(cx, "%s." SN_LORA_PREFIX "rows", *table), deltas);
    }
}
