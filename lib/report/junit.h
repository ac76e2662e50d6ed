#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* A JSON report as JUnit XML: a case for each plan, tier, filter, gate and scenario, and one for
 * the command as a whole, so that every failure shows as a failed case. */
void junit_render(struct buffer *out, const json_t *report);
