/* The indices between packed tokens and padded rows. */
#include "nn/packing.h"

#define PREFIX_KEY "sennit.packing.prefix"

/* The tensors of a packing, by their names among the extras. */
static const struct {
    const char *key;
    size_t offset;
} entries[] = {
    {.key = "sennit.packing.tokens", .offset = offsetof(sn_packing, all.tokens)},
    {.key = "sennit.packing.slots", .offset = offsetof(sn_packing, all.slots)},
    {.key = "sennit.packing.key_tokens", .offset = offsetof(sn_packing, key_tokens)},
    {.key = "sennit.packing.counts", .offset = offsetof(sn_packing, all.counts)},
    {.key = "sennit.packing.wanted_counts", .offset = offsetof(sn_packing, of_wanted.counts)},
    {.key = "sennit.packing.places", .offset = offsetof(sn_packing, places)},
    {.key = "sennit.packing.wanted", .offset = offsetof(sn_packing, wanted)},
    {.key = "sennit.packing.wanted_tokens", .offset = offsetof(sn_packing, of_wanted.tokens)},
    {.key = "sennit.packing.wanted_slots", .offset = offsetof(sn_packing, of_wanted.slots)},
};

static int32_t *ints(const sn_tensor *t)
{
    return t->data;
}

static sn_tensor *zeros(sn_ctx *cx, sn_dims shape)
{
    return sn_tensor_new(cx, SN_I32, shape, NULL);
}

static sn_slot_map new_slot_map(sn_ctx *cx, int64_t rows, int64_t tail, int64_t tokens)
{
    return (sn_slot_map){.tokens = zeros(cx, SN_DIMS(rows, tail)),
                         .slots = zeros(cx, SN_DIMS(1, tokens)),
                         .counts = zeros(cx, SN_DIMS(rows, 2))};
}

static void place_tokens(const sn_packing *packing, int64_t length, const int64_t *lengths)
{
    int64_t rows = packing->all.tokens->shape.at[0];
    int64_t tail = packing->all.tokens->shape.at[1];
    int64_t prefix = packing->prefix;
    for (int32_t t = 0; t < prefix; t++)
        ints(packing->places)[t] = t;
    int32_t token = (int32_t)prefix;
    for (int64_t row = 0; row < rows; row++) {
        int32_t *keys = ints(packing->key_tokens) + row * (prefix + tail);
        for (int32_t t = 0; t < prefix; t++)
            keys[t] = t;
        ints(packing->all.counts)[2 * row] = (int32_t)(lengths[row] - prefix);
        ints(packing->all.counts)[2 * row + 1] = (int32_t)lengths[row];
        ints(packing->of_wanted.counts)[2 * row + 1] = (int32_t)lengths[row];
        for (int64_t t = prefix; t < lengths[row]; t++) {
            int64_t slot = row * tail + t - prefix;
            keys[t] = token;
            ints(packing->all.tokens)[slot] = token;
            ints(packing->all.slots)[token - prefix] = (int32_t)slot;
            ints(packing->places)[token] = (int32_t)(row * length + t);
            token++;
        }
    }
}

static void place_wanted(const sn_packing *packing, int64_t length, const sn_tensor *wanted)
{
    int64_t tail = packing->all.tokens->shape.at[1];
    for (int32_t i = 0; i < sn_tensor_count(wanted); i++) {
        int64_t place = ints(wanted)[i];
        int64_t slot = place / length * tail + place % length - packing->prefix;
        ints(packing->wanted)[i] = ints(packing->all.tokens)[slot];
        ints(packing->of_wanted.tokens)[slot] = i;
        ints(packing->of_wanted.slots)[i] = (int32_t)slot;
        ints(packing->of_wanted.counts)[2 * (slot / tail)] = (int32_t)(slot % tail + 1);
    }
}

sn_packing sn_pack_rows(sn_ctx *cx, int64_t rows, int64_t length, const int64_t *lengths,
                        int64_t prefix, const sn_tensor *wanted)
{
    int64_t tail = 0;
    int64_t in_tails = 0;
    for (int64_t row = 0; row < rows; row++) {
        tail = sn_imax(tail, lengths[row] - prefix);
        in_tails += lengths[row] - prefix;
    }
    int64_t count = sn_tensor_count(wanted);
    sn_packing packing = {
        .prefix = prefix,
        .all = new_slot_map(cx, rows, tail, in_tails),
        .key_tokens = zeros(cx, SN_DIMS(rows, prefix + tail)),
        .places = zeros(cx, SN_DIMS(1, prefix + in_tails)),
        .wanted = zeros(cx, SN_DIMS(1, count)),
        .of_wanted = new_slot_map(cx, rows, tail, count),
    };
    if (!sn_ok(cx))
        return (sn_packing){0};
    place_tokens(&packing, length, lengths);
    place_wanted(&packing, length, wanted);
    return packing;
}

sn_dict *sn_packing_as_extras(sn_ctx *cx, const sn_packing *packing)
{
    sn_dict *extras = sn_dict_new(cx);
    sn_dict_set_int(cx, extras, PREFIX_KEY, packing->prefix);
    for (int i = 0; i < SN_LENGTH(entries); i++) {
        sn_tensor *const *member = (const void *)((const char *)packing + entries[i].offset);
        sn_dict_set_tensor(cx, extras, entries[i].key, *member);
    }
    return extras;
}

sn_packing sn_packing_of(sn_ctx *cx, const sn_forward_opts *opts)
{
    sn_packing packing = {0};
    if (!opts || !sn_dict_kind(opts->extras, PREFIX_KEY))
        return packing;
    packing.prefix = sn_dict_int(cx, opts->extras, PREFIX_KEY);
    for (int i = 0; i < SN_LENGTH(entries); i++) {
        sn_tensor **member = (void *)((char *)&packing + entries[i].offset);
        *member = sn_dict_tensor(cx, opts->extras, entries[i].key);
    }
    return sn_ok(cx) ? packing : (sn_packing){0};
}

sn_tensor *sn_take_tokens(sn_ctx *cx, sn_tensor *x, sn_tensor *index)
{
    return sn_embedding(cx, sn_reshape(cx, x, SN_DIMS(-1, sn_tensor_dim(x, -1))), index);
}

sn_tensor *sn_drop_tokens(sn_ctx *cx, sn_tensor *x, double rate, const sn_forward_opts *opts)
{
    sn_packing packing = sn_packing_of(cx, opts);
    if (!packing.places)
        return sn_dropout(cx, x, rate);
    bool is_narrowed = sn_tensor_dim(x, 1) < sn_tensor_count(packing.places);
    sn_tensor *slots = is_narrowed ? packing.of_wanted.slots : packing.all.slots;
    return sn_scattered_dropout(cx, x, rate, slots, packing.all.tokens->shape.at[1]);
}
