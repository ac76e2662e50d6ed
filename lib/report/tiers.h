/* The counts of a plan's tiers. */
#pragma once

#include "report/report.h"

/* A list of these ends with a NULL name. */
struct count_name {
    const char *name;
    enum count count;
    enum { SHOW_ALWAYS, SHOW_UNLESS_ZERO, SHOW_IN_JSON } shown;
};

/* Adds `totals`, `tiers` and `blooms`. */
void tiers_add_json(json_t *root, const struct result *result, const struct count_name *names);
void tiers_print(FILE *out, const struct result *result, const struct count_name *names);
/* "NAME: STATUS, WHAT in 1.9s" */
void print_headline(FILE *out, const struct report *report, const char *format, ...) PRINTF_LIKE(3);
