/* Checkpoints of format 2 may leave their frozen weights to a base: another checkpoint in the same
 * folder, whose name holds the checksum of its tensors. sn_checkpoint_read() joins the two. */
#ifndef SN_CKPT_BASE_H
#define SN_CKPT_BASE_H

#include <sennit/checkpoint.h>

#define SN_BASE_KEY "sennit.base" /* in what is written: the name of that file */
#define SN_BASE_PATTERN "base-????????.safetensors"

const char *sn_base_file_name(sn_ctx *cx, const sn_dict *tensors);

/* Is the file whole, and has it the tensors that its name stands for? This leaves no error. */
bool sn_is_sound_base(sn_ctx *cx, const char *path);

#endif
