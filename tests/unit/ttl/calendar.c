#include "base/clock.h"
#include "unit.h"
#include "wall_clock.h"

/* Compares three days from `origin` with the wall clock, and returns how many minutes are avoided.
 */
static int avoided_minutes(struct daily_windows windows, const char *zone, int64_t origin) {
    struct calendar calendar = calendar_create(windows, zone, origin);
    int64_t index = calendar_index(&calendar, origin);
    int avoided = 0;
    for (int64_t minute = origin; minute < origin + 3 * DAY; minute += 60) {
        const bool is_avoided = wall_clock_is_in(windows, zone, minute);
        assert_int_equal(calendar_avoids(&calendar, minute), is_avoided);
        assert_int_equal(calendar_avoids(&calendar, minute + 59), is_avoided);
        assert_int_equal(calendar_index(&calendar, minute), index);
        if (is_avoided) {
            avoided++;
        } else {
            assert_int_equal(calendar_moment(&calendar, index + 59), minute + 59);
            index += 60;
        }
    }
    calendar_free(&calendar);
    return avoided;
}

#define WINDOW(from, to) ((struct daily_windows){&(struct daily_window){from, to}, 1})

TEST(windows_follow_the_zones_wall_clock) {
    const char *const zones[] = {"UTC", "Asia/Shanghai", "Asia/Kathmandu", "Pacific/Honolulu"};
    const int64_t origin = utc(2027, 1, 10, 13, 0);
    for (size_t i = 0; i < LENGTH(zones); i++) {
        assert_int_equal(avoided_minutes(WINDOW(AT(20, 0), AT(22, 0)), zones[i], origin), 3 * 120);
        assert_int_equal(avoided_minutes(WINDOW(AT(23, 30), AT(0, 15)), zones[i], origin), 3 * 45);
    }
}

TEST(windows_may_overlap_or_leave_one_minute) {
    struct daily_window three[] = {
        {AT(9, 0), AT(11, 0)}, {AT(10, 0), AT(12, 0)}, {AT(12, 0), AT(13, 0)}};
    const int64_t origin = utc(2027, 1, 10, 10, 30);
    assert_int_equal(avoided_minutes((struct daily_windows){three, 3}, "UTC", origin), 3 * 240);
    assert_int_equal(avoided_minutes(WINDOW(AT(0, 1), AT(0, 0)), "UTC", origin), 3 * 1439);
}

TEST(a_skipped_hour_has_no_window) {
    const struct daily_windows night = WINDOW(AT(2, 15), AT(2, 45));
    assert_int_equal(avoided_minutes(night, "Europe/Berlin", utc(2027, 3, 26, 12, 0)), 2 * 30);
    /* Lord Howe's clocks go from 02:00 to 02:30. */
    assert_int_equal(avoided_minutes(night, "Australia/Lord_Howe", utc(2027, 10, 1, 0, 0)),
                     2 * 30 + 15);
}

TEST(a_repeated_hour_has_its_window_twice) {
    assert_int_equal(
        avoided_minutes(WINDOW(AT(2, 15), AT(2, 45)), "Europe/Berlin", utc(2027, 10, 29, 12, 0)),
        4 * 30);
    assert_int_equal(
        avoided_minutes(WINDOW(AT(23, 0), AT(3, 0)), "America/New_York", utc(2027, 11, 5, 18, 0)),
        3 * 240 + 60);
}

TEST(the_process_keeps_its_own_zone) {
    setenv("TZ", "Asia/Tokyo", 1);
    struct calendar calendar =
        calendar_create(WINDOW(AT(1, 0), AT(2, 0)), "UTC", utc(2027, 1, 1, 0, 0));
    assert_true(calendar_avoids(&calendar, utc(2027, 1, 1, 1, 0)));
    assert_string_equal(getenv("TZ"), "Asia/Tokyo");
    calendar_free(&calendar);
}

TEST(only_real_zones_are_known) {
    struct error err;
    assert_true(timezone_check("Europe/Berlin", &err));
    assert_false(timezone_check("Europe", &err));
    assert_false(timezone_check("zone.tab", &err));
    assert_refused(timezone_check("Europe/Berlim", &err), err,
                   "unknown time zone \"Europe/Berlim\"");
}

RUN_TESTS(CASE(windows_follow_the_zones_wall_clock), CASE(windows_may_overlap_or_leave_one_minute),
          CASE(a_skipped_hour_has_no_window), CASE(a_repeated_hour_has_its_window_twice),
          CASE(the_process_keeps_its_own_zone), CASE(only_real_zones_are_known))
