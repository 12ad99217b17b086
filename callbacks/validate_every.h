/* How often a run validates by default, for the callback that asks and for the forecasts. */
#ifndef SN_CALLBACKS_VALIDATE_EVERY_H
#define SN_CALLBACKS_VALIDATE_EVERY_H

/* Scoring a sample costs a third of training on it. So training on three samples for each one that
 * is scored keeps validation to a tenth of the work. */
#define SN_TRAINING_OVER_SCORING_COST 3
#define SN_TRAINED_PER_SCORED 3

#define SN_MAX_DEFAULT_VALIDATIONS 20 /* about the most in a run */

#endif
