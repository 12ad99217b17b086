/* What a classifier was trained on, as a run notes it in the model's config. */
#ifndef SN_BASE_TRAINED_INPUTS_H
#define SN_BASE_TRAINED_INPUTS_H

#define SN_TEXT_FIELD "origin.text_field" /* its --text-field, if it had one */
#define SN_TAKES_PAIRS "origin.pairs"     /* 1 if every record was a pair of texts */

#endif
