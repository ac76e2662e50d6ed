/* The findings of `audit` in words, each with advice. */
#pragma once

#include "commands/audit.h"

enum topic {
    TOPIC_EXPIRIES,
    TOPIC_NO_TTL,
    TOPIC_BIGGEST,
    TOPIC_MEMORY,
    TOPIC_EVICTIONS,
    TOPIC_HIT_RATE,
    TOPIC_LATENCY,
    TOPIC_SLOW_LOG,
    TOPIC_COUNT
};

struct advice {
    const char *topic;
    struct shown finding;
    const char *action; /* NULL if all is well */
};

struct advice advice_on(enum topic topic, const struct result *result);
