/* Properties of the TTL schedule, over fixed seeds. */
#include "ttl/schedule.h"

#include "unit.h"
#include "wall_clock.h"

enum { SEEDS = 10, NOON = 1799582400 /* 2027-01-10T12:00:00Z */ };

static struct error err;

/* One process: its tiers share the ledger. */
struct run {
    struct random random;
    struct shard shard;
    struct number_map ledger;
    double now, seconds_a_key;
};

/* What was handed out, counted apart from the schedule's own ledger. */
struct tally {
    struct number_map moments, ttls;
    int64_t first, last, shortest, longest, widened_by;
};

#define EMPTY_TALLY ((struct tally){.first = INT64_MAX, .shortest = INT64_MAX})

static void expiry_counts_free(struct tally *tally) {
    number_map_free(&tally->moments);
    number_map_free(&tally->ttls);
}

static struct run run_at(int64_t second, uint64_t seed) {
    struct run run = {.random = {seed}, .shard = WHOLE_PLAN};
    run.now = (double)second + random_share(&run.random);
    return run;
}

static struct ttl_rule rule_of(double base, double jitter, enum spread spread) {
    return (struct ttl_rule){
        .base = base, .min = 1, .max = NAN, .jitter = {jitter, true}, .spread = spread};
}

static void schedule_tier(struct run *run, const struct ttl_rule *rule, uint64_t keys,
                          struct tally *tally) {
    struct schedule schedule =
        schedule_create(rule, keys, run->shard, &run->ledger, &run->random, run->now);
    assert_true(schedule_check(&schedule, run->now, &err));
    for (uint64_t i = 0; i < keys; i++) {
        struct expiry expiry = {0};
        assert_true(schedule_next(&schedule, run->now, &expiry, &err));
        const int64_t moment = expiry.at_ms / 1000;
        assert_true(fabs((double)expiry.at_ms / 1000 - run->now - (double)expiry.ttl) <= 1);
        ++*number_map_at(&tally->moments, (uint64_t)moment);
        ++*number_map_at(&tally->ttls, (uint64_t)expiry.ttl);
        tally->first = MIN(tally->first, moment);
        tally->last = MAX(tally->last, moment);
        tally->shortest = MIN(tally->shortest, expiry.ttl);
        tally->longest = MAX(tally->longest, expiry.ttl);
        run->now += run->seconds_a_key;
    }
    tally->widened_by = schedule.widened_by;
    schedule_free(&schedule);
}

static struct tally schedule_alone(struct run run, const struct ttl_rule *rule, uint64_t keys) {
    struct tally tally = EMPTY_TALLY;
    schedule_tier(&run, rule, keys, &tally);
    number_map_free(&run.ledger);
    return tally;
}

static uint32_t peak(const struct number_map *counts) {
    uint32_t most = 0;
    for (size_t i = 0; i < counts->capacity; i++)
        most = MAX(most, counts->values[i]);
    return most;
}

static void expect_outside_windows(const struct tally *tally, const struct ttl_rule *rule) {
    for (size_t i = 0; rule->avoid.count > 0 && i < tally->moments.capacity; i++)
        if (tally->moments.values[i] > 0)
            assert_false(
                wall_clock_is_in(rule->avoid, rule->timezone, (int64_t)tally->moments.keys[i]));
}

/* Why the schedule is refused at NOON, or "". */
static struct shown refusal(const struct ttl_rule *rule, uint64_t keys) {
    struct number_map ledger = {0};
    struct schedule schedule =
        schedule_create(rule, keys, WHOLE_PLAN, &ledger, &(struct random){1}, NOON);
    const bool ok = schedule_check(&schedule, NOON, &err);
    assert_true(ok || err.kind == ERROR_PLAN);
    schedule_free(&schedule);
    return show("%s", ok ? "" : err.message);
}

