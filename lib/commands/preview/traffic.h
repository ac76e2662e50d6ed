/* Finds which of a capture's reads the plan's keys would serve. Without --traffic, its functions do
 * nothing. */
#pragma once

#include "commands/run/run.h"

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
/* `root` has its steps and tiers already. */
void traffic_add_json(json_t *root, const struct rollout_result *own);
void traffic_print(FILE *out, const struct rollout_result *own, const struct result *result);
