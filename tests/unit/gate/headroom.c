#include "gate/room.h"

#include "unit.h"

#include <stdio.h>

static const double MIB = 1 << 20;

static struct info server(const char *policy, double used, double max) {
    struct info info = {.used_memory = used, .uncounted_memory = NAN, .max_memory = max};
    snprintf(info.policy, sizeof info.policy, "%s", policy);
    return info;
}

static struct estimate sample_of(int count, double bytes, double stands_for) {
    struct estimate estimate = {0};
    for (int i = 0; i < count; i++)
        estimate_add(&estimate, bytes, stands_for);
    return estimate;
}

TEST(what_was_measured_whole_is_sure) {
    const struct estimate estimate = sample_of(3, 900000, 1);
    assert_near(estimate_least(&estimate), 2700000);
}

TEST(an_even_sample_is_nearly_sure) {
    const struct estimate estimate = sample_of(2000, 100, 20);
    assert_near(estimate.likely, 4e6);
    assert_in_range(estimate_least(&estimate), 3700000, 3800000);
}

TEST(a_huge_value_in_a_sample_counts_once) {
    struct estimate estimate = sample_of(1999, 100, 20);
    estimate_add(&estimate, 900000, 20);
    assert_near(estimate_least(&estimate), 199900 + 900000);
}

TEST(a_sampled_share_is_lowered_by_its_error) {
    assert_near(share_least(0.5, 900), 0.45);
    assert_near(share_least(1, 900), 1);
    assert_near(share_least(0.001, 900), 0);
    assert_near(share_least(1, 0), 0);
}

TEST(a_reserve_is_left_for_the_application) {
    const struct info small = server("noeviction", MIB, 8 * MIB),
                      middling = server("noeviction", 50 * MIB, 100 * MIB),
                      large = server("noeviction", 0, 65536 * MIB);
    assert_near(room_left(&small, EVICT_ALLOW), 6.75 * MIB);
    assert_near(room_left(&middling, EVICT_NEVER), 48 * MIB);
    assert_near(room_left(&large, EVICT_NEVER), 65472 * MIB);
}

TEST(room_is_endless_only_with_no_limit_or_with_leave_to_evict) {
    const struct info others[] = {server("allkeys-lru", 100 * MIB, 100 * MIB),
                                  server("noeviction", MIB, 0), server("", NAN, NAN)};
    for (size_t i = 0; i < LENGTH(others); i++) {
        assert_true(room_left(&others[i], EVICT_ALLOW) > 1e18);
        assert_int_equal(room_judge(&others[i], EVICT_ALLOW, 90 * MIB, 90 * MIB), FIT_AMPLE);
    }
    assert_near(room_left(&others[0], EVICT_NEVER), -2 * MIB);
}

TEST(verdicts) {
    const struct info info = server("volatile-lru", 50 * MIB, 100 * MIB);
    assert_int_equal(room_judge(&info, EVICT_NEVER, 60 * MIB, 47 * MIB), FIT_AMPLE);
    assert_int_equal(room_judge(&info, EVICT_NEVER, 60 * MIB, 49 * MIB), FIT_OVER_FREE_MEMORY);
    assert_int_equal(room_judge(&info, EVICT_ALLOW, 101 * MIB, 101 * MIB), FIT_OVER_MAXMEMORY);
}

TEST(a_table_doubles_with_the_key_after_its_last_slot) {
    assert_int_equal(table_growth_of(1000).at_key, 25);
    assert_near(table_growth_of(1000).bytes, 16384);
    assert_int_equal(table_growth_of(1024).at_key, 1);
    assert_int_equal(table_growth_of(1025).at_key, 1024);
}

RUN_TESTS(CASE(what_was_measured_whole_is_sure), CASE(an_even_sample_is_nearly_sure),
          CASE(a_huge_value_in_a_sample_counts_once), CASE(a_sampled_share_is_lowered_by_its_error),
          CASE(a_reserve_is_left_for_the_application),
          CASE(room_is_endless_only_with_no_limit_or_with_leave_to_evict), CASE(verdicts),
          CASE(a_table_doubles_with_the_key_after_its_last_slot))
