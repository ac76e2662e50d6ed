#include "base/key_set.h"

#include "unit.h"

enum { KEYS = 100000 };

TEST(growth_keeps_every_key_in_little_memory) {
    struct key_set *set = &(struct key_set){0};
    char room[DIGITS_MAX];
    for (uint64_t i = 0; i < KEYS; i++)
        assert_true(key_set_add(set, decimal(i * 2, room), 0));
    for (uint64_t i = 0; i < KEYS * 2; i++)
        assert_int_equal(key_set_has(set, decimal(i, room), 0), i % 2 == 0);
    size_t bytes = 0;
    for (size_t i = 0; i < LENGTH(set->segments); i++)
        bytes += set->segments[i].capacity * sizeof *set->segments[i].slots;
    assert_in_range(bytes, KEYS * 8, KEYS * 14);
    key_set_free(set);
}

TEST(a_key_is_its_bytes_and_its_salt) {
    struct key_set set = {0};
    assert_true(key_set_add(&set, LITERAL(""), 0));
    assert_true(key_set_add(&set, LITERAL("a"), 0));
    assert_true(key_set_add(&set, LITERAL("a\0"), 0));
    assert_true(key_set_add(&set, LITERAL("a"), 1));
    assert_false(key_set_add(&set, LITERAL("a"), 1));
    key_set_free(&set);
    assert_false(key_set_has(&set, LITERAL("a"), 1));
    assert_true(key_set_add(&set, LITERAL("a"), 1));
    key_set_free(&set);
}

TEST(no_salt_cancels_against_a_key_of_any_length) {
    struct key_set set = {0};
    for (size_t length = 1; length <= 40; length++) {
        for (size_t at = 0; at < length; at++) {
            for (uint64_t variant = 0; variant < 8 * 8; variant++) {
                char key[40];
                memset(key, 'x', sizeof key);
                key[at] = (char)('0' + variant % 8);
                assert_true(key_set_add(&set, (struct slice){key, length}, variant / 8));
            }
        }
    }
    key_set_free(&set);
}

RUN_TESTS(CASE(no_salt_cancels_against_a_key_of_any_length),
          CASE(growth_keeps_every_key_in_little_memory), CASE(a_key_is_its_bytes_and_its_salt))
