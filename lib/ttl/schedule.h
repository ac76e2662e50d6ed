/* Chooses each key's TTL. Times are Unix seconds, and `now` is always passed in. */
#pragma once

#include "base/error.h"
#include "base/number_map.h"
#include "base/random.h"
#include "base/units.h"
#include "key/shard.h"

/* Numbers the seconds outside some daily windows, so that expiries can be spread evenly over them.
 * With a window from 09:00 to 10:00, if 08:59:59 is number 7, then 10:00:00 is number 8. */
enum { MINUTES_A_DAY = 1440 };

/* Minutes after local midnight; `to` is not included, and is below `from` across midnight. */
struct daily_window {
    int from, to;
};

struct daily_windows {
    struct daily_window *at;
    size_t count;
};

bool daily_windows_cover(const struct daily_windows *windows, int minute);

struct calendar {
    struct daily_windows windows;
    const char *timezone;
    int64_t known_until, free_seconds;
    struct free_run {
        int64_t start, end, index;
    } * runs;
    size_t run_count, run_capacity;
};

/* Moments are Unix seconds from `origin` on. The windows must leave part of the day free.
 * With windows, calls change TZ for a moment, so they belong on one thread. */
struct calendar calendar_create(struct daily_windows windows, const char *timezone, int64_t origin);
void calendar_free(struct calendar *calendar);
/* The number of the first free second at or after `moment`. */
int64_t calendar_index(struct calendar *calendar, int64_t moment);
int64_t calendar_moment(struct calendar *calendar, int64_t index);
bool calendar_avoids(struct calendar *calendar, int64_t moment);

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

/* Predicts and counts how many of a run's keys expire before the run ends. */
/* Of `keys` that are written evenly from `from` to `to`, those that will have expired at `end`.
 * Times are Unix seconds. Daily windows are left out. */
double expired_forecast(const struct ttl_rule *rule, double keys, double from, double to,
                        double end);

/* Counts an expiry in the map, rounded up by at most 1/256 of its TTL to keep the map small. */
void expired_note(struct number_map *expiries, const struct expiry *expiry);
uint64_t expired_count(const struct number_map *expiries, double now);

/* Chooses new expiries for keys that have one already, so that they do not expire together. No key
 * lives longer than it would have, except to reach hold_until. */
struct spreader {
    const struct ttl_rule *rule;
    struct number_map *ledger; /* expiries in each second, shared by a run's tiers */
    uint64_t limit;            /* of those in one second; 0 is none */
    struct calendar calendar;
    struct number_map open_below; /* from a full second to a lower one that may have room */
    double phase;
    uint64_t turns;
};

/* `rule` and `ledger` must outlive it. */
struct spreader spreader_create(const struct ttl_rule *rule, struct shard shard,
                                struct number_map *ledger, struct random *random, double now);
void spreader_free(struct spreader *spreader);
/* Returns the second in whose middle a key that expires `at` should expire instead, or 0 if no
 * second suits the rule. */
int64_t spreader_next(struct spreader *spreader, double at, bool may_lengthen, double now);
