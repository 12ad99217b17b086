/* The Hugging Face folders in tests/fixtures/hub, and altered copies of them. */
#ifndef SN_TESTS_HUB_H
#define SN_TESTS_HUB_H

#include "tests/support/test.h"

extern const char *const hub_families[11];

const char *hub_fixture(const char *family, const char *file); /* the file "" gives the folder */
sn_dict *hub_weights(const char *family);                      /* under Hugging Face's names */

/* Makes a new scratch folder with the family's config, in which the JSON object `changes` replaces
 * keys, and with these weights unless they are NULL. Returns its path. */
const char *hub_folder_with(const char *family, const char *changes, const sn_dict *weights);

/* Exports a random Llama whose rows are whole blocks of Q8_0 and Q4_0, and whose ids are bytes, to
 * this name in the test's folder. Returns its path. */
const char *write_blocky_llama(const char *name, sn_dtype dtype);

/* The parameters of the model that sn_lm_open() finds there. */
sn_dict *params_of_saved(const char *path);

#endif
