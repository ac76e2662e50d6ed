/* Steps and the check of memory both need the plan's size. A head start takes it from a headcount
 * of the largest query tier, so that Redis does not idle while that tier is read. */
#pragma once

#include "transfer/transfer.h"
#include "write/memory_fit.h"

/* Takes the headcount if a tier allows it, and then has read every other query tier. */
bool head_start_take(struct transfer *writing, bool must_fit, struct error *err);
/* `fit` holds the rest of the plan. Reads on until the rows so far, with a bound on those to come,
 * are sure to fit, and adds the tier's likely size. If that moment does not come, it drops the
 * source's headcount. */
bool head_start_add_to_fit(struct source *source, struct fit *fit, struct error *err);
