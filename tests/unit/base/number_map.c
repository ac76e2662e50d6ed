#include "base/number_map.h"

#include "base/random.h"
#include "unit.h"

TEST(it_counts_as_an_array_does) {
    uint32_t expected[5000] = {0};
    struct number_map map = {0};
    struct random random = {1};
    for (int i = 0; i < 10000; i++) {
        const uint64_t key = random_below(&random, LENGTH(expected));
        expected[key]++;
        ++*number_map_at(&map, key << 40);
    }
    size_t present = 0;
    for (uint64_t key = 0; key < LENGTH(expected); key++) {
        assert_int_equal(number_map_get(&map, key << 40), expected[key]);
        present += expected[key] > 0;
    }
    assert_int_equal(map.count, present);
    number_map_free(&map);
}

TEST(no_key_is_special_and_clearing_forgets_all) {
    struct number_map map = {0};
    assert_int_equal(number_map_get(&map, 0), 0);
    *number_map_at(&map, 0) = 7;
    *number_map_at(&map, UINT64_MAX) = 9;
    assert_int_equal(number_map_get(&map, 0), 7);
    assert_int_equal(number_map_get(&map, UINT64_MAX), 9);
    number_map_clear(&map);
    assert_int_equal(++*number_map_at(&map, 0), 1);
    assert_int_equal(number_map_get(&map, UINT64_MAX), 0);
    assert_int_equal(map.count, 1);
    number_map_free(&map);
}

RUN_TESTS(CASE(it_counts_as_an_array_does), CASE(no_key_is_special_and_clearing_forgets_all))
