/* Choosing between packed tokens and padded rows, and running a body on either. */
#include "models/states.h"

#include "nn/packing.h"
#include "tensor/mapped.h"

#define MIN_PREFIX 4 /* a shorter one saves less than its own attention costs */

static const int32_t *ints(const sn_tensor *t)
{
    return t->data;
}

/* The ids with which all rows begin, up to the first place that is wanted. Dropout would give each
 * row a prefix of its own. */
static int64_t shared_prefix(const sn_ctx *cx, const sn_body_spec *spec, sn_padded_rows rows)
{
    int64_t count = rows.ids->shape.at[0];
    int64_t length = rows.ids->shape.at[1];
    if (count < 2 || !sn_is_causal(spec) || (cx->mode.training && sn_has_dropout(spec)))
        return 0;
    int64_t prefix = length;
    for (int64_t i = 0; i < sn_tensor_count(rows.wanted); i++)
        prefix = sn_imin(prefix, ints(rows.wanted)[i] % length);
    const int32_t *first = ints(rows.ids);
    for (int64_t row = 0; row < count; row++) {
        int64_t limit = sn_imin(prefix, rows.lengths[row]);
        prefix = 0;
        while (prefix < limit && first[row * length + prefix] == first[prefix])
            prefix++;
    }
    return prefix >= MIN_PREFIX ? prefix : 0;
}

/* The values of a padded i32 [B, T] at each packed token; or with NULL, the tokens' positions. */
static sn_tensor *packed_values(sn_ctx *cx, const sn_packing *packing, const sn_tensor *padded,
                                int64_t length)
{
    sn_tensor *packed = sn_empty(cx, SN_I32, packing->places->shape);
    for (int64_t i = 0; packed && i < sn_tensor_count(packed); i++) {
        int32_t place = ints(packing->places)[i];
        ((int32_t *)packed->data)[i] = padded ? ints(padded)[place] : (int32_t)(place % length);
    }
    return packed;
}

static sn_tensor *run_packed(sn_ctx *cx, const sn_lm *lm, sn_padded_rows rows)
{
    int64_t length = rows.ids->shape.at[1];
    int64_t prefix = shared_prefix(cx, &lm->spec->body, rows);
    sn_packing packing =
        sn_pack_rows(cx, rows.ids->shape.at[0], length, rows.lengths, prefix, rows.wanted);
    if (!packing.places)
        return NULL;
    sn_forward_opts opts = {.extras = sn_packing_as_extras(cx, &packing)};
    if (rows.segments)
        sn_dict_set_tensor(cx, opts.extras, SN_TOKEN_TYPES,
                           packed_values(cx, &packing, rows.segments, length));
    sn_tensor *ids = packed_values(cx, &packing, rows.ids, length);
    sn_tensor *positions = packed_values(cx, &packing, NULL, length);
    if (!sn_ok(cx))
        return NULL;
    sn_tensor *x = sn_embed_at(cx, &lm->body, ids, positions, length, &opts);
    x = sn_forward(cx, lm->body.blocks, x, &opts);
    bool was_narrowed = sn_tensor_dim(x, 1) == sn_tensor_count(rows.wanted);
    if (!was_narrowed)
        x = sn_take_tokens(cx, x, packing.wanted);
    return sn_reshape(cx, x, SN_DIMS(-1, lm->body.width));
}

static sn_tensor *mask_of(sn_ctx *cx, sn_padded_rows rows)
{
    int64_t length = rows.ids->shape.at[1];
    sn_tensor *mask = sn_empty(cx, SN_I32, rows.ids->shape);
    for (int64_t i = 0; mask && i < sn_tensor_count(mask); i++)
        ((int32_t *)mask->data)[i] = i % length < rows.lengths[i / length];
    return mask;
}

/* No position of a causal model sees the padding after it. */
static sn_tensor *run_padded(sn_ctx *cx, const sn_lm *lm, sn_padded_rows rows)
{
    sn_forward_opts opts = {.mask = sn_is_causal(&lm->spec->body) ? NULL : mask_of(cx, rows)};
    if (rows.segments) {
        opts.extras = sn_dict_new(cx);
        sn_dict_set_tensor(cx, opts.extras, SN_TOKEN_TYPES, rows.segments);
    }
    return sn_take_tokens(cx, sn_body_forward(cx, &lm->body, rows.ids, &opts), rows.wanted);
}

static bool gains_by_packing(const sn_lm *lm, sn_padded_rows rows)
{
    return sn_tensor_count(rows.wanted) < sn_tensor_count(rows.ids) &&
           sn_can_pack(&lm->spec->body) && !sn_module_has_added_layer(lm->body.blocks);
}

sn_tensor *sn_states_at(sn_ctx *cx, const sn_lm *lm, sn_padded_rows rows)
{
    sn_scope scope = sn_scope_open(cx);
    rows.ids = sn_checked_index(cx, "embedding", "the vocabulary", rows.ids,
                                lm->body.embedding.vocab, NULL);
    rows.segments = sn_packed(cx, rows.segments);
    if (!sn_ok(cx) || !sn_check_body_input(cx, &lm->body, rows.ids) ||
        !sn_check_mapped(cx, sn_module_param(cx, lm->body.tokens, "weight")))
        return sn_scope_keep(cx, scope, NULL);
    sn_tensor *states =
        gains_by_packing(lm, rows) ? run_packed(cx, lm, rows) : run_padded(cx, lm, rows);
    return sn_scope_keep(cx, scope, sn_final_norm(cx, lm, states));
}
