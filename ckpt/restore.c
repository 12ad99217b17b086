#include "ckpt/restore.h"

#include "tensor/dtype.h"
#include "tensor/mapped.h"
#include "tensor/ranks.h"

#include <string.h>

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
    const sn_tensor *t = sn_dict_tensor(cx, dict, name);
    return sn_format(cx, "%s%s", sn_is_real(sn_tensor_dtype(t)) ? "" : "integer ",
                     SN_SHOW(sn_tensor_whole_shape(t)));
}

bool sn_check_saved(sn_ctx *cx, const sn_dict *live, const sn_dict *saved, const char *exempt)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < sn_dict_count(live) + sn_dict_count(saved) && sn_ok(cx); i++) {
        const char *name = i < sn_dict_count(live) ? sn_dict_name(live, i)
                                                   : sn_dict_name(saved, i - sn_dict_count(live));
        const char *here = sn_describe_entry(cx, live, name),
                   *there = sn_describe_entry(cx, saved, name);
        size_t same = 0;
        while (here[same] && here[same] == there[same])
            same++;
        size_t from = same > 100 ? same - 40 : 0; /* of long text, the part that differs */
        if (here[same] != there[same] && !(exempt && strcmp(name, exempt) == 0))
            sn_fail(cx, SN_ERR_STATE, "%s is %s%.140s in what was saved, but %s%.140s here", name,
                    from ? "..." : "", there + from, from ? "..." : "", here + from);
        sn_scope_close(cx, scope);
    }
    return sn_ok(cx);
}

void sn_restore_tensors(sn_ctx *cx, const sn_dict *live, const sn_dict *saved)
{
    for (int64_t i = 0; i < sn_dict_count(live); i++) {
        const char *name = sn_dict_name(live, i);
        if (sn_dict_kind(live, name) != SN_KIND_TENSOR)
            continue;
        sn_tensor *target = sn_dict_tensor_at(live, i),
                  *source = sn_matching_shard(cx, sn_dict_tensor(cx, saved, name), target);
        if (source && !source->storage->mapped)
            sn_assign(cx, target, source);
        else if (sn_begin_write(cx, name, target))
            sn_copy_mapped(cx, target, source);
    }
}
