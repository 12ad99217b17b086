/* Dictionaries: an array of entries in the order of insertion, with a chained hash table in it. */
#include <sennit/dict.h>

#include "base/hash.h"
#include "base/strings.h"

#include <string.h>

typedef struct entry {
    char *name;
    sn_kind kind;
    void *object; /* the tensor or the text */
    int64_t integer;
    double real;
    int64_t chain; /* the next entry in the same bucket */
    int64_t head;  /* the first entry in the bucket of this one's index */
} entry;

/* There are as many buckets as there is room for entries. Links count from 1, and 0 is none. */
struct sn_dict {
    entry *entries;
    int64_t count, capacity;
};

static const char *const kind_names[] = {"absent", "a tensor", "text", "an integer", "a number"};

static void destroy_dict(void *object)
{
    sn_dict *dict = object;
    for (int64_t i = 0; i < dict->count; i++) {
        sn_release(dict->entries[i].name);
        sn_release(dict->entries[i].object);
    }
    sn_release(dict->entries);
}

sn_dict *sn_dict_new(sn_ctx *cx)
{
    return sn_alloc(cx, sizeof(sn_dict), destroy_dict);
}

static int64_t *bucket(const sn_dict *dict, const char *name)
{
    uint64_t sum = 0; /* mixed once, where sn_hash_text() would mix at every byte */
    for (; *name; name++)
        sum = 127 * sum + (unsigned char)*name;
    return &dict->entries[sn_hash(sum, 0) % (uint64_t)dict->capacity].head;
}

static void link_entry(sn_dict *dict, int64_t index)
{
    int64_t *head = bucket(dict, dict->entries[index].name);
    dict->entries[index].chain = *head;
    *head = index + 1;
}

static void relink(sn_dict *dict)
{
    for (int64_t i = 0; i < dict->capacity; i++)
        dict->entries[i].head = 0;
    for (int64_t i = 0; i < dict->count; i++)
        link_entry(dict, i);
}

static entry *find(const sn_dict *dict, const char *name)
{
    if (!dict || !name || dict->count == 0)
        return NULL;
    int64_t link = *bucket(dict, name);
    while (link != 0) {
        entry *candidate = &dict->entries[link - 1];
        if (strcmp(candidate->name, name) == 0)
            return candidate;
        link = candidate->chain;
    }
    return NULL;
}

static entry *append(sn_ctx *cx, sn_dict *dict, const char *name)
{
    if (dict->count == dict->capacity) {
        if (!sn_reserve(cx, &dict->entries, &dict->capacity, dict->count + 1, sizeof(entry)))
            return NULL;
        relink(dict);
    }
    entry *added = &dict->entries[dict->count];
    added->name = sn_keep_text(cx, name);
    if (!added->name)
        return NULL;
    link_entry(dict, dict->count);
    dict->count++;
    return added;
}

static sn_status set(sn_ctx *cx, sn_dict *dict, const char *name, entry value)
{
    if (!SN_GIVEN(cx, "dict", dict) || !SN_GIVEN(cx, "dict", name))
        return sn_error(cx);
    entry *stored = find(dict, name);
    if (!stored)
        stored = append(cx, dict, name);
    if (stored) {
        sn_retain(value.object);
        sn_release(stored->object);
        stored->kind = value.kind;
        stored->object = value.object;
        stored->integer = value.integer;
        stored->real = value.real;
    }
    return sn_error(cx);
}

/* The entry of that name and kind, or under an error one of zeros. An integer serves as a real. */
static const entry *get(sn_ctx *cx, const sn_dict *dict, const char *name, sn_kind kind)
{
    static const entry nothing;
    if (!SN_GIVEN(cx, "dict", dict) || !SN_GIVEN(cx, "dict", name))
        return &nothing;
    const entry *stored = find(dict, name);
    if (!stored) {
        sn_fail(cx, SN_ERR_ARGUMENT, "\"%s\" is missing", name);
        return &nothing;
    }
    bool widens = stored->kind == SN_KIND_INT && kind == SN_KIND_REAL;
    if (stored->kind != kind && !widens) {
        sn_fail(cx, SN_ERR_ARGUMENT, "\"%s\" is %s, but must be %s", name, kind_names[stored->kind],
                kind_names[kind]);
        return &nothing;
    }
    return stored;
}

