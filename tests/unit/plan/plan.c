#include "plan/plan.h"

#include "unit.h"

#define TTL "ttl: {base: 1h}\n"
#define TIER "tiers: [{name: a, key: 'a:{id}', query: SELECT 1}]\n"

static struct plan parsed(const char *text) {
    struct plan plan;
    struct problems problems = {0};
    if (!plan_parse(&plan, "plans/sale.yaml", slice_of(text), &problems))
        fail_msg("%s", problems.at[0].message);
    return plan;
}

TEST(defaults_are_as_documented) {
    struct plan plan = parsed(TTL TIER);
    assert_int_equal(plan.version, 1);
    assert_string_equal(plan.name, "sale");
    assert_int_equal(plan.postgres.connections, 2);
    assert_near(plan.postgres.statement_timeout, 300);
    assert_string_equal(plan.postgres.timezone, "UTC");
    assert_null(plan.redis.url.text);
    assert_near(plan.redis.timeout, 10);
    assert_near(plan.retry.timeout, 60);
    assert_near(plan.hooks.timeout, 300);
    assert_int_equal(plan.rollout.count, 1);
    assert_near(plan.rollout.at[0].keys, 100);

    assert_near(plan.gate.min_coverage, 0.95);
    assert_near(plan.gate.window, 5);
    assert_int_equal(plan.gate.min_lookups, 100);
    assert_int_equal(plan.gate.on_no_traffic, NO_TRAFFIC_AUTO);
    assert_true(isnan(plan.gate.min_hit_rate) && isnan(plan.gate.max_hit_rate_drop));
    for (size_t i = 0; i < HEALTH_COUNT; i++)
        assert_true(isnan(plan.gate.ceilings[i]));

    const struct tier *tier = &plan.tiers.at[0];
    assert_near(amount_of(tier->ttl.jitter, tier->ttl.base), 360);
    assert_int_equal(tier->ttl.spread, SPREAD_UP);
    assert_near(tier->ttl.min, 1);
    assert_true(isnan(tier->ttl.max));
    assert_int_equal(tier->write.existing, EXISTING_UNSET);
    assert_int_equal(tier->write.batch, 1000);
    assert_int_equal(tier->write.max_value_size, 1048576);
    assert_int_equal(tier->write.max_bad_rows, 0);
    assert_near(amount_of(tier->refresh.ahead, tier->ttl.base), 900);
    assert_int_equal(tier->value.format, FORMAT_JSON);
    assert_false(tier->allow_empty || tier_has_list(tier));
    assert_true(tier->write.recheck && isnan(tier->write.recheck_delay));
    assert_int_equal(tier->write.compare, COMPARE_BLOCK);
    assert_int_equal(plan.write.evict, EVICT_NEVER);
    plan_free(&plan);
}

TEST(a_tier_overrides_the_plan_field_by_field) {
    struct plan plan =
        parsed("tiers:\n"
               "  - {name: a, key: a, query: SELECT 1, ttl: {base: 6h}, write: {batch: 10}}\n"
               "  - {name: b, key: b, query: SELECT 1}\n"
               "ttl: {base: 1h, jitter: 5m, spread: down}\n"
               "write: {batch: 500, existing: keep}\n");
    const struct tier *own = &plan.tiers.at[0], *plain = &plan.tiers.at[1];
    assert_near(own->ttl.base, 21600);
    assert_near(amount_of(own->ttl.jitter, own->ttl.base), 300);
    assert_int_equal(own->ttl.spread, SPREAD_DOWN);
    assert_int_equal(own->write.batch, 10);
    assert_int_equal(own->write.existing, EXISTING_KEEP);
    assert_near(plain->ttl.base, 3600);
    assert_int_equal(plain->write.batch, 500);
    plan_free(&plan);
}

