/* What the caller asked for, beside the plan. Zero, or NAN for a figure, is "not given". */
#pragma once

#include "base/units.h"
#include "core/encoder.h"
#include "core/shard.h"

struct job_options {
    const char *redis_url, *postgres_url;
    struct names plans, tiers;
    uint64_t seed;
    double deadline; /* by clock_now */
    struct shard shard;
    bool resume, yes;
    uint64_t sample;
};
