/* Hooks, by which the causality probe sees inside a model that knows nothing of it. A context has
 * them only while a probe runs. Each may be NULL, and returns what takes the place of `y`. */
#ifndef SN_AUTOGRAD_HOOKS_H
#define SN_AUTOGRAD_HOOKS_H

#include <sennit/module.h>

typedef struct sn_hooks {
    sn_tensor *(*after_embedding)(sn_ctx *cx, void *state, const sn_tensor *ids, sn_tensor *y);
    sn_tensor *(*after_forward)(sn_ctx *cx, void *state, sn_module *module, sn_tensor *x,
                                const sn_forward_opts *opts, sn_tensor *y);
    void *state;
} sn_hooks;

#endif
