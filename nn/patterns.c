/* Matching paths against patterns, and freezing the parameters that match. */
#include "nn/patterns.h"

#include "nn/module.h"

#include <sennit/autograd.h>
#include <sennit/tuning.h>

#include "base/split.h"

#include <fnmatch.h>

/* Sets chosen[i] for each path that matches. Dots around both make it match whole names. */
static void mark_matches(sn_ctx *cx, const sn_dict *paths, const char *pattern, const char *noun,
                         bool *chosen)
{
    sn_scope scope = sn_scope_open(cx);
    const char *anywhere = sn_format(cx, "*.%s.*", pattern);
    bool matched = false;
    for (int64_t i = 0; i < sn_dict_count(paths); i++) {
        if (fnmatch(anywhere, sn_format(cx, ".%s.", sn_dict_name(paths, i)), 0) == 0) {
            chosen[i] = true;
            matched = true;
        }
    }
    if (!matched) {
        const char *example = sn_dict_name(paths, sn_dict_count(paths) / 2);
        const char *hint = example ? sn_format(cx, "one of them is %s", example) : "there are none";
        sn_fail(cx, SN_ERR_ARGUMENT, "the pattern \"%s\" matches no %s; %s", pattern, noun, hint);
    }
    sn_scope_close(cx, scope);
}

sn_dict *sn_matching_paths(sn_ctx *cx, const sn_dict *paths, const char *patterns, const char *noun)
{
    bool *chosen = sn_array(cx, sn_dict_count(paths), sizeof *chosen);
    for (const char *const *pattern = sn_split_names(cx, patterns, ','); *pattern; pattern++)
        mark_matches(cx, paths, *pattern, noun, chosen);

    sn_dict *matches = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(paths) && sn_ok(cx); i++)
        if (chosen[i])
            sn_dict_set_tensor(cx, matches, sn_dict_name(paths, i), sn_dict_tensor_at(paths, i));
    return sn_ok(cx) ? matches : NULL;
}

sn_status sn_module_freeze(sn_ctx *cx, sn_module *module, const char *patterns)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *params = sn_module_params(cx, module);
    if (SN_GIVEN(cx, "freeze", patterns)) {
        const sn_dict *frozen = sn_matching_paths(cx, params, patterns, "parameter");
        for (int64_t i = 0; i < sn_dict_count(frozen); i++)
            if (!sn_is_held(sn_dict_tensor_at(frozen, i)))
                sn_require_grad(cx, sn_dict_tensor_at(frozen, i), false);
    }
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
