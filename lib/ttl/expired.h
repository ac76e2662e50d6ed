/* Predicts and counts how many of a run's keys expire before the run ends. */
#pragma once

#include "ttl/schedule.h"

/* Of `keys` that are written evenly from `from` to `to`, those that will have expired at `end`.
 * Times are Unix seconds. Daily windows are left out. */
double expired_forecast(const struct ttl_rule *rule, double keys, double from, double to,
                        double end);

/* Counts an expiry in the map, rounded up by at most 1/256 of its TTL to keep the map small. */
void expired_note(struct number_map *expiries, const struct expiry *expiry);
uint64_t expired_count(const struct number_map *expiries, double now);
