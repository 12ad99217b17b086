/* Sennit trains sequence models on CPUs. This header brings in all the others; read context.h
 * first. */
#ifndef SENNIT_SENNIT_H
#define SENNIT_SENNIT_H

#include <sennit/autograd.h>
#include <sennit/callbacks.h>
#include <sennit/checkpoint.h>
#include <sennit/classify.h>
#include <sennit/context.h>
#include <sennit/data.h>
#include <sennit/dict.h>
#include <sennit/generate.h>
#include <sennit/layers.h>
#include <sennit/lm.h>
#include <sennit/module.h>
#include <sennit/ops.h>
#include <sennit/optim.h>
#include <sennit/parallel.h>
#include <sennit/records.h>
#include <sennit/run.h>
#include <sennit/sequence.h>
#include <sennit/tensor.h>
#include <sennit/tokenizer.h>
#include <sennit/trainer.h>
#include <sennit/transformer.h>
#include <sennit/tuning.h>

#endif
