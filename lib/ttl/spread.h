/* Chooses new expiries for keys that have one already, so that they do not expire together. No key
 * lives longer than it would have, except to reach hold_until. Times are Unix seconds. */
#pragma once

#include "ttl/schedule.h"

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
