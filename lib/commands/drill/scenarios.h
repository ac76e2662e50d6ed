/* Plays a scenario, with or without the plan's protection: concurrent clients read at a steady
 * rate, and are measured. */
#pragma once

#include "commands/drill/client.h"

struct drill_run {
    uint64_t reads, db_queries, worst_second, redis_reads, busiest_key_reads, turned_away,
        unanswered;
    double hit_rate, p50, p99;
};

/* The clients read on their own threads until readers_finish, which must follow. The same seed
 * gives each the same reads. */
bool readers_start(struct application *application, const struct traffic *traffic,
                   struct error *err);
bool readers_finish(struct application *application, struct drill_run *run, struct error *err);

#define SCENARIO_NAMES "cold-start stampede penetration avalanche hot-key outage"

enum scenario { COLD_START, STAMPEDE, PENETRATION, AVALANCHE, HOT_KEY, OUTAGE, SCENARIO_COUNT };

struct scenario_result {
    const char *name;
    struct drill_run unprotected, protected;
    struct names protections, advice;
    struct names assumed; /* what the protected readers had, though the plan does not show it */
    bool failed;
};

struct run_setup {
    struct traffic traffic;
    bool is_warmed;
    const char *channel; /* on which the hottest key is dropped now and then, or NULL */
    bool loses_cache;    /* for the middle third */
};

extern const struct names scenario_names;
/* Sets the tiers of `keys` for a run with no protection. `seconds` is how long it should take. */
struct run_setup scenario_prepare(enum scenario scenario, struct drill_keys *keys, double seconds);
/* Adds the plan's protections to that run and to `result`, with the fields that would add the
 * others. */
void scenario_protect(enum scenario scenario, struct drill_keys *keys, struct run_setup *setup,
                      struct scenario_result *result, struct arena *arena);
