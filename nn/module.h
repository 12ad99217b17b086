/* The inside of a module. */
#ifndef SN_NN_MODULE_H
#define SN_NN_MODULE_H

#include <sennit/layers.h>

#include "autograd/ops/ops.h"
#include "base/strings.h"
#include "tensor/ranks.h"

#define SN_MAX_WIDTH ((int64_t)1 << 24) /* of any one axis of a layer's weights */

typedef struct sn_child {
    char *name;
    sn_module *module;
    bool added;    /* its parent was complete without it; see `complete` */
    bool inserted; /* by sn_stack_insert() */
} sn_child;

/* In order of what they can do: a plain stack can recompute, and a reversible one also rebuild. */
typedef enum sn_stack_kind {
    SN_NO_STACK,
    SN_PLAIN_STACK,
    SN_REVERSIBLE_STACK,
} sn_stack_kind;

struct sn_module {
    sn_module_class type;
    void *state;

    sn_module *parent; /* the first that took it, while that lives; not a reference */
    const char *name;  /* that parent's for it */
    sn_child *children;
    int64_t child_count, child_capacity;
    sn_dict *params, *config; /* NULL until they are needed */

    uint64_t key; /* of its initial values */
    bool sharded; /* its layers are sharded over the tensor ranks; children inherit this */

    sn_stack_kind stack;
    sn_memory_mode activations;
    bool complete; /* it is a stock model's stack or block, which runs any child added to it */
    bool trains_beside_lora; /* it is a task's head */
    bool packs;              /* its own loss spends little on padding */
    bool can_stream;         /* it is a language model that offers SN_MEMORY_STREAM */
};

/* The sums of a model's own loss that are named so stay counts, and do not become means. Its
 * `derive` removes them. */
#define SN_COUNT_PREFIX "sennit.count."
#define SN_TOKEN_COUNT                                                         \
    SN_COUNT_PREFIX "tokens" /* for the speed, if the loss's weight is another \
                              */

/* The tree, in module.c */

/* A module whose state is a copy of `state`, kept as long as the module. */
sn_module *sn_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                        const sn_module_class *type, const void *state, size_t size);

/* Checks that a module can take a child or a parameter of this name. */
bool sn_check_new_name(sn_ctx *cx, const sn_module *module, const char *name);

/* Adds a parameter whose name has been checked. */
sn_status sn_set_param(sn_ctx *cx, sn_module *module, const char *name, sn_tensor *param);

sn_module *sn_find_child(const sn_module *module, const char *name); /* or NULL */
void sn_remove_child(sn_module *module, const char *name);

/* Is this parameter held: frozen for good, read-only, and of any dtype? */
static inline bool sn_is_held(const sn_tensor *param)
{
    return param && param->storage->read_only;
}

/* The path from the root to a module's parameter, in the current scope. */
const char *sn_param_path(sn_ctx *cx, const sn_module *module, const char *name);

/* Puts the module's path before the error, if there is one and it has no path yet. */
void sn_locate_error(sn_ctx *cx, const sn_module *module);

/* Stacks, in stack.c */

/* A module with the options that it is to be run with, as an object that a graph can keep. */
typedef struct sn_bound {
    sn_module *module;
    sn_forward_opts opts;
} sn_bound;

sn_bound *sn_bind(sn_ctx *cx, sn_module *module, const sn_forward_opts *opts);

/* An sn_function: runs the module on inputs[0]. */
sn_tensor *sn_call_bound(sn_ctx *cx, void *bound, sn_tensor *const *inputs);

/* Runs a child of a stack, and in the recomputing mode keeps only its input. */
sn_tensor *sn_run_layer(sn_ctx *cx, const sn_module *stack, sn_module *layer, sn_tensor *x,
                        const sn_forward_opts *opts);

/* Puts a layer among a stack's children, at `index`. It must keep the shape of its input. */
sn_status sn_stack_insert(sn_ctx *cx, sn_module *stack, int64_t index, const char *name,
                          sn_module *layer);

/* sn_run_layer() of such a child, and a check of its result. */
sn_tensor *sn_run_inserted(sn_ctx *cx, const sn_module *stack, sn_module *layer, sn_tensor *x,
                           const sn_forward_opts *opts);

/* The forward passes of the two kinds of stack. `outputs` is NULL, or [child_count] and receives
 * what the stack would give if it ended with each child, in the current scope. */
sn_tensor *sn_run_plain_stack(sn_ctx *cx, sn_module *stack, sn_tensor *x,
                              const sn_forward_opts *opts, sn_tensor **outputs);
sn_tensor *sn_run_reversible_stack(sn_ctx *cx, sn_module *stack, sn_tensor *x,
                                   const sn_forward_opts *opts, sn_tensor **outputs);

/* The path of the first layer that a user has put among a stock model's, or NULL if there is none.
 * Nothing is known of such a layer, not even how far it looks back. */
const char *sn_added_layer(sn_ctx *cx, const sn_module *module);

/* Refuses SN_MEMORY_STREAM for a model with such a layer. */
bool sn_check_layers_can_stream(sn_ctx *cx, const sn_module *model);

/* Checkpoints, in params.c */

#define SN_CONFIG_PREFIX "config."
#define SN_WEIGHTS_PREFIX "model."
#define SN_ADDED_LAYER_KEY "added_layer" /* sn_added_layer(), which may have no weights to show */

/* Keys of a config that say where a model came from, and not what it computes. */
#define SN_ORIGIN_PREFIX "origin."

/* A config without those keys: what a resume, and all ranks of a run, must have alike. */
sn_dict *sn_defining_config(sn_ctx *cx, const sn_dict *config);

/* A module's config and weights, under the names that they have in a checkpoint. */
sn_dict *sn_module_state(sn_ctx *cx, sn_module *module);

/* Writes a state that is the same in every copy of the model, once, and agrees on the outcome. */
void sn_save_once(sn_ctx *cx, const char *path, const sn_dict *state);

#endif
