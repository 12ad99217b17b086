/* Generation that goes on from what an earlier one left in a cache. */
#ifndef SN_MODELS_GENERATE_H
#define SN_MODELS_GENERATE_H

#include <sennit/generate.h>

/* sn_generate() for one prompt. `cache` has one row, which has seen the first few of the prompt's
 * ids and not all, and is left with what it has seen by the end. It is unused by a model that takes
 * none.
 */
sn_tensor *sn_generate_on(sn_ctx *cx, sn_module *model, sn_tensor *prompt, sn_generate_opts opts,
                          sn_cache *cache);

#endif
