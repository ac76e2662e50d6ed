/* Says whose keys are at stake when a plan does not fit. */
#pragma once

#include "source/source.h"

/* Completes a refusal for want of memory, with the largest patterns of keys that are not the plan's
 * and the way to go on. It reads a small sample of the fullest primary. Returns false. */
bool other_keys_explain(struct session *session, const struct sources *sources,
                        struct error *refusal);
