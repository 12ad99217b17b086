/* Stacks: runs of like layers, which is how options and xFormers configs describe a model. */
#ifndef SN_MODELS_STACKS_H
#define SN_MODELS_STACKS_H

#include "models/spec.h"

/* An sn_blocks_opts with what it points to, by value. The pointers in `opts` are not used. */
typedef struct sn_stack_plan {
    sn_blocks_opts opts;
    sn_attention_layer_opts attention;
    sn_attention_layer_opts cross; /* if has_cross */
    sn_mlp_layer_opts mlp;
    bool has_cross;
} sn_stack_plan;

typedef struct sn_stacks {
    sn_stack_plan *at;
    int64_t count;
    const char *notice; /* what the user should be told about them, or NULL */
} sn_stacks;

/* Checks that the stacks go together, and gives each of their layers a spec. */
sn_spec *sn_spec_of_stacks(sn_ctx *cx, sn_stacks stacks);

/* Sets those of "width", "vocab", "seq", "window" and "notice" that apply, in a model's config. */
void sn_summarise_stacks(sn_ctx *cx, sn_dict *config, const sn_spec *spec, const char *notice);

#endif
