/* A plan's `gate` section. NAN stands for a limit that is off. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum health {
    HEALTH_MEMORY,
    HEALTH_EVICTIONS,
    HEALTH_CLIENTS,
    HEALTH_CPU,
    HEALTH_LATENCY,
    HEALTH_REPLICA_LAG,
    HEALTH_DB_ACTIVE,
    HEALTH_DB_TPS,
    HEALTH_COUNT
};

enum no_traffic_policy { NO_TRAFFIC_AUTO, NO_TRAFFIC_PASS, NO_TRAFFIC_FAIL };

enum gate_scope { SCOPE_SERVER, SCOPE_PLAN }; /* whose reads make the hit rate */

struct gate_rule {
    enum gate_scope scope;
    double min_coverage, min_hit_rate, max_hit_rate_drop;
    bool allows_deletes; /* the plan leaves min_coverage to its default */
    double window, wait;
    uint64_t min_lookups;
    enum no_traffic_policy on_no_traffic;
    double ceilings[HEALTH_COUNT];
};
