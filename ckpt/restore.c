/* Comparing saved state with live state, and copying it back. */
#include "ckpt/restore.h"

#include "tensor/dtype.h"
#include "tensor/mapped.h"
#include "tensor/ranks.h"

#include <string.h>

/* How an error shows two long texts that differ, in bytes. */
#define LONG_COMMON_START 100 /* a longer one is left out */
#define SHOWN_BEFORE 40       /* but for this much of its end */
#define SHOWN_IN_ALL 140

const char *sn_describe_entry(sn_ctx *cx, const sn_dict *dict, const char *name)
{
    switch (sn_dict_kind(dict, name)) {
    case SN_KIND_ABSENT: return "missing";
    case SN_KIND_TEXT: return sn_format(cx, "\"%s\"", sn_dict_text(cx, dict, name));
    case SN_KIND_INT: return sn_format(cx, "%" PRId64, sn_dict_int(cx, dict, name));
    case SN_KIND_REAL:
        return sn_format(cx, "%s", sn_real_digits(sn_dict_real(cx, dict, name)).text);
    case SN_KIND_TENSOR: break;
    }
    const sn_tensor *tensor = sn_dict_tensor(cx, dict, name);
    const char *kind = sn_is_real(sn_tensor_dtype(tensor)) ? "" : "integer ";
    return sn_format(cx, "%s%s", kind, SN_SHOW(sn_tensor_whole_shape(tensor)));
}

void sn_dict_copy_entry(sn_ctx *cx, sn_dict *to, const sn_dict *from, const char *name)
{
    switch (sn_dict_kind(from, name)) {
    case SN_KIND_ABSENT: break;
    case SN_KIND_TEXT: sn_dict_set_text(cx, to, name, sn_dict_text(cx, from, name)); break;
    case SN_KIND_INT: sn_dict_set_int(cx, to, name, sn_dict_int(cx, from, name)); break;
    case SN_KIND_REAL: sn_dict_set_real(cx, to, name, sn_dict_real(cx, from, name)); break;
    case SN_KIND_TENSOR: sn_dict_set_tensor(cx, to, name, sn_dict_tensor(cx, from, name)); break;
    }
}

static void check_same(sn_ctx *cx, const char *name, const char *live, const char *saved)
{
    size_t common = 0;
    while (live[common] && live[common] == saved[common])
        common++;
    if (live[common] == saved[common])
        return;
    size_t skipped = common > LONG_COMMON_START ? common - SHOWN_BEFORE : 0;
    const char *ellipsis = skipped > 0 ? "..." : "";
    sn_fail(cx, SN_ERR_STATE, "%s is %s%.*s in what was saved, but %s%.*s here", name, ellipsis,
            SHOWN_IN_ALL, saved + skipped, ellipsis, SHOWN_IN_ALL, live + skipped);
}

/* Compares the two dictionaries under each name that `names` has. */
static void check_entries(sn_ctx *cx, const sn_dict *names, const sn_dict *live,
                          const sn_dict *saved, const char *exempt)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < sn_dict_count(names) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(names, i);
        if (exempt && strcmp(name, exempt) == 0)
            continue;
        check_same(cx, name, sn_describe_entry(cx, live, name), sn_describe_entry(cx, saved, name));
        sn_scope_close(cx, scope);
    }
}

bool sn_check_saved(sn_ctx *cx, const sn_dict *live, const sn_dict *saved, const char *exempt)
{
    check_entries(cx, live, live, saved, exempt);
    check_entries(cx, saved, live, saved, exempt);
    return sn_ok(cx);
}

static void check_read_only(sn_ctx *cx, const sn_dict *live, const sn_dict *saved)
{
    for (int64_t i = 0; i < sn_dict_count(live); i++) {
        sn_tensor *target = sn_dict_tensor_at(live, i);
        const char *name = sn_dict_name(live, i);
        if (!target || !target->storage->read_only)
            continue;
        if (!sn_same_values(cx, target, sn_dict_tensor(cx, saved, name), SN_F32))
            sn_fail(cx, SN_ERR_STATE,
                    "%s is held frozen, and has other values than those that were saved", name);
    }
}

void sn_restore_tensors(sn_ctx *cx, const sn_dict *live, const sn_dict *saved)
{
    check_read_only(cx, live, saved);
    for (int64_t i = 0; i < sn_dict_count(live); i++) {
        sn_tensor *target = sn_dict_tensor_at(live, i);
        if (!target || target->storage->read_only)
            continue;
        const char *name = sn_dict_name(live, i);
        sn_tensor *whole = sn_dict_tensor(cx, saved, name);
        if (target->shard.axis > 0 && sn_is_quantised(sn_tensor_dtype(whole)))
            whole = sn_float_copy(cx, whole); /* the shard may begin within a block */
        sn_tensor *source = sn_matching_shard(cx, whole, target);
        if (source && !source->storage->mapped)
            sn_assign(cx, target, source);
        else if (sn_begin_write(cx, name, target))
            sn_copy_mapped(cx, target, source);
    }
}
