/* Chooses each key's TTL. Times are Unix seconds, and `now` is always passed in. */
#pragma once

#include "base/number_map.h"
#include "base/random.h"
#include "base/units.h"
#include "key/shard.h"
#include "ttl/calendar.h"

enum spread { SPREAD_UP, SPREAD_BOTH, SPREAD_DOWN };

struct ttl_rule {
    double base, min, max; /* max is NAN when unset */
    struct amount jitter;
    enum spread spread;
    int64_t hold_until;
    struct daily_windows avoid;
    const char *timezone;
    uint64_t max_expiries_per_second;
};

/* Whole seconds, both included; empty if `min` lies above the jitter's range. */
struct ttl_range {
    int64_t low, high;
};

struct ttl_range ttl_rule_range(const struct ttl_rule *rule);

/* Visits each of `width` slots once a lap, in steps near the golden ratio of the width. So no slot
 * is ever more than one ahead of another, and consecutive visits lie far apart. */
struct stride {
    uint64_t width, step, at;
};

struct stride stride_create(uint64_t width, struct random *random);
uint64_t stride_next(struct stride *stride);

struct schedule {
    const struct ttl_rule *rule;
    struct ttl_range range;
    struct shard shard;
    struct number_map *ledger; /* expiries in each second, shared by a run's tiers */
    struct calendar calendar;
    struct stride stride;
    bool pinned;        /* a rule names times, so keys expire at a time, not after a TTL */
    int64_t widened_by; /* seconds */
    int64_t first_open; /* no calendar index below this has room */
};

struct expiry {
    int64_t ttl;   /* seconds */
    int64_t at_ms; /* Unix milliseconds */
    bool pinned;
    bool is_endless; /* a copied key that has no TTL; the figures above are then 0 */
};

/* `keys` is how many expiries will be asked for; only max_expiries_per_second needs it.
 * `rule` and `ledger` must outlive the schedule. */
struct schedule schedule_create(const struct ttl_rule *rule, uint64_t keys, struct shard shard,
                                struct number_map *ledger, struct random *random, double now);
void schedule_free(struct schedule *schedule);
/* Fails with ERROR_PLAN, naming both fields, if the schedule needs a TTL over `max`. */
bool schedule_check(struct schedule *schedule, double now, struct error *err);
bool schedule_next(struct schedule *schedule, double now, struct expiry *expiry, struct error *err);
/* Whether a key that expires at `at` has under `ahead` left, or breaks hold_until or avoid. */
bool schedule_is_due(struct schedule *schedule, double at, double ahead, double now);
