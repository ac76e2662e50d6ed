/* A tier's `compare` in the reports. */
#pragma once

#include "report/report.h"

json_t *comparison_json(const struct comparison *comparison);
/* A line for each tier that was compared, with the key and the hint below it. */
void comparisons_print(FILE *out, const struct result *result);
