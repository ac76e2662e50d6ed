/* The findings of `audit` in words, each with advice. */
#pragma once

#include "commands/audit.h"

struct advice {
    const char *topic;
    struct shown finding;
    const char *action; /* NULL if all is well */
};

struct all_advice {
    struct advice on[8];
};

struct all_advice advice_for(const struct result *result);
