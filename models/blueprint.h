/* A blueprint is all that is known of a language model before any weight exists: its spec, its
 * config, its tokenizer, and where its weights are. Every way to a language model makes one, and
 * sn_lm_build() does the rest. */
#ifndef SN_MODELS_BLUEPRINT_H
#define SN_MODELS_BLUEPRINT_H

#include <sennit/lm.h>

#include "models/codec.h"
#include "models/settings.h"

/* The entry of a config that lists the layers of sn_lm_insert_layer(). No blueprint has them. */
#define SN_INSERTED_KEY "inserted"

/* An object, which keeps its parts. */
typedef struct sn_blueprint {
    sn_spec *spec;
    sn_dict *config; /* as a checkpoint stores it, with the options of any adapters */
    sn_codec codec;
    sn_dict *weights; /* for sn_stored_source(), or NULL if they are to be fresh */
    sn_dict *held;    /* see sn_source; or NULL */
    bool is_adapter;  /* it was read from a PEFT folder */
} sn_blueprint;

/* The readers. Those of stored models check every name and shape, and copy no weight. */

/* `extras` has entries for the config whose keys start with SN_EXTRAS, or is NULL. */
sn_blueprint *sn_blueprint_of_settings(sn_ctx *cx, sn_settings settings, const sn_dict *extras);
sn_blueprint *sn_blueprint_of_config(sn_ctx *cx, const sn_dict *config);
sn_blueprint *sn_blueprint_of_xformers(sn_ctx *cx, const char *path, bool to_classify);
sn_blueprint *sn_blueprint_of_checkpoint(sn_ctx *cx, const sn_dict *content, sn_lm_open_opts opts);
sn_blueprint *sn_blueprint_open(sn_ctx *cx, const char *path, sn_lm_open_opts opts);

void sn_parse_codec(sn_ctx *cx, sn_blueprint *blueprint); /* again, after its config has changed */

/* Gives the model the template in this file, unless `path` is NULL. */
void sn_give_chat_template(sn_ctx *cx, sn_blueprint *blueprint, const char *path);

/* Makes the model take `seq` positions, if that is more than it does. It is SN_ERR_RANGE for one
 * with positional weights. */
void sn_lengthen(sn_ctx *cx, sn_blueprint *blueprint, int64_t seq);
void sn_lengthen_with_notice(sn_ctx *cx, sn_blueprint *blueprint, int64_t seq);

/* The builder, in lm.c */

sn_module *sn_lm_outline(sn_ctx *cx, const sn_blueprint *blueprint); /* see sn_outline_source() */
sn_module *sn_lm_build(sn_ctx *cx, const sn_blueprint *blueprint);

#endif
