/* The patterns in the report of `audit`. */
#pragma once

#include "report/report.h"

/* Adds `patterns` and `other_patterns`. */
void audit_patterns_add_json(json_t *root, const struct result *result);
void audit_patterns_print(FILE *out, const struct result *result);
