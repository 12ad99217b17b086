/* The checkpoints that a run keeps against divergence, beside those that checkpoint.h names. */
#ifndef SN_BASE_CHECKPOINT_NAMES_H
#define SN_BASE_CHECKPOINT_NAMES_H

/* An earlier last.ckpt, which is kept until the present one is known to give a healthy loss. */
#define SN_SOUND_CHECKPOINT "sound.ckpt"

/* The last.ckpt that a run went back from. */
#define SN_DIVERGED_CHECKPOINT "diverged.ckpt"

#endif
