/* A whole run, as `sennit train` makes it. */
#include <sennit/trainer.h>
