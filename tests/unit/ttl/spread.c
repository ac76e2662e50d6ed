/* Properties of the expiries that are chosen for keys which have one, over fixed seeds. */
#include "ttl/schedule.h"

#include "unit.h"
#include "wall_clock.h"

#include <sys/param.h>

enum { SEEDS = 10, KEYS = 10000, NOON = 1799582400 /* 2027-01-10T12:00:00Z */ };

/* The keys were written with one TTL over `seconds`, and are spread right afterwards. */
struct fill {
    double ttl, seconds;
    bool may_lengthen;
    uint64_t shards;
};

struct outcome {
    int64_t first, last;
    uint32_t densest;
    double most_added, most_taken;
    size_t unplaced, avoided;
};

static struct outcome spread(const struct ttl_rule *rule, struct fill fill, uint64_t seed) {
    struct random random = {seed};
    struct number_map ledger = {0};
    const double now = NOON + fill.seconds;
    struct spreader spreader =
        spreader_create(rule, (struct shard){.count = MAX(fill.shards, 1)}, &ledger, &random, now);
    struct outcome outcome = {INT64_MAX, .most_added = -(double)INFINITY};
    for (int i = 0; i < KEYS; i++) {
        const double meant = NOON + fill.ttl + fill.seconds * random_share(&random);
        const int64_t second = spreader_next(&spreader, meant, fill.may_lengthen, now);
        outcome.unplaced += second == 0;
        if (second == 0)
            continue;
        const uint32_t load = ++*number_map_at(&ledger, (uint64_t)second);
        outcome.densest = MAX(outcome.densest, load);
        outcome.first = MIN(outcome.first, second);
        outcome.last = MAX(outcome.last, second);
        outcome.most_added = fmax(outcome.most_added, (double)second + 0.5 - meant);
        outcome.most_taken = fmax(outcome.most_taken, meant - (double)second - 0.5);
        outcome.avoided += load == 1 && rule->avoid.count > 0 &&
                           wall_clock_is_in(rule->avoid, rule->timezone, second);
    }
    spreader_free(&spreader);
    number_map_free(&ledger);
    return outcome;
}

static struct ttl_rule with_jitter(double share) {
    return (struct ttl_rule){.min = 1, .jitter = {.value = share, .is_share = true}};
}

TEST(keys_expire_evenly_and_none_later) {
    static const double ttls[] = {300, HOUR, 6 * HOUR}, seconds[] = {0, 3, 100};
    const struct ttl_rule rule = with_jitter(0.2);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const struct fill fill = {ttls[seed % 3], seconds[seed / 3 % 3], .may_lengthen = true};
        const struct outcome outcome = spread(&rule, fill, seed);
        assert_int_equal(outcome.unplaced, 0);
        assert_true(outcome.most_added <= 0 && outcome.most_taken <= 0.2 * fill.ttl + 1);
        assert_true(outcome.densest <= 1.5 * ceil(KEYS / (0.2 * fill.ttl)));
    }
}

TEST(a_jitter_in_seconds_takes_at_most_half_of_a_short_ttl) {
    const struct ttl_rule rule = {.min = 1, .jitter = {.value = 600}};
    assert_int_equal(spread(&rule, (struct fill){.ttl = 60}, 1).first, NOON + 30);
    assert_int_equal(spread(&rule, (struct fill){.ttl = HOUR}, 1).first, NOON + HOUR - 600);
}

TEST(no_key_goes_below_min_and_one_that_is_there_is_left) {
    struct ttl_rule rule = with_jitter(0.5);
    rule.min = 80;
    assert_int_equal(spread(&rule, (struct fill){.ttl = 100}, 1).first, NOON + 80);
    assert_int_equal(spread(&rule, (struct fill){.ttl = 70}, 1).unplaced, KEYS);
}

TEST(the_limit_widens_the_range_downward_and_shards_share_it) {
    struct ttl_rule rule = with_jitter(0.01);
    rule.max_expiries_per_second = 20;
    for (uint64_t shards = 1; shards <= 4; shards *= 2) {
        const struct outcome outcome = spread(&rule, (struct fill){HOUR, .shards = shards}, shards);
        assert_int_equal(outcome.densest, 20 / shards);
        assert_int_equal(outcome.first, NOON + HOUR - KEYS / 20 * shards);
        assert_true(outcome.most_added <= 0);
    }
}

TEST(no_key_expires_in_a_window_to_avoid) {
    struct ttl_rule rule = with_jitter(0.2);
    rule.timezone = "UTC";
    for (int from = AT(12, 40); from <= AT(13, 0); from += 5) {
        rule.avoid = (struct daily_windows){&(struct daily_window){from, from + 10}, 1};
        const struct outcome outcome = spread(&rule, (struct fill){HOUR, .seconds = 30}, 1);
        assert_int_equal(outcome.avoided + outcome.unplaced, 0);
        assert_true(outcome.most_added <= 0 && outcome.densest <= 1.5 * KEYS / 720);
    }
}

TEST(only_hold_until_lengthens_and_only_a_key_that_allows_it) {
    struct ttl_rule rule = with_jitter(0.2);
    rule.hold_until = NOON + 2 * HOUR;
    const struct outcome held = spread(&rule, (struct fill){HOUR, .may_lengthen = true}, 1);
    assert_int_equal(held.first, rule.hold_until);
    assert_int_equal(held.last, rule.hold_until + 719);
    assert_true(spread(&rule, (struct fill){.ttl = HOUR}, 1).most_added <= 0);
    rule.hold_until = NOON + HOUR - 100;
    assert_int_equal(spread(&rule, (struct fill){.ttl = HOUR}, 1).first, rule.hold_until);
}

RUN_TESTS(CASE(keys_expire_evenly_and_none_later),
          CASE(a_jitter_in_seconds_takes_at_most_half_of_a_short_ttl),
          CASE(no_key_goes_below_min_and_one_that_is_there_is_left),
          CASE(the_limit_widens_the_range_downward_and_shards_share_it),
          CASE(no_key_expires_in_a_window_to_avoid),
          CASE(only_hold_until_lengthens_and_only_a_key_that_allows_it))
