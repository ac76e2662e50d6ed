/* The part of `audit`'s report that is about each primary, or about the dump. */
#pragma once

#include "commands/audit_vitals.h"
#include "report/report.h"

json_t *slow_commands_json(const struct slow_command *commands, size_t count,
                           const char *time_field);
/* Adds `primaries` or `dump`, and appends to the `advice` that `root` already has. */
void vitals_add_json(json_t *root, const struct vitals *vitals);
void vitals_print(FILE *out, const struct vitals *vitals);
