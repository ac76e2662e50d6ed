#include "ttl/calendar.h"

#include "base/timezone.h"

#include <sys/param.h>

enum { MINUTE = 60, DAY = 86400 };

bool daily_windows_cover(const struct daily_windows *windows, int minute) {
    for (size_t i = 0; i < windows->count; i++) {
        const struct daily_window window = windows->at[i];
        if (window.from < window.to ? minute >= window.from && minute < window.to
                                    : minute >= window.from || minute < window.to)
            return true;
    }
    return false;
}

static void add_free_minute(struct calendar *calendar, int64_t start) {
    if (calendar->run_count == 0 || calendar->runs[calendar->run_count - 1].end != start) {
        calendar->runs = grow(calendar->runs, calendar->run_count, &calendar->run_capacity,
                              sizeof *calendar->runs);
        calendar->runs[calendar->run_count++] =
            (struct free_run){start, start, calendar->free_seconds};
    }
    calendar->runs[calendar->run_count - 1].end += MINUTE;
    calendar->free_seconds += MINUTE;
}

/* Reads the wall clock minute by minute, which is right for skipped and repeated hours too. */
static void index_next_day(struct calendar *calendar) {
    const int64_t start = calendar->known_until;
    const int64_t first_offset = timezone_offset(calendar->timezone, start);
    const bool steady = timezone_offset(calendar->timezone, start + DAY) == first_offset;
    for (int64_t moment = start; moment < start + DAY; moment += MINUTE) {
        const int64_t local =
            moment + (steady ? first_offset : timezone_offset(calendar->timezone, moment));
        if (!daily_windows_cover(&calendar->windows, (int)(local % DAY / MINUTE)))
            add_free_minute(calendar, moment);
    }
    calendar->known_until += DAY;
}

struct calendar calendar_create(struct daily_windows windows, const char *timezone,
                                int64_t origin) {
    return (struct calendar){
        .windows = windows, .timezone = timezone, .known_until = origin - origin % MINUTE};
}

void calendar_free(struct calendar *calendar) {
    free(calendar->runs);
    calendar->runs = NULL;
}

/* The first run that ends after `value`, which is an index or a moment. */
static const struct free_run *find_run(struct calendar *calendar, int64_t value, bool is_index) {
    while (calendar->run_count == 0 ||
           (is_index ? calendar->free_seconds : calendar->runs[calendar->run_count - 1].end) <=
               value)
        index_next_day(calendar);
    size_t low = 0, high = calendar->run_count - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const struct free_run *run = &calendar->runs[middle];
        if ((is_index ? run->index + run->end - run->start : run->end) <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return &calendar->runs[low];
}

int64_t calendar_index(struct calendar *calendar, int64_t moment) {
    if (calendar->windows.count == 0)
        return moment;
    const struct free_run *run = find_run(calendar, moment, false);
    return run->index + MAX(moment - run->start, 0);
}

int64_t calendar_moment(struct calendar *calendar, int64_t index) {
    if (calendar->windows.count == 0)
        return index;
    const struct free_run *run = find_run(calendar, index, true);
    return run->start + index - run->index;
}

bool calendar_avoids(struct calendar *calendar, int64_t moment) {
    return calendar_moment(calendar, calendar_index(calendar, moment)) != moment;
}