int64_t sn_dict_count(const sn_dict *dict)
{
    return dict ? dict->count : 0;
}

const char *sn_dict_name(const sn_dict *dict, int64_t index)
{
    return dict && index >= 0 && index < dict->count ? dict->entries[index].name : NULL;
}

sn_tensor *sn_dict_tensor_at(const sn_dict *dict, int64_t index)
{
    bool found = sn_dict_name(dict, index) && dict->entries[index].kind == SN_KIND_TENSOR;
    return found ? dict->entries[index].object : NULL;
}

sn_kind sn_dict_kind(const sn_dict *dict, const char *name)
{
    const entry *stored = find(dict, name);
    return stored ? stored->kind : SN_KIND_ABSENT;
}

sn_status sn_dict_set_tensor(sn_ctx *cx, sn_dict *dict, const char *name, sn_tensor *value)
{
    if (!SN_GIVEN(cx, "dict", value))
        return sn_error(cx);
    return set(cx, dict, name, (entry){.kind = SN_KIND_TENSOR, .object = value});
}

sn_status sn_dict_set_text(sn_ctx *cx, sn_dict *dict, const char *name, const char *value)
{
    char *copy = SN_GIVEN(cx, "dict", value) ? sn_keep_text(cx, value) : NULL;
    set(cx, dict, name, (entry){.kind = SN_KIND_TEXT, .object = copy});
    sn_release(copy);
    return sn_error(cx);
}

sn_status sn_dict_set_int(sn_ctx *cx, sn_dict *dict, const char *name, int64_t value)
{
    return set(cx, dict, name,
               (entry){.kind = SN_KIND_INT, .integer = value, .real = (double)value});
}

sn_status sn_dict_set_real(sn_ctx *cx, sn_dict *dict, const char *name, double value)
{
    return set(cx, dict, name, (entry){.kind = SN_KIND_REAL, .real = value});
}

sn_tensor *sn_dict_tensor(sn_ctx *cx, const sn_dict *dict, const char *name)
{
    return get(cx, dict, name, SN_KIND_TENSOR)->object;
}

const char *sn_dict_text(sn_ctx *cx, const sn_dict *dict, const char *name)
{
    return get(cx, dict, name, SN_KIND_TEXT)->object;
}

int64_t sn_dict_int(sn_ctx *cx, const sn_dict *dict, const char *name)
{
    return get(cx, dict, name, SN_KIND_INT)->integer;
}

double sn_dict_real(sn_ctx *cx, const sn_dict *dict, const char *name)
{
    return get(cx, dict, name, SN_KIND_REAL)->real;
}

sn_status sn_dict_merge(sn_ctx *cx, sn_dict *dict, const char *prefix, const sn_dict *from)
{
    if (!SN_GIVEN(cx, "dict", prefix))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    int64_t count = sn_dict_count(from); /* which grows if the two are one */
    for (int64_t i = 0; i < count; i++) {
        set(cx, dict, sn_format(cx, "%s%s", prefix, from->entries[i].name), from->entries[i]);
        sn_scope_close(cx, scope);
    }
    return sn_error(cx);
}

sn_dict *sn_dict_under(sn_ctx *cx, const sn_dict *dict, const char *prefix)
{
    if (!SN_GIVEN(cx, "dict", prefix))
        return NULL;
    sn_dict *part = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(dict); i++)
        if (sn_starts_with(dict->entries[i].name, prefix))
            set(cx, part, dict->entries[i].name + strlen(prefix), dict->entries[i]);
    return sn_ok(cx) ? part : NULL;
}

void sn_dict_remove_under(sn_dict *dict, const char *prefix)
{
    if (!dict || !prefix)
        return;
    int64_t kept = 0;
    for (int64_t i = 0; i < dict->count; i++) {
        entry *stored = &dict->entries[i];
        if (sn_starts_with(stored->name, prefix)) {
            sn_release(stored->name);
            sn_release(stored->object);
        } else {
            dict->entries[kept++] = *stored;
        }
    }
    for (int64_t i = kept; i < dict->count; i++)
        dict->entries[i].object = NULL; /* or the next entry to be set here would release it */
    dict->count = kept;
    relink(dict);
}
