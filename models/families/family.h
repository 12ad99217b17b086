/* A family of language models is one file in this folder, and one line in list.c.
 *
 * Each says how it differs from the plain decoder, which has: no positions but the rotary ones that
 * its settings ask for; pre-norm blocks with layer norms (eps 1e-5) and biases; causal softmax
 * attention; an MLP of 4 * width with the tanh GELU; and a head that is tied to the embedding. Its
 * matrices start at N(0, 0.02^2), and those that write to the stream at that over 2 * layers. */
#ifndef SN_MODELS_FAMILIES_FAMILY_H
#define SN_MODELS_FAMILIES_FAMILY_H

#include <sennit/lm.h>

#include "models/settings.h"

typedef struct sn_family {
    const char *name; /* for --arch, and for "arch" in a checkpoint's config */

    /* Optional. Fills the settings that are still zero and that the family has its own default for.
     * layers, width, heads and seq are set and in range. */
    void (*fill_defaults)(sn_settings *settings);

    /* Changes the plain decoder of these settings, all of which are now filled, into the family's
     * model. It reports settings that the family cannot have with sn_fail(). It may be NULL. */
    void (*describe)(sn_ctx *cx, const sn_settings *settings, sn_spec *spec);

    /* How transformers stores it (see formats/hub.h), or NULL if it has no equivalent there. */
    const struct sn_hub_family *hub;

    /* How llama.cpp does (see gguf/gguf.h), or NULL. */
    const struct sn_gguf_family *gguf;
} sn_family;

/* list.c */

int sn_family_count(void);
const sn_family *sn_family_of(sn_arch arch);         /* NULL past the last */
sn_arch sn_arch_named(sn_ctx *cx, const char *name); /* an unknown one is an error */

/* family.c: what several families do */

int64_t sn_head_channels(const sn_settings *settings); /* the head size, with its default */

/* The channels that RoPE turns if it takes 1 / divisor of each head: an even number, from 2. */
int64_t sn_rotary_channels(const sn_settings *settings, int64_t divisor);

/* Makes an RMS norm of each norm of the plain decoder. It comes before sn_share_norm(). */
void sn_use_rms_norms(sn_spec *spec);

void sn_rotate_in_halves(sn_spec *spec); /* and not in neighbouring channels */

/* Gives each head of the queries and the keys a norm like the one before the attention. */
void sn_norm_queries_and_keys(sn_spec *spec);

/* BERT's defaults, and its blocks: attention both ways, and each norm after its residual sum. */
void sn_fill_encoder_defaults(sn_settings *settings);
void sn_make_encoder(sn_ctx *cx, const sn_settings *settings, sn_spec *spec);

/* Starts the matrices that read the stream at N(0, 1 / width), and those that write to it at zero.
 * Short runs learn faster from that than from the plain decoder's values. */
void sn_start_outputs_at_zero(sn_spec *spec);

#endif
