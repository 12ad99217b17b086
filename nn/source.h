/* Sources of weights. Whatever builds a layer takes a source, and asks it for each parameter. The
 * source is an argument of the build: the module does not keep it. */
#ifndef SN_NN_SOURCE_H
#define SN_NN_SOURCE_H

#include <sennit/module.h>

typedef struct sn_param_request {
    const sn_module *module; /* that gets the parameter, under `name` */
    const char *name;
    sn_dims shape;      /* over all tensor ranks */
    sn_param_opts opts; /* its first values if it is fresh, and how it is sharded */
    bool is_held;
    sn_dtype dtype; /* float32, unless it is held */
} sn_param_request;

typedef struct sn_source {
    /* Returns this rank's shard of the parameter, in the current scope. */
    sn_tensor *(*provide)(sn_ctx *cx, void *state, const sn_param_request *request);
    void *state; /* an object, or NULL */

    /* Or NULL. A dtype for the path of each parameter that is held: frozen, and read-only. */
    const sn_dict *held;

    bool fills_gaps; /* a parameter that a stored source lacks is fresh */
} sn_source;

/* Initial values, which depend on the seed, the parameter's path and the index alone. */
sn_source sn_fresh_source(void);

/* Shapes that take no memory. A model built from them is an outline: it cannot run, but it can be
 * counted, frozen, given adapters, and checked against a file before any weight exists. */
sn_source sn_outline_source(void);

/* Copies of tensors of any real dtype, found by the parameters' paths. A held parameter is the
 * tensor itself, if that has its dtype and its layout. The caller has checked them against an
 * outline. They may lie in a mapped file, aligned or not, and may have their first axis factored
 * into two, as sn_placement_view() can leave it. */
sn_source sn_stored_source(sn_dict *tensors);

/* Adds a parameter that comes from a source. The result is borrowed from the module. */
sn_tensor *sn_param_from(sn_ctx *cx, sn_source source, sn_module *module, const char *name,
                         sn_dims shape, sn_param_opts opts);

#endif
