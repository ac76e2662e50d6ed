/* `preview --traffic`: which of a capture's reads the plan's keys would serve. */
#pragma once

#include "write/dry_run.h"

enum { COLD_PATTERNS_KEPT = 10 };

/* Each figure counts reads. An MGET has one for each of its keys. */
struct traffic_forecast {
    uint32_t database;
    uint64_t reads;
    uint64_t plan_reads; /* of keys in `database` that fit a tier's template, listed or not */
    uint64_t served, by_markers, by_filters;
    uint64_t of_other_databases, of_other_shards;
    uint64_t *served_after_step, *served_by_tier; /* by tiers' keys alone, as is `served` */
    struct cold_pattern {
        struct slice glob;
        uint64_t reads, plan_reads;
    } cold[COLD_PATTERNS_KEPT];
    size_t cold_count;
};

/* Without --traffic, the functions below do nothing. */
struct traffic_replay {
    struct session *session;
    struct spool reads;        /* each a database's number and a key */
    struct number_map writers; /* from a name's hash to the step and tier that write it */
    size_t step;               /* the one whose keys the dry run is giving */
};

/* Takes in the whole capture, if there is one. Call it before any slow work: a MONITOR that feeds
 * a pipe which nobody reads piles up its output in Redis's memory. */
bool traffic_replay_open(struct traffic_replay *replay, struct session *session, struct error *err);
/* Learns the keys that the dry run gives from here on. */
void traffic_replay_follow(struct traffic_replay *replay, struct dry_run *dry_run);
/* Sets `*forecast`, which lives in the result, unless there is no capture. */
bool traffic_replay_finish(struct traffic_replay *replay, const struct sources *sources,
                           const struct traffic_forecast **forecast, struct error *err);
void traffic_replay_close(struct traffic_replay *replay);
