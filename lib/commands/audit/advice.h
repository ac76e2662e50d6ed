/* The findings of `audit` in words, each with advice, and the part of its report that is about
 * each primary or the dump. */
#pragma once

#include "commands/audit/health.h"
#include "commands/audit/result.h"
#include "report/report.h"

struct advice {
    const char *topic;
    struct shown finding;
    const char *action; /* NULL if all is well */
};

struct all_advice {
    struct advice on[8];
    size_t count;
};

struct all_advice advice_for(const struct result *result);
struct all_advice advice_for_pattern(const struct result *result,
                                     const struct audited_pattern *pattern);
json_t *advice_json(const struct advice *advice);
/* For a table of two columns. */
void advice_add_rows(struct table *table, const char *label, const struct advice *advice);

json_t *slow_commands_json(const struct slow_command *commands, size_t count,
                           const char *time_field);
/* Adds `primaries` or `dump`, and appends to the `advice` that `root` already has. */
void health_add_json(json_t *root, const struct server_health *health);
void health_print(FILE *out, const struct server_health *health);
