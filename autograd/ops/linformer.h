/* The causal Linformer in all its kinds, as one op with a state. It serves a whole sequence, a
 * segment of a streamed one, and the next tokens of a generation. */
#ifndef SN_AUTOGRAD_OPS_LINFORMER_H
#define SN_AUTOGRAD_OPS_LINFORMER_H

#include "autograd/ops/ops.h"

/* All that later positions need of the earlier ones. G counts the key heads, and `held` is between
 * one chunk and two, or less at the start. */
typedef enum sn_state_part {
    SN_STATE_SLOTS,  /* [B, G, sn_state_rows(), d] */
    SN_STATE_KEYS,   /* [B, G, held, d]: of the positions that are not in the slots; not rotated */
    SN_STATE_VALUES, /* [B, G, held, d] */
    SN_STATE_GATES,  /* [B, G, held, slots]; NULL unless the slots are gated */
    SN_STATE_PARTS
} sn_state_part;

/* Zeros are the state at the start of a sequence. */
typedef struct sn_linformer_state {
    sn_tensor *parts[SN_STATE_PARTS];
    int64_t length; /* of the sequence so far */
} sn_linformer_state;

/* With `e` and `f` the slots belong to positions, and with `gate` and `mix` the content chooses
 * them. With neither there are none, and only the window is seen. */
typedef struct sn_linformer_call {
    sn_tensor *q;     /* [B, H, T, d] */
    sn_tensor *k, *v; /* [B, G, T, d] */
    sn_tensor *e, *f; /* [slots, the longest sequence] */
    sn_tensor *gate;  /* [B, G, T, slots] */
    sn_tensor *mix;   /* [G * d] */

    int64_t window;
    sn_rope rotary;  /* for q and k, by absolute position; none if it has no channels */
    sn_tensor *mask; /* i32 [B, T], padded on the right; only without a state */
    double scale, dropout;
} sn_linformer_call;

/* Returns [B, H, T, d] for the T positions that follow `before`, and sets `after` to the state that
 * follows them. Either may be NULL. The parts of `after` are in the current scope, are tracked like
 * the result, and keep no more memory than their own. The caller has checked the shapes. */
sn_tensor *sn_linformer(sn_ctx *cx, const sn_linformer_call *call, const sn_linformer_state *before,
                        sn_linformer_state *after);

/* Makes a holder keep another state, which may be NULL. */
void sn_hold_state(sn_linformer_state *holder, const sn_linformer_state *state);

#endif
