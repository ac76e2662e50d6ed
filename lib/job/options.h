/* What the caller asked for, beside the plan. Zero is "not given". */
#pragma once

#include "base/units.h"
#include "core/encoder.h"
#include "core/shard.h"

struct result;

struct job_options {
    const char *redis_url, *postgres_url;
    struct names plans, tiers;
    uint64_t seed;
    double deadline; /* by clock_now */
    struct shard shard;
    bool resume, yes;
    uint64_t sample, top, max_keys_per_second, max_expiries_per_second;
    const char *match, *from;
    double every, over, again, window, jitter;
    /* Follows each pass of refresh --every. `err` is NULL if it went well. */
    void (*after_pass)(const void *context, const struct result *result, const struct error *err,
                       double seconds);
    const void *context;
};
