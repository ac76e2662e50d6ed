#include "key/shard.h"

#include "unit.h"

TEST(slots_are_those_of_redis) {
    const struct {
        const char *key;
        uint16_t slot;
    } cases[] = {{"", 0},        {"123456789", 12739}, {"a", 15495},      {"{a}x", 15495},
                 {"{}a", 10875}, {"x{}{a}", 15756},    {"x{{a}}", 10276}, {"{a", 10276}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(cluster_slot(slice_of(cases[i].key)), cases[i].slot);
}

TEST(a_key_can_be_made_for_a_slot) {
    for (int slot = 0; slot < CLUSTER_SLOTS; slot += 381) {
        struct buffer key = {0};
        cluster_key_in_slot(&key, "preheat:", (uint16_t)slot);
        assert_true(slice_starts(buffer_slice(&key), LITERAL("preheat:")));
        assert_int_equal(cluster_slot(buffer_slice(&key)), slot);
        buffer_free(&key);
    }
}

/* Shards of different releases may run side by side, so these values must never change. */
TEST(a_keys_shard_is_stable) {
    const struct {
        const char *key;
        uint64_t of_4, of_1000;
    } cases[] = {
        {"", 2, 138},
        {"product:1", 1, 145},
        {"product:1001", 2, 258},
        {"cart:{42}:items", 0, 624},
        {"session:a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", 2, 418},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_true(shard_owns((struct shard){cases[i].of_4, 4}, slice_of(cases[i].key)));
        assert_true(shard_owns((struct shard){cases[i].of_1000, 1000}, slice_of(cases[i].key)));
        assert_true(shard_owns(WHOLE_PLAN, slice_of(cases[i].key)));
    }
}

TEST(shards_split_the_keys_fairly) {
    size_t owned[3] = {0};
    for (int id = 0; id < 30000; id++) {
        const struct shown key = show("product:%d", id);
        for (size_t i = 0; i < LENGTH(owned); i++)
            owned[i] += shard_owns((struct shard){i, LENGTH(owned)}, slice_of(key.text));
        assert_int_equal(owned[0] + owned[1] + owned[2], id + 1);
    }
    for (size_t i = 0; i < LENGTH(owned); i++)
        assert_in_range(owned[i], 9700, 10300);
}

RUN_TESTS(CASE(slots_are_those_of_redis), CASE(a_key_can_be_made_for_a_slot),
          CASE(a_keys_shard_is_stable), CASE(shards_split_the_keys_fairly))
