#include "ttl/expiries.h"

#include "unit.h"

TEST(many_groups_share_bounded_room_and_keep_their_busy_seconds) {
    enum { GROUPS = 100, KEYS = 10000, BUSY = 7 };
    size_t slots = 0;
    struct expiry_counts all = {0}, groups[GROUPS] = {0};
    for (uint64_t key = 0; key < KEYS; key++) {
        for (size_t i = 0; i < GROUPS; i++) {
            groups[i].shared_slots = &slots;
            expiry_counts_add(&groups[i], key % 10 == 0 ? BUSY : 100 + key, 1);
        }
    }
    size_t taken = 0;
    for (size_t i = 0; i < GROUPS; i++) {
        taken += groups[i].seconds.capacity;
        assert_true(groups[i].has_forgotten);
        assert_int_equal(number_map_get(&groups[i].seconds, BUSY), KEYS / 10);
    }
    assert_int_equal(slots, taken);
    assert_in_range(taken, 1, 550000);
    for (size_t i = 0; i < GROUPS; i++)
        expiry_counts_merge(&all, &groups[i]);
    assert_true(all.has_forgotten);
    assert_int_equal(number_map_get(&all.seconds, BUSY), GROUPS * KEYS / 10);
    expiry_counts_free(&all);
    assert_int_equal(slots, 0);
}

RUN_TESTS(CASE(many_groups_share_bounded_room_and_keep_their_busy_seconds))
