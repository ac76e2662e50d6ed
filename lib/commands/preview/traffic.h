/* Finds which of a capture's reads the plan's keys would serve. Without --traffic, its functions do
 * nothing. */
#pragma once

#include "commands/run/run.h"

/* Takes in the whole capture, and leaves `*forecast` NULL if there is none. It lives in the result.
 * Call this before any slow work: a MONITOR that feeds a pipe which nobody reads piles up its
 * output in Redis's memory. */
bool traffic_open(struct traffic_forecast **forecast, struct session *session, struct error *err);
/* Learns the keys that the dry run gives from here on. */
void traffic_follow(struct traffic_forecast *forecast, struct dry_run *dry_run);
/* Counts the reads, and gives the forecast to the result. */
bool traffic_finish(struct traffic_forecast *forecast, const struct sources *sources,
                    struct error *err);
void traffic_close(struct traffic_forecast *forecast);

/* `root` has its steps and tiers already. */
void traffic_add_json(json_t *root, const struct rollout_result *own);
void traffic_print(FILE *out, const struct rollout_result *own, const struct result *result);