TEST(ttls_fill_the_range_of_their_spread) {
    const struct {
        double base;
        struct amount jitter;
        enum spread spread;
        double min;
        int64_t low, high;
    } cases[] = {
        {3600, {0.1, true}, SPREAD_UP, 1, 3600, 3960},
        {3600, {0.1, true}, SPREAD_BOTH, 1, 3240, 3960},
        {3600, {0.1, true}, SPREAD_DOWN, 1, 3240, 3600},
        {3600, {90, false}, SPREAD_BOTH, 1, 3510, 3690},
        {3600, {0, true}, SPREAD_BOTH, 1, 3600, 3600},
        {100, {0.15, true}, SPREAD_UP, 1, 100, 115},
        {10, {0.25, true}, SPREAD_BOTH, 1, 8, 12},
        {60, {1, true}, SPREAD_DOWN, 1, 1, 60},
        {60, {1, true}, SPREAD_DOWN, 45, 45, 60},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct ttl_rule rule = rule_of(cases[i].base, 0, cases[i].spread);
        rule.jitter = cases[i].jitter;
        rule.min = cases[i].min;
        struct tally tally = schedule_alone(run_at(NOON, i), &rule, 1000);
        assert_int_equal(tally.shortest, cases[i].low);
        assert_int_equal(tally.longest, cases[i].high);
        assert_int_equal(tally.ttls.count, cases[i].high - cases[i].low + 1);
        expiry_counts_free(&tally);
    }
}

TEST(no_ttl_gets_much_more_than_its_share) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct run run = run_at(NOON, seed);
        const uint64_t width = 1 + random_below(&run.random, 1000),
                       keys = 1 + random_below(&run.random, 5000);
        struct ttl_rule rule = rule_of(3600, 0, SPREAD_UP);
        rule.jitter = (struct amount){(double)width - 1, false};
        run.seconds_a_key = 0.01;
        struct tally tally = schedule_alone(run, &rule, keys);
        assert_in_range(peak(&tally.ttls), 1, keys / width + 3);
        expiry_counts_free(&tally);
    }
}

TEST(neighbours_lie_a_quarter_of_the_range_apart) {
    struct random random = {1};
    for (uint64_t width = 7; width < 5000; width++) {
        struct stride stride = stride_create(width, &random);
        for (int i = 0; i < 20; i++) {
            const uint64_t one = stride_next(&stride), next = stride_next(&stride);
            assert_in_range(MAX(one, next) - MIN(one, next), width / 4, width - 1);
        }
    }
}

TEST(the_seed_decides_the_ttls) {
    const struct ttl_rule rule = rule_of(DAY, 0.5, SPREAD_UP);
    struct tally one = schedule_alone(run_at(NOON, 1), &rule, 1),
                 again = schedule_alone(run_at(NOON, 1), &rule, 1),
                 other = schedule_alone(run_at(NOON, 2), &rule, 1);
    assert_int_equal(one.shortest, again.shortest);
    assert_int_not_equal(one.shortest, other.shortest);
    expiry_counts_free(&one);
    expiry_counts_free(&again);
    expiry_counts_free(&other);
}

TEST(hold_until_moves_the_whole_range) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct ttl_rule rule = rule_of(HOUR, 0.1, SPREAD_UP);
        rule.hold_until = NOON + (seed % 2 ? DAY : HOUR + 180); /* past the range, or inside it */
        struct tally tally = schedule_alone(run_at(NOON, seed), &rule, 3600);
        assert_int_equal(tally.first, rule.hold_until);
        assert_int_equal(tally.last, rule.hold_until + 359);
        assert_int_equal(peak(&tally.moments), 10);
        expiry_counts_free(&tally);
    }
}

TEST(a_hold_that_has_passed_changes_nothing) {
    struct ttl_rule rule = rule_of(HOUR, 0.1, SPREAD_UP);
    rule.hold_until = NOON - 1;
    struct tally tally = schedule_alone(run_at(NOON, 1), &rule, 361);
    assert_int_equal(tally.shortest, 3600);
    assert_int_equal(tally.longest, 3960);
    expiry_counts_free(&tally);
}

/* Each range of 20 minutes begins 10 minutes before its window opens. */
TEST(expiries_step_over_a_window_and_keep_their_spread) {
    const struct {
        const char *zone;
        struct daily_window window;
        int64_t opens, lasts;
    } cases[] = {
        {"Asia/Shanghai", {AT(20, 0), AT(22, 0)}, utc(2027, 1, 10, 12, 0), 2 * HOUR},
        {"Asia/Kathmandu", {AT(23, 0), AT(1, 0)}, utc(2027, 1, 10, 17, 15), 2 * HOUR},
        {"Europe/Berlin", {AT(1, 0), AT(4, 0)}, utc(2027, 3, 28, 0, 0), 2 * HOUR},
        {"Europe/Berlin", {AT(1, 0), AT(4, 0)}, utc(2027, 10, 30, 23, 0), 4 * HOUR},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct daily_window window = cases[i].window;
        struct ttl_rule rule = rule_of(6000, 0.2, SPREAD_UP);
        rule.avoid = (struct daily_windows){&window, 1};
        rule.timezone = cases[i].zone;
        struct run run = run_at(0, i);
        run.now = (double)(cases[i].opens - 6600);
        struct tally tally = schedule_alone(run, &rule, 6000);
        expect_outside_windows(&tally, &rule);
        assert_int_equal(tally.first, cases[i].opens - 600);
        assert_int_equal(tally.last, cases[i].opens + cases[i].lasts + 599);
        assert_int_equal(peak(&tally.moments), 5);
        expiry_counts_free(&tally);
    }
}

