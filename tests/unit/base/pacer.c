#include "base/retry.h"

#include "unit.h"

TEST(no_limit_never_waits) {
    struct pacer pacer = {0};
    assert_near(pacer_take(&pacer, 1e9, 100), 0);
    assert_near(pacer_take(&pacer, 1e9, 100), 0);
    assert_int_equal(pacer_portion(&pacer, 1000), 1000);
}

TEST(work_waits_until_earlier_work_is_paid_for) {
    struct pacer pacer = {.rate = 100};
    assert_near(pacer_take(&pacer, 50, 100), 0);
    assert_near(pacer_take(&pacer, 10, 100.1), 0.4);
    assert_near(pacer_take(&pacer, 10, 100.5), 0.1);
}

TEST(late_wake_ups_do_not_lower_the_rate) {
    struct pacer pacer = {.rate = 1000};
    double now = 100;
    for (int i = 0; i <= 400; i++)
        now += pacer_take(&pacer, 25, now) + 0.01;
    assert_near(now, 110.01);
}

TEST(a_pause_earns_no_burst) {
    struct pacer pacer = {.rate = 100};
    pacer_take(&pacer, 100, 100);
    assert_near(pacer_take(&pacer, 100, 200), 0);
    assert_near(pacer_take(&pacer, 100, 200), 0.95);
}

TEST(portions_shrink_with_the_rate) {
    assert_int_equal(pacer_portion(&(struct pacer){.rate = 1}, 1000), 1);
    assert_int_equal(pacer_portion(&(struct pacer){.rate = 2000}, 1000), 50);
    assert_int_equal(pacer_portion(&(struct pacer){.rate = 1e6}, 1000), 1000);
}

RUN_TESTS(CASE(no_limit_never_waits), CASE(work_waits_until_earlier_work_is_paid_for),
          CASE(late_wake_ups_do_not_lower_the_rate), CASE(a_pause_earns_no_burst),
          CASE(portions_shrink_with_the_rate))
