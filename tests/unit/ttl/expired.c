#include "ttl/schedule.h"

#include "unit.h"

TEST(keys_written_over_a_ttl_before_the_end_have_expired) {
    const struct ttl_rule rule = {.base = 3};
    assert_near(expired_forecast(&rule, 300, 100, 105, 105), 120);
    assert_near(expired_forecast(&rule, 300, 100, 103, 103), 0);
    assert_near(expired_forecast(&rule, 300, 100, 101, 200), 300);
}

TEST(jitter_lets_some_last) {
    const struct ttl_rule rule = {.base = 10, .jitter = {9, false}};
    assert_near(expired_forecast(&rule, 100, 100, 100, 114.5), 50);
}

TEST(a_hold_or_a_limit_on_expiries_keeps_keys) {
    const struct ttl_rule held = {.base = 3, .hold_until = 106},
                          limited = {.base = 3, .max_expiries_per_second = 10};
    assert_near(expired_forecast(&held, 300, 100, 105, 105), 0);
    assert_near(expired_forecast(&limited, 300, 100, 100, 105), 20);
}

TEST(an_expiry_is_counted_soon_after_it_and_never_before) {
    static const int64_t ttls[] = {1, 3, 3600, 30000000};
    for (size_t i = 0; i < LENGTH(ttls); i++) {
        struct number_map lapses = {0};
        const struct expiry expiry = {ttls[i], 1800000000123, .pinned = false};
        expired_note(&lapses, &expiry);
        expired_note(&lapses, &expiry);
        assert_int_equal(expired_count(&lapses, 1800000000.122), 0);
        assert_int_equal(expired_count(&lapses, 1800000000.123 + (double)ttls[i] / 256), 2);
        number_map_free(&lapses);
    }
}

RUN_TESTS(CASE(keys_written_over_a_ttl_before_the_end_have_expired), CASE(jitter_lets_some_last),
          CASE(a_hold_or_a_limit_on_expiries_keeps_keys),
          CASE(an_expiry_is_counted_soon_after_it_and_never_before))
