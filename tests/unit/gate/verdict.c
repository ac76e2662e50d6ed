#include "gate/verdict.h"

#include "unit.h"

#define OFF ((double)NAN)

struct scene {
    struct gate_rule rule;
    struct gate_context context;
    struct gate_reading reading;
};

/* The default gate, and a healthy Redis with 1,000 lookups. */
static struct scene scene_at(enum gate_moment moment, double baseline) {
    struct scene scene = {.rule = {.min_coverage = 0.95,
                                   .min_hit_rate = OFF,
                                   .max_hit_rate_drop = OFF,
                                   .min_lookups = 100},
                          .context = {.moment = moment, .baseline = baseline, .step_floor = OFF},
                          .reading = {.seconds = 5, .lookups = 1000, .coverage = 1}};
    for (size_t i = 0; i < HEALTH_COUNT; i++)
        scene.rule.ceilings[i] = OFF;
    return scene;
}

static struct gate_check judge(struct scene scene, uint64_t hits) {
    scene.reading.hits = hits;
    return gate_judge(&scene.rule, &scene.context, &scene.reading);
}

static void expect_threshold(struct scene scene, uint64_t fewest_hits, const char *reason) {
    const struct gate_check enough = judge(scene, fewest_hits),
                            short_by_one = judge(scene, fewest_hits - 1);
    assert_int_equal(enough.verdict, VERDICT_PASS);
    assert_int_equal(enough.objection, OBJECTION_NONE);
    assert_int_equal(short_by_one.verdict, VERDICT_FAIL);
    assert_int_equal(short_by_one.objection, OBJECTION_HIT_RATE);
    assert_shown(short_by_one.reason, reason);
}

TEST(a_cold_cache_passes_before_the_first_step) {
    struct scene scene = scene_at(BEFORE_FIRST_STEP, OFF);
    scene.rule.min_hit_rate = 0.8;
    assert_int_equal(judge(scene, 0).verdict, VERDICT_PASS);
    assert_near(judge(scene, 410).hit_rate, 0.41);
}

TEST(a_later_step_needs_two_points_over_the_baseline) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, 0.41);
    scene.rule.min_hit_rate = 0.8;
    expect_threshold(
        scene, 430,
        "live hit rate 42.9% over 5s (1,000 lookups) is below 80%, and was 41% before warming");
}

TEST(a_rate_at_the_floor_needs_no_rise) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, 0.9);
    scene.rule.min_hit_rate = 0.8;
    expect_threshold(
        scene, 800,
        "live hit rate 79.9% over 5s (1,000 lookups) is below 80%, and was 90% before warming");
}

TEST(traffic_that_starts_late_gives_the_baseline) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, OFF);
    scene.rule.min_hit_rate = 0.8;
    assert_int_equal(judge(scene, 100).verdict, VERDICT_PASS);
}

TEST(the_floor_is_strict_once_all_keys_are_written) {
    struct scene scene = scene_at(ALL_KEYS_WRITTEN, 0);
    scene.rule.min_hit_rate = 0.8;
    expect_threshold(
        scene, 800,
        "live hit rate 79.9% over 5s (1,000 lookups) is below 80%, and was 0% before warming");
}

TEST(a_steps_own_floor_is_strict) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, 0);
    scene.context.step_floor = 0.4;
    expect_threshold(
        scene, 400,
        "live hit rate 39.9% over 5s (1,000 lookups) is below the step's min_hit_rate, 40%");
}

TEST(a_drop_is_in_points_below_the_baseline) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, 0.9);
    scene.rule.max_hit_rate_drop = 0.05;
    expect_threshold(scene, 850,
                     "live hit rate 84.9% over 5s (1,000 lookups) dropped by more than "
                     "max_hit_rate_drop, 5%, and was 90% before warming");
}

TEST(too_few_lookups_give_no_rate) {
    const struct {
        enum no_traffic_policy policy;
        bool traffic_began;
        enum objection objection;
    } cases[] = {
        {NO_TRAFFIC_AUTO, false, OBJECTION_NONE},    {NO_TRAFFIC_AUTO, true, OBJECTION_TRAFFIC},
        {NO_TRAFFIC_PASS, false, OBJECTION_NONE},    {NO_TRAFFIC_PASS, true, OBJECTION_NONE},
        {NO_TRAFFIC_FAIL, false, OBJECTION_TRAFFIC}, {NO_TRAFFIC_FAIL, true, OBJECTION_TRAFFIC},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct scene scene = scene_at(ALL_KEYS_WRITTEN, OFF);
        scene.rule.min_hit_rate = 0.8;
        scene.rule.on_no_traffic = cases[i].policy;
        scene.context.traffic_began = cases[i].traffic_began;
        scene.reading.lookups = 99;
        const struct gate_check check = judge(scene, 0);
        assert_int_equal(check.verdict, VERDICT_NO_TRAFFIC);
        assert_int_equal(check.objection, cases[i].objection);
        assert_true(isnan(check.hit_rate));
        scene.reading.lookups = 100;
        assert_int_equal(judge(scene, 100).verdict, VERDICT_PASS);
        scene.reading.lookups = scene.rule.min_lookups = 0;
        assert_int_equal(judge(scene, 0).verdict, VERDICT_NO_TRAFFIC);
    }
}