TEST(the_range_widens_just_enough_for_the_limit) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct ttl_rule rule = rule_of(1000, 0.1, SPREAD_UP);
        rule.max_expiries_per_second = 10;
        struct tally roomy = schedule_alone(run_at(NOON, seed), &rule, 500),
                     crowded = schedule_alone(run_at(NOON, seed), &rule, 5000);
        assert_int_equal(roomy.widened_by, 0);
        assert_int_equal(peak(&roomy.moments), 5);
        assert_int_equal(crowded.widened_by, 400);
        assert_int_equal(peak(&crowded.moments), 10);
        assert_int_equal(crowded.shortest, 1000);
        assert_int_equal(crowded.longest, 1499);
        expiry_counts_free(&roomy);
        expiry_counts_free(&crowded);
    }
}

TEST(tiers_share_the_limit) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct run run = run_at(NOON, seed);
        struct tally tally = EMPTY_TALLY;
        for (int tier = 0; tier < 3; tier++) {
            struct ttl_rule rule = rule_of(1000 + tier * 20, 0.1, SPREAD_UP);
            rule.max_expiries_per_second = 10;
            schedule_tier(&run, &rule, 900, &tally);
        }
        assert_int_equal(peak(&tally.moments), 10);
        assert_in_range(tally.longest, 1269, 1272); /* 2,700 keys need 270 seconds */
        number_map_free(&run.ledger);
        expiry_counts_free(&tally);
    }
}

TEST(shards_add_up_to_the_limit) {
    const uint64_t limits[] = {1, 3, 4, 10};
    for (size_t i = 0; i < LENGTH(limits); i++) {
        struct ttl_rule rule = rule_of(1000, 0.1, SPREAD_UP);
        rule.max_expiries_per_second = limits[i];
        struct tally tally = EMPTY_TALLY;
        for (uint64_t shard = 0; shard < 4; shard++) {
            struct run run = run_at(NOON + (int64_t)shard * 7, shard);
            run.shard = (struct shard){shard, 4};
            schedule_tier(&run, &rule, 600, &tally);
            number_map_free(&run.ledger);
        }
        assert_int_equal(peak(&tally.moments), limits[i]);
        assert_in_range(tally.longest, 1000, 1004 + 2400 / limits[i]);
        expiry_counts_free(&tally);
    }
}

TEST(max_names_the_rule_that_breaks_it) {
    struct ttl_rule plain = rule_of(HOUR, 0.1, SPREAD_UP);
    plain.max = 2 * HOUR;
    assert_shown(refusal(&plain, 1000000), "");

    struct ttl_rule held = plain;
    held.hold_until = NOON + 3 * HOUR;
    assert_shown(refusal(&held, 1),
                 "ttl.hold_until needs TTLs of up to 3h5m59s, which is over ttl.max, 2h");

    struct ttl_rule avoiding = plain;
    avoiding.avoid = (struct daily_windows){&(struct daily_window){AT(13, 0), AT(14, 0)}, 1};
    avoiding.timezone = "UTC";
    assert_shown(refusal(&avoiding, 1),
                 "ttl.avoid needs TTLs of up to 2h5m59s, which is over ttl.max, 2h");

    struct ttl_rule limited = plain;
    limited.max_expiries_per_second = 1;
    assert_shown(refusal(&limited, 3601), "");
    assert_shown(refusal(&limited, 3602),
                 "ttl.max_expiries_per_second needs TTLs of up to 2h1s, which is over ttl.max, 2h");
}

TEST(max_holds_for_keys_that_were_not_announced) {
    struct ttl_rule rule = rule_of(100, 0, SPREAD_UP);
    rule.max = 109;
    rule.max_expiries_per_second = 1;
    struct number_map ledger = {0};
    struct schedule schedule =
        schedule_create(&rule, 1, WHOLE_PLAN, &ledger, &(struct random){1}, NOON);
    struct expiry expiry = {0};
    for (int64_t ttl = 100; ttl <= 109; ttl++) {
        assert_true(schedule_next(&schedule, NOON, &expiry, &err));
        assert_int_equal(expiry.ttl, ttl);
    }
    assert_false(schedule_next(&schedule, NOON, &expiry, &err));
    schedule_free(&schedule);
    number_map_free(&ledger);
}

