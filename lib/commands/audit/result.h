/* What `audit` found. */
#pragma once

#include "commands/audit/health.h"
#include "commands/audit/patterns.h"
#include "stats/ranking.h"
#include "ttl/cliffs.h"

/* For a cliff that is no one pattern's. */
#define GENERAL_REMEDY "add jitter where the keys are written"

struct audit_result {
    bool is_done, sizes_are_denied, types_are_denied;
    uint64_t scanned, no_ttl;
    double scale; /* with --sample, how many keys each scanned one stands for */
    struct audited_patterns by_pattern;
    struct cliff cliffs[CLIFFS_KEPT];
    size_t cliff_count;
    struct ranking biggest;
    struct server_health health;
};
