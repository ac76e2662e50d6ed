#include "ttl/spread.h"

#include <math.h>

/* Keys come with expiries of their own, so an even sequence alone would still pile some up. The
 * emptiest of a few seconds is nearly as good as the emptiest of all. */
enum { CANDIDATES = 8, DAY = 86400 };

struct spreader spreader_create(const struct ttl_rule *rule, struct shard shard,
                                struct number_map *ledger, struct random *random, double now) {
    const uint64_t limit = rule->max_expiries_per_second;
    return (struct spreader){rule, ledger, limit > 0 ? MAX(limit / shard.count, 1) : 0,
                             calendar_create(rule->avoid, rule->timezone, (int64_t)now - 3600),
                             .phase = random_share(random)};
}

void spreader_free(struct spreader *spreader) {
    calendar_free(&spreader->calendar);
    number_map_free(&spreader->open_below);
}

static uint32_t load_at(struct spreader *spreader, int64_t index) {
    return number_map_get(spreader->ledger, (uint64_t)calendar_moment(&spreader->calendar, index));
}

/* The highest second from `index` down that has room, which may lie below `lowest`. */
static int64_t walk_down(struct spreader *spreader, int64_t index, int64_t lowest) {
    uint32_t *passed = number_map_at(&spreader->open_below, (uint64_t)index);
    while (index - *passed >= lowest && load_at(spreader, index - *passed) >= spreader->limit)
        ++*passed;
    return index - *passed;
}

int64_t spreader_next(struct spreader *spreader, double at, bool may_lengthen, double now) {
    const struct ttl_rule *rule = spreader->rule;
    struct calendar *calendar = &spreader->calendar;
    const double left = at - now, hold = (double)rule->hold_until;
    if (left > 3650.0 * DAY) /* as good as endless, and the calendar would have to reach there */
        return 0;
    const int64_t jitter = (int64_t)(rule->jitter.is_share ? rule->jitter.value * left
                                                           : fmin(rule->jitter.value, left / 2));
    /* The calendar numbers only the seconds outside `avoid`. */
    int64_t high = calendar_index(calendar, (int64_t)floor(at - 0.5) + 1) - 1;
    int64_t lowest = calendar_index(calendar, (int64_t)ceil(fmax(now + rule->min, hold)));
    if (hold > now && high < lowest) {
        if (may_lengthen)
            high = lowest + MAX(jitter, 1) - 1;
        else
            lowest = calendar_index(calendar, (int64_t)ceil(now + rule->min));
    }
    if (high < lowest)
        return 0;
    const int64_t width = MAX(MIN(jitter, high - lowest + 1), 1);
    int64_t best = 0;
    for (int i = 0; i < CANDIDATES; i++) {
        const int64_t index =
            high - (int64_t)(golden_share(spreader->phase, spreader->turns++) * (double)width);
        best = i == 0 || load_at(spreader, index) < load_at(spreader, best) ? index : best;
    }
    if (spreader->limit > 0 && load_at(spreader, best) >= spreader->limit) {
        const int64_t open = walk_down(spreader, high, lowest);
        best = open >= lowest ? open : best;
    }
    return calendar_moment(calendar, best);
}
