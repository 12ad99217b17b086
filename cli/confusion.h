/* A classifier's confusion matrix, and what it says of each class. */
#ifndef SENNIT_CLI_CONFUSION_H
#define SENNIT_CLI_CONFUSION_H

#include "cli/cli.h"

#define WIDEST_MATRIX 24 /* classes; with more, the commonest confusions are listed */
#define LISTED_CONFUSIONS 20

typedef struct confusion {
    const char *const *labels; /* [classes] */
    int64_t classes;
    const double *counts; /* [true class, said class] */
} confusion;

/* A share of nothing is NaN. */
typedef struct class_scores {
    double records, precision, recall, f1;
} class_scores;

class_scores scores_of(confusion matrix, int64_t class);
const char *share_text(sn_ctx *cx, double share); /* "0.912", or "-" for NaN */

/* The places in `counts` of the largest mistakes, largest first, ending with -1. */
const int64_t *commonest_confusions(sn_ctx *cx, confusion matrix);

/* What `sennit eval` prints of the results of sn_evaluate(). */
void print_classes(sn_ctx *cx, const args *call, sn_module *model, const sn_dict *results);

#endif
