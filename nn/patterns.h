/* Choosing parameters and layers by the shell patterns that tuning.h describes. */
#ifndef SN_NN_PATTERNS_H
#define SN_NN_PATTERNS_H

#include <sennit/dict.h>

/* The entries of a dictionary of tensors whose paths match any of the patterns, in their order. A
 * pattern that matches nothing is an error, which calls the entries `noun`. */
sn_dict *sn_matching_paths(sn_ctx *cx, const sn_dict *paths, const char *patterns,
                           const char *noun);

#endif
