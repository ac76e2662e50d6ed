/* A tier's `compare` in the reports. */
#pragma once

#include "report/report.h"

json_t *comparison_json(const struct comparison *comparison);
/* Adds `proof`, the weakest of the tiers that were compared, if any was. */
void comparisons_add_json(json_t *root, const struct result *result);
/* What the outcome line of a job that went well says of that: " (unproved)", or nothing. */
const char *unproved_note(const struct report *report);
/* A line for each tier that was compared, with the key and the hint below it. */
void comparisons_print(FILE *out, const struct result *result);
