/* The findings of `audit` in words, each with advice. */
#pragma once

#include "commands/audit.h"
#include "report/report.h"
#include "report/table.h"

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
