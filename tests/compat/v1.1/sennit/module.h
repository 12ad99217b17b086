/* The module tree. A module has named parameters and named children, and a path joins those names
 * with dots: "blocks.2.attn.q.weight".
 *
 * A module is made in its place: constructors take a parent, which keeps the new module, and a
 * name. For a root the parent is NULL and the name may be. Initial values depend on the context's
 * seed, the path (with the root's name) and the index alone. */
#ifndef SENNIT_MODULE_H
#define SENNIT_MODULE_H

#include <sennit/dict.h>

SN_BEGIN_DECLS

typedef struct sn_module sn_module;
typedef struct sn_cache sn_cache; /* see generate.h */

/* What goes along with the input, down the whole tree. Each module takes what concerns it.
 * Modules hand it on, so unlike other options it will never grow. */
typedef struct sn_forward_opts {
    sn_tensor *mask;        /* i32 [B, T]: 0 where the input is padding */
    sn_tensor *memory;      /* [B, S, D]: what cross attention reads */
    sn_tensor *memory_mask; /* i32 [B, S] */
    sn_tensor *target;      /* the decoder's input, in an encoder-decoder */
    sn_tensor *target_mask;
    sn_cache *cache;
    sn_dict *extras; /* anything else, for modules of one's own */
} sn_forward_opts;

/* Scores one batch. Returns the loss summed over it, and sets `weight` to what that is a sum over:
 * the tokens or samples scored. `weight` starts as the number of samples. Numbers that it sets in
 * `sums` are summed likewise, and reported as their means. */
typedef sn_tensor *sn_loss_fn(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch,
                              double *weight, sn_dict *sums);

/* A kind of module. Every function is optional, gets a scope of its own and the module's state, and
 * reports a failure with sn_fail(). None may change the state, so that contexts can share a model.
 */
typedef struct sn_module_class {
    /* `opts` is never NULL. */
    sn_tensor *(*forward)(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                          const sn_forward_opts *opts);

    sn_loss_fn *loss; /* what the trainer uses unless it is given another */

    /* Adds numbers that follow from the means of its own loss, as perplexity does. */
    void (*derive)(sn_ctx *cx, void *state, sn_dict *means);

    void (*destroy)(void *state); /* also called if sn_module_new() fails */
} sn_module_class;

/* A NULL class gives a module that only groups others. A name has no dots. */
SN_API sn_module *sn_module_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                      const sn_module_class *type, size_t size, void *state);
static inline sn_module *sn_module_new(sn_ctx *cx, sn_module *parent, const char *name,
                                       const sn_module_class *type, void *state)
{
    return sn_module_new_sized(cx, parent, name, type, sizeof *type, state);
}

/* Runs a module. An error inside it gains the module's path. */
SN_API sn_tensor *sn_forward_sized(sn_ctx *cx, sn_module *module, sn_tensor *x,
                                   const sn_forward_opts *opts, size_t size);
static inline sn_tensor *sn_forward(sn_ctx *cx, sn_module *module, sn_tensor *x,
                                    const sn_forward_opts *opts)
{
    return sn_forward_sized(cx, module, x, opts, sizeof *opts);
}

/* At most one of the first three may be set; with none, the parameter is zero. */
typedef struct sn_param_opts {
    double normal;   /* the deviation of a normal distribution */
    double uniform;  /* the bound of a uniform one, on either side */
    double constant; /* the value of every element */

    /* Each tensor rank holds a slice along this axis, with the values that the whole would have. */
    int64_t split_axis;
    bool split;
} sn_param_opts;

/* Adds a parameter, which is an f32 leaf. The result is borrowed from the module. */
SN_API sn_tensor *sn_param_new_sized(sn_ctx *cx, sn_module *module, const char *name, sn_dims shape,
                                     const sn_param_opts *opts, size_t size);
static inline sn_tensor *sn_param_new(sn_ctx *cx, sn_module *module, const char *name,
                                      sn_dims shape, const sn_param_opts *opts)
{
    return sn_param_new_sized(cx, module, name, shape, opts, sizeof *opts);
}

/* Add what exists already: a parameter of another module, which ties the two, or a whole module.
 * A parameter must be contiguous. */
SN_API sn_status sn_module_add_param(sn_ctx *cx, sn_module *module, const char *name,
                                     sn_tensor *param);
SN_API sn_status sn_module_add_child(sn_ctx *cx, sn_module *module, const char *name,
                                     sn_module *child);

/* Look up by path. The results are borrowed, and a wrong path is an error. */
SN_API sn_module *sn_module_child(sn_ctx *cx, sn_module *module, const char *path);
SN_API sn_tensor *sn_module_param(sn_ctx *cx, sn_module *module, const char *path);

/* Every parameter by its path: a module's own, then its children's. A tied one appears once. */
SN_API sn_dict *sn_module_params(sn_ctx *cx, sn_module *module);
SN_API int64_t sn_module_size(sn_ctx *cx, sn_module *module); /* their elements, over all ranks */
SN_API void sn_module_clear_grads(sn_module *module);

/* Copies values into the parameters, from tensors of any real dtype under the same paths. If one is
 * missing, extra or misshapen it changes nothing. */
SN_API sn_status sn_module_assign(sn_ctx *cx, sn_module *module, const sn_dict *values);

/* The settings that describe a model, borrowed, for anyone to read and its maker to fill. A
 * checkpoint carries them, and a run resumes only if they are the same. */
SN_API sn_dict *sn_module_config(sn_ctx *cx, sn_module *module);

/* Was a layer put among a stock model's blocks, as by sn_lm_insert_layer()? The config does not
 * describe it. */
SN_API bool sn_module_has_added_layer(const sn_module *module);

/* Writes a module's config and weights as a checkpoint, with no training state. */
SN_API sn_status sn_module_save(sn_ctx *cx, sn_module *module, const char *path);

/* Takes the weights of any checkpoint of such a module, as sn_module_assign() does. `path` is a
 * file; see sn_checkpoint_find() for a run's folder. */
SN_API sn_status sn_module_load(sn_ctx *cx, sn_module *module, const char *path);

/* What a stack of layers keeps for the backward pass. The results have the same bits in the first
 * four. */
typedef enum sn_memory_mode {
    SN_MEMORY_DEFAULT,   /* rebuild where that is possible, and store elsewhere */
    SN_MEMORY_STORE,     /* everything */
    SN_MEMORY_RECOMPUTE, /* each layer's input */
    SN_MEMORY_REBUILD,   /* only the output of a reversible stack; other stacks store */

    /* Only for a language model as a whole, whose attention is the causal Linformer of any kind.
     * Its own loss then keeps one segment's activations, and a small state at each border between
     * segments; see sn_lm_set_segment(). The gradients are exact, but agree with those of the other
     * modes only to rounding. */
    SN_MEMORY_STREAM,
} sn_memory_mode;

/* Sets that for every stack in the tree. It is an error if there is none that can comply. */
SN_API sn_status sn_module_set_memory_mode(sn_ctx *cx, sn_module *module, sn_memory_mode mode);

SN_END_DECLS
#endif
