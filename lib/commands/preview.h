/* Looks at a plan's keys without writing them: `preview`, and the checks before a run. */
#pragma once

#include "bloom/filter.h"
#include "redis/observe.h"
#include "transfer/transfer.h"

bool command_preview(struct session *session, struct error *err);

/* Refuses a schedule that passes ttl.max, and a plan that is sure not to fit. Where Redis has a
 * memory limit, that means reading every query tier now, and a sample of every list. */
bool survey_before_writing(struct transfer *writing, const struct sources *sources,
                           const struct bloom_filters *filters,
                           const struct observation *observation, struct error *err);