/* Bits 0 to 2 of the seed switch the rules on, so every combination has many rounds. */
TEST(the_rules_hold_together_while_time_passes) {
    const int64_t eves[] = {NOON, utc(2027, 3, 27, 22, 0), utc(2027, 10, 30, 22, 0)};
    for (uint64_t seed = 0; seed < 120; seed++) {
        struct random random = {seed};
        const int64_t start = eves[seed % LENGTH(eves)];
        const int from = (AT(23, 0) + (int)random_below(&random, 300)) % AT(24, 0);
        struct daily_window window = {from,
                                      (from + 1 + (int)random_below(&random, 900)) % AT(24, 0)};
        struct ttl_rule rule = rule_of(600 + (double)random_below(&random, 3 * HOUR), 0.2,
                                       (enum spread)random_below(&random, 3));
        rule.max = 2 * DAY;
        rule.timezone = "Europe/Berlin";
        rule.hold_until = seed & 1 ? start + (int64_t)random_below(&random, 5 * HOUR) : 0;
        rule.avoid = (struct daily_windows){&window, seed & 2 ? 1 : 0};
        rule.max_expiries_per_second = seed & 4 ? 1 + random_below(&random, 4) : 0;

        struct tally tally = EMPTY_TALLY;
        for (uint64_t shard = 0; shard < 2; shard++) {
            struct run run = run_at(start, random_next(&random));
            run.shard = (struct shard){shard, 2};
            run.seconds_a_key = random_share(&random) / 10;
            schedule_tier(&run, &rule, 700, &tally);
            schedule_tier(&run, &rule, 300, &tally);
            number_map_free(&run.ledger);
        }
        assert_true(tally.first >= rule.hold_until);
        assert_in_range(tally.shortest, (int64_t)(rule.base * (rule.spread == SPREAD_UP ? 1 : 0.8)),
                        tally.longest);
        assert_in_range(tally.longest, tally.shortest, 2 * DAY);
        expect_outside_windows(&tally, &rule);
        if (rule.max_expiries_per_second > 0)
            assert_in_range(peak(&tally.moments), 1, rule.max_expiries_per_second);
        expiry_counts_free(&tally);
    }
}

TEST(a_key_is_due_if_it_expires_soon_or_against_a_rule) {
    struct ttl_rule rule = rule_of(HOUR, 0.1, SPREAD_UP);
    rule.hold_until = NOON + HOUR;
    rule.avoid = (struct daily_windows){&(struct daily_window){AT(20, 0), AT(22, 0)}, 1};
    rule.timezone = "UTC";
    struct number_map ledger = {0};
    struct schedule schedule =
        schedule_create(&rule, 1, WHOLE_PLAN, &ledger, &(struct random){1}, NOON);
    const struct {
        double left, ahead;
        bool is_due;
    } cases[] = {
        {HOUR - 1, 0, true},         {HOUR, 0, false},         {2 * HOUR - 1, 2 * HOUR, true},
        {2 * HOUR, 2 * HOUR, false}, {8 * HOUR - 1, 0, false}, {8 * HOUR, 0, true},
        {10 * HOUR - 1, 0, true},    {10 * HOUR, 0, false},    {30 * DAY + 9 * HOUR, 0, true},
        {INFINITY, 0, false}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(schedule_is_due(&schedule, NOON + cases[i].left, cases[i].ahead, NOON),
                         cases[i].is_due);
    schedule_free(&schedule);
}

RUN_TESTS(CASE(ttls_fill_the_range_of_their_spread), CASE(no_ttl_gets_much_more_than_its_share),
          CASE(neighbours_lie_a_quarter_of_the_range_apart), CASE(the_seed_decides_the_ttls),
          CASE(hold_until_moves_the_whole_range), CASE(a_hold_that_has_passed_changes_nothing),
          CASE(expiries_step_over_a_window_and_keep_their_spread),
          CASE(the_range_widens_just_enough_for_the_limit), CASE(tiers_share_the_limit),
          CASE(shards_add_up_to_the_limit), CASE(max_names_the_rule_that_breaks_it),
          CASE(max_holds_for_keys_that_were_not_announced),
          CASE(the_rules_hold_together_while_time_passes),
          CASE(a_key_is_due_if_it_expires_soon_or_against_a_rule))
