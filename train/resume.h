/* Resuming from a checkpoint that the caller has read already, so that it is verified only once. */
#ifndef SN_TRAIN_RESUME_H
#define SN_TRAIN_RESUME_H

#include <sennit/trainer.h>

#include "base/file.h"

/* Gives a new trainer the content of the checkpoint that its `resume` option stands for. `stamp` is
 * that file's, from before it was read. The model has been built with its weights, so the fit takes
 * only the rest, and then lets the content go. If the file has been replaced by then, the fit reads
 * it as it would have without this call. */
void sn_trainer_preload(sn_trainer *trainer, sn_dict *checkpoint, sn_file_stamp stamp);

/* Would a fit refuse the checkpoint for this data, which is called "train" or as its evaluator is?
 * A caller that knows the data's file asks first, so that its message can name it. */
bool sn_data_has_changed(sn_ctx *cx, const sn_dict *checkpoint, const char *name, sn_data *data);

#endif