TEST(coverage_needs_no_traffic) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, OFF);
    scene.reading.lookups = 0;
    scene.reading.coverage = 0.95;
    assert_int_equal(judge(scene, 0).objection, OBJECTION_NONE);
    scene.reading.coverage = OFF;
    assert_int_equal(judge(scene, 0).objection, OBJECTION_NONE);
    scene.reading.coverage = 0.949;
    assert_int_equal(judge(scene, 0).verdict, VERDICT_FAIL);
    assert_int_equal(judge(scene, 0).objection, OBJECTION_COVERAGE);
    assert_shown(
        judge(scene, 0).reason,
        "coverage 94.9% is below min_coverage, 95%: Redis has lost keys that this run wrote");
}

TEST(deletes_may_take_half_unless_the_plan_or_redis_says_otherwise) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, OFF);
    scene.reading.coverage = 0.5;
    for (int bits = 0; bits < 4; bits++) {
        scene.rule.allows_deletes = bits & 1;
        scene.reading.is_undisturbed = bits & 2;
        assert_int_equal(judge(scene, 0).objection,
                         bits == 3 ? OBJECTION_NONE : OBJECTION_COVERAGE);
    }
    scene.reading.coverage = 0.499;
    assert_int_equal(judge(scene, 0).objection, OBJECTION_COVERAGE);
}

TEST(keys_that_were_warm_excuse_no_final_floor) {
    struct scene scene = scene_at(BEFORE_KEY_STEP, 0.5);
    scene.rule.min_hit_rate = 0.8;
    scene.context.was_warm = true;
    assert_int_equal(judge(scene, 500).verdict, VERDICT_PASS);
    scene.context.moment = ALL_KEYS_WRITTEN;
    assert_int_equal(judge(scene, 500).verdict, VERDICT_FAIL);
}

TEST(each_ceiling_may_be_reached_but_not_passed) {
    const struct {
        double ceiling, over;
        const char *reason;
    } cases[HEALTH_COUNT] = {
        [HEALTH_MEMORY] = {0.7, 0.71, "Redis's memory use, 71%, is over max_memory, 70%"},
        [HEALTH_EVICTIONS] = {0, 0.2,
                              "evictions a second, 0.2, is over max_evictions_per_second, 0"},
        [HEALTH_CLIENTS] = {50, 51, "Redis's clients, 51, is over max_clients, 50"},
        [HEALTH_CPU] = {0.8, 0.9, "Redis's CPU use, 90%, is over max_cpu, 80%"},
        [HEALTH_LATENCY] = {0.02, 0.021, "Redis's latency, 21ms, is over max_latency, 20ms"},
        [HEALTH_REPLICA_LAG] = {1024, 2048,
                                "replica lag, 2.0 KiB, is over max_replica_lag, 1.0 KiB"},
        [HEALTH_DB_ACTIVE] = {5, 6, "active database connections, 6, is over max_db_active, 5"},
        [HEALTH_DB_TPS] = {50, 60, "database transactions a second, 60, is over max_db_tps, 50"},
    };
    for (size_t i = 0; i < HEALTH_COUNT; i++) {
        struct scene scene = scene_at(BEFORE_FIRST_STEP, OFF);
        scene.rule.ceilings[i] = scene.reading.health[i] = cases[i].ceiling;
        assert_int_equal(judge(scene, 0).verdict, VERDICT_PASS);
        scene.reading.health[i] = cases[i].over;
        assert_int_equal(judge(scene, 0).verdict, VERDICT_FAIL);
        assert_int_equal(judge(scene, 0).objection, OBJECTION_HEALTH);
        assert_shown(judge(scene, 0).reason, cases[i].reason);
    }
}

TEST(only_rates_and_traffic_need_a_window) {
    const struct scene plain = scene_at(BEFORE_KEY_STEP, OFF);
    struct scene scene = plain;
    scene.rule.ceilings[HEALTH_MEMORY] = 0.7;
    assert_false(gate_needs_window(&scene.rule, &scene.context));
    double *const limits[] = {
        &scene.rule.min_hit_rate,         &scene.rule.max_hit_rate_drop,
        &scene.context.step_floor,        &scene.rule.ceilings[HEALTH_EVICTIONS],
        &scene.rule.ceilings[HEALTH_CPU], &scene.rule.ceilings[HEALTH_DB_TPS]};
    for (size_t i = 0; i < LENGTH(limits); i++) {
        scene = plain;
        *limits[i] = 0.5;
        assert_true(gate_needs_window(&scene.rule, &scene.context));
    }
    scene = plain;
    scene.context.traffic_began = true;
    assert_true(gate_needs_window(&scene.rule, &scene.context));
}

RUN_TESTS(CASE(a_cold_cache_passes_before_the_first_step),
          CASE(a_later_step_needs_two_points_over_the_baseline),
          CASE(a_rate_at_the_floor_needs_no_rise),
          CASE(traffic_that_starts_late_gives_the_baseline),
          CASE(the_floor_is_strict_once_all_keys_are_written), CASE(a_steps_own_floor_is_strict),
          CASE(a_drop_is_in_points_below_the_baseline), CASE(too_few_lookups_give_no_rate),
          CASE(coverage_needs_no_traffic), CASE(keys_that_were_warm_excuse_no_final_floor),
          CASE(deletes_may_take_half_unless_the_plan_or_redis_says_otherwise),
          CASE(each_ceiling_may_be_reached_but_not_passed),
          CASE(only_rates_and_traffic_need_a_window))
