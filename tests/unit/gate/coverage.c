#include "gate/coverage.h"

#include "unit.h"

/* A small tier beside a large one of 990 keys. */
static struct coverage_reading read_tiers(size_t hot_lost, size_t cold_lost, bool evicting) {
    const struct coverage_counts tiers[] = {{"hot", 10 - hot_lost, hot_lost},
                                            {"cold", 990 - cold_lost, cold_lost}};
    return coverage_from_counts(tiers, LENGTH(tiers), evicting);
}

TEST(nothing_lost_is_full_coverage) {
    const struct coverage_reading reading = read_tiers(0, 0, true);
    assert_near(reading.share, 1);
    assert_false(reading.lost_any);
    assert_null(reading.worst_tier);
}

TEST(two_lost_keys_count_against_their_tier_only_during_evictions) {
    assert_near(read_tiers(2, 0, false).share, 0.998);
    assert_null(read_tiers(2, 0, false).worst_tier);
    assert_true(read_tiers(2, 0, false).lost_any);
    assert_near(read_tiers(2, 0, true).share, 0.8);
    assert_string_equal(read_tiers(2, 0, true).worst_tier, "hot");
}

TEST(the_worst_tier_gives_the_share) {
    assert_near(read_tiers(3, 99, false).share, 0.7);
    assert_string_equal(read_tiers(3, 99, false).worst_tier, "hot");
    assert_near(read_tiers(3, 495, false).share, 0.5);
    assert_string_equal(read_tiers(3, 495, false).worst_tier, "cold");
}

TEST(the_total_counts_if_it_is_lower) {
    assert_near(read_tiers(2, 3, false).share, 0.995);
    assert_null(read_tiers(2, 3, false).worst_tier);
}

TEST(no_keys_give_no_figure) {
    assert_true(
        isnan(coverage_from_counts(&(struct coverage_counts){"empty", 0, 0}, 1, true).share));
}

RUN_TESTS(CASE(nothing_lost_is_full_coverage),
          CASE(two_lost_keys_count_against_their_tier_only_during_evictions),
          CASE(the_worst_tier_gives_the_share), CASE(the_total_counts_if_it_is_lower),
          CASE(no_keys_give_no_figure))
