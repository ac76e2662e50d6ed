/* What happens in each scenario, with and without the plan's protection. */
#pragma once

#include "commands/drill/traffic.h"

#define SCENARIO_NAMES "cold-start stampede penetration avalanche hot-key outage"

enum scenario { COLD_START, STAMPEDE, PENETRATION, AVALANCHE, HOT_KEY, OUTAGE, SCENARIO_COUNT };

struct scenario_result {
    const char *name;
    struct drill_run unprotected, protected;
    const char *protections[3], *advice[3];
    const char *assumed[2]; /* what the protected readers had, though the plan does not show it */
    size_t protection_count, advice_count, assumed_count;
    bool failed;
};

struct run_setup {
    struct traffic traffic;
    bool is_warmed, needs_filter;
    const char *channel; /* on which the hottest key is dropped now and then, or NULL */
    bool loses_cache;    /* for the middle third */
};

const char *scenario_name(enum scenario scenario);
/* Sets the tiers of `keys` for one run. `seconds` is how long a run should take. */
struct run_setup scenario_prepare(enum scenario scenario, bool is_protected,
                                  struct drill_keys *keys, double seconds);
/* Names the protections that were in play, and the plan's fields that would add the others. */
void scenario_describe(enum scenario scenario, const struct drill_keys *keys,
                       struct scenario_result *result);
