#include "write/due.h"

#include "unit.h"

enum { NOW = 1000000, AHEAD = 60, LONGEST_MARKER = 120 };

static enum key_state state_with(double seconds_left, int64_t hold_until) {
    const struct ttl_rule rule = {.base = 3600, .max = NAN, .hold_until = hold_until};
    struct number_map ledger = {0};
    struct schedule schedule =
        schedule_create(&rule, 1, WHOLE_PLAN, &ledger, &(struct random){0}, NOW);
    const enum key_state state =
        due_state(&schedule, NOW + seconds_left, AHEAD, LONGEST_MARKER, NOW);
    schedule_free(&schedule);
    number_map_free(&ledger);
    return state;
}

TEST(the_time_left_decides) {
    assert_int_equal(state_with(NAN, 0), KEY_UNKNOWN);
    assert_int_equal(state_with(59, 0), KEY_DUE);
    assert_int_equal(state_with(60, 0), KEY_BRIEF);
    assert_int_equal(state_with(120, 0), KEY_BRIEF);
    assert_int_equal(state_with(121, 0), KEY_LEFT);
    assert_int_equal(state_with(NEVER, 0), KEY_LEFT);
}

TEST(a_key_that_ends_before_hold_until_is_due) {
    assert_int_equal(state_with(499, NOW + 500), KEY_DUE);
    assert_int_equal(state_with(500, NOW + 500), KEY_LEFT);
}

TEST(the_most_urgent_copy_decides_in_any_order) {
    const enum key_state rising[] = {KEY_LEFT, KEY_UNKNOWN, KEY_BRIEF, KEY_DUE};
    for (size_t i = 0; i < 4; i++)
        for (size_t j = 0; j < 4; j++)
            assert_int_equal(due_merge(rising[i], rising[j]), rising[MAX(i, j)]);
}

RUN_TESTS(CASE(the_time_left_decides), CASE(a_key_that_ends_before_hold_until_is_due),
          CASE(the_most_urgent_copy_decides_in_any_order))
