#include "ttl/expiries.h"

#include "unit.h"

enum { NOW = 1800000007 };

/* `keys` expire in each second from `first` to `last` after NOW. */
static struct histogram of_range(int64_t first, int64_t last, uint32_t keys) {
    struct number_map seconds = {0};
    for (int64_t second = first; second <= last; second++)
        *number_map_at(&seconds, (uint64_t)(NOW + second)) = keys;
    const struct histogram histogram = histogram_of(&seconds, NOW);
    number_map_free(&seconds);
    return histogram;
}

TEST(no_keys_give_no_buckets) {
    const struct histogram histogram = histogram_of(&(struct number_map){0}, NOW);
    assert_int_equal(histogram.count, 0);
    assert_int_equal(histogram.total, 0);
}

TEST(buckets_begin_a_round_time_from_now) {
    const struct histogram histogram = of_range(3630, 4320, 2);
    assert_int_equal(histogram.start, NOW + 3600);
    assert_int_equal(histogram.width, 60);
    assert_int_equal(histogram.count, 13);
    assert_int_equal(histogram.keys[0], 60);
    assert_int_equal(histogram.keys[11], 120);
    assert_int_equal(histogram.keys[12], 2);
    assert_int_equal(histogram.total, 1382);
    assert_int_equal(histogram.peak, 2);
    assert_int_equal(histogram.peak_at, NOW + 3630);
}

TEST(buckets_widen_only_when_they_must) {
    assert_int_equal(of_range(0, 15, 1).width, 1);
    assert_int_equal(of_range(0, 16, 1).width, 2);
}

TEST(the_past_counts_as_now) {
    const struct histogram histogram = of_range(-5, 1, 1);
    assert_int_equal(histogram.start, NOW);
    assert_int_equal(histogram.count, 2);
    assert_int_equal(histogram.keys[0], 6);
}

TEST(a_distant_cliff_is_the_peak) {
    struct number_map seconds = {0};
    *number_map_at(&seconds, NOW + 1) = 1;
    *number_map_at(&seconds, NOW + 3650 * 86400) = 5000;
    const struct histogram histogram = histogram_of(&seconds, NOW);
    assert_int_equal(histogram.width, 256 * 86400);
    assert_int_equal(histogram.keys[14], 5000);
    assert_int_equal(histogram.peak_at, NOW + 3650 * 86400);
    number_map_free(&seconds);
}

RUN_TESTS(CASE(no_keys_give_no_buckets), CASE(buckets_begin_a_round_time_from_now),
          CASE(buckets_widen_only_when_they_must), CASE(the_past_counts_as_now),
          CASE(a_distant_cliff_is_the_peak))