TEST(own_keys_beat_merged_ones_and_earlier_merges_beat_later) {
    struct plan plan = parsed("x-short: &short {base: 1m, min: 2s}\n"
                              "x-long: &long {base: 1d, min: 3s, spread: both}\n"
                              "x-tier: &tier {name: a, key: shared, query: SELECT 1}\n"
                              "tiers:\n"
                              "  - {<<: *tier, ttl: *long}\n"
                              "  - {name: b, <<: *tier, ttl: {<<: [*short, *long], min: 4s}}\n");
    const struct tier *tiers = plan.tiers.at;
    assert_near(tiers[0].ttl.base, 86400);
    assert_string_equal(tiers[1].name, "b");
    assert_string_equal(tiers[1].key.text, "shared");
    assert_near(tiers[1].ttl.base, 60);
    assert_near(tiers[1].ttl.min, 4);
    assert_int_equal(tiers[1].ttl.spread, SPREAD_BOTH);
    plan_free(&plan);
}

TEST(steps_have_a_short_form) {
    struct plan plan =
        parsed(TTL TIER "rollout: [0.5%, 10, {keys: 100%, pause: 30s, min_hit_rate: 40%}]");
    const struct step *steps = plan.rollout.at;
    assert_int_equal(plan_key_steps(&plan), 3);
    assert_near(steps[0].keys, 0.5);
    assert_near(steps[1].keys, 10);
    assert_near(steps[1].pause, 0);
    assert_true(isnan(steps[1].min_hit_rate));
    assert_near(steps[2].pause, 30);
    assert_near(steps[2].min_hit_rate, 0.4);
    plan_free(&plan);
}

TEST(variables_expand_everywhere_but_in_sql) {
    setenv("SALE_NAME", "a: [b", 1);
    unsetenv("SALE_UNSET");
    struct plan plan = parsed("name: ${SALE_NAME}\n"
                              "ttl: {base: '${SALE_UNSET:-2h}'}\n"
                              "redis: {url: '${SALE_UNSET}'}\n"
                              "tiers: [{name: a, key: a, query: \"SELECT '${SALE_NAME}'\"}]\n");
    assert_string_equal(plan.name, "a: [b");
    assert_near(plan.ttl.base, 7200);
    assert_string_equal(plan.tiers.at[0].query.text, "SELECT '${SALE_NAME}'");
    const char *url;
    struct error err;
    assert_false(setting_get(&plan.redis.url, &url, &err));
    assert_non_null(strstr(err.message, "plans/sale.yaml:3:14: "));
    assert_non_null(strstr(err.message, "SALE_UNSET"));
    plan_free(&plan);
}

TEST(files_are_relative_to_the_plan) {
    struct plan plan = parsed(
        TTL "tiers:\n"
            "  - {name: a, key: 'a:{id}', query: SELECT $1, hot_keys: {file: hot.txt}}\n"
            "  - {name: b, key: 'b:{id}', query: SELECT $1, hot_keys: {file: /srv/hot.txt}}\n");
    assert_string_equal(plan.tiers.at[0].hot_keys.file, "plans/hot.txt");
    assert_string_equal(plan.tiers.at[1].hot_keys.file, "/srv/hot.txt");
    plan_free(&plan);
}

TEST(every_problem_is_listed_with_its_place) {
    struct plan plan;
    struct problems problems = {0};
    assert_false(plan_parse(&plan, "sale.yaml",
                            LITERAL("ttl: {base: 1h, jitter: 20}\ngate: {windw: 1s}\n" TIER),
                            &problems));
    assert_int_equal(problems.count, 2);
    assert_non_null(strstr(problems.at[0].message, "sale.yaml:1:25: "));
    assert_string_equal(problems.at[0].hint, "write 20% or 20s");
    assert_non_null(strstr(problems.at[1].message, "sale.yaml:2:8: "));
    assert_string_equal(problems.at[1].hint, "did you mean window?");
    problems_free(&problems);
    plan_free(&plan);
}

RUN_TESTS(CASE(defaults_are_as_documented), CASE(a_tier_overrides_the_plan_field_by_field),
          CASE(own_keys_beat_merged_ones_and_earlier_merges_beat_later),
          CASE(steps_have_a_short_form), CASE(variables_expand_everywhere_but_in_sql),
          CASE(files_are_relative_to_the_plan), CASE(every_problem_is_listed_with_its_place))
