#include "ttl/schedule.h"

#include "base/clock.h"
#include "base/text.h"

#include <math.h>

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
        APPEND(calendar->runs, calendar->run_count, calendar->run_capacity,
               (struct free_run){start, start, calendar->free_seconds});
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

enum { FORECAST_PARTS = 1000, GRAINS_A_TTL = 256 };

double expired_forecast(const struct ttl_rule *rule, double keys, double from, double to,
                        double end) {
    const struct ttl_range range = ttl_rule_range(rule);
    double width = (double)(range.high - range.low + 1), shares = 0;
    if (rule->max_expiries_per_second > 0)
        width = fmax(width, keys / (double)rule->max_expiries_per_second - (to - from));
    for (int part = 0; part < FORECAST_PARTS; part++) {
        const double written = from + (to - from) * (part + 0.5) / FORECAST_PARTS;
        const double earliest = fmax(written + (double)range.low, (double)rule->hold_until);
        shares += fmin(fmax(ceil(end - earliest), 0) / fmax(width, 1), 1);
    }
    return keys * shares / FORECAST_PARTS;
}

void expired_note(struct number_map *expiries, const struct expiry *expiry) {
    const uint64_t grain_ms = (uint64_t)expiry->ttl * 1000 / GRAINS_A_TTL;
    const uint64_t low_bits = (UINT64_MAX >> 1) >> __builtin_clzll(grain_ms | 1);
    ++*number_map_at(expiries, (uint64_t)expiry->at_ms | low_bits);
}

uint64_t expired_count(const struct number_map *expiries, double now) {
    uint64_t count = 0;
    for (size_t slot = 0; slot < expiries->capacity; slot++)
        if (expiries->values[slot] > 0 && (double)expiries->keys[slot] < now * 1000)
            count += expiries->values[slot];
    return count;
}

enum { STRIDES_BEFORE_SCAN = 4 };
static const double LONGEST_AVOIDANCE = 3700 * 86400.0; /* past any TTL that a plan can ask for */

struct ttl_range ttl_rule_range(const struct ttl_rule *rule) {
    const double jitter = amount_of(rule->jitter, rule->base);
    const double rounding = 1e-6; /* 3600 * 0.1 is not quite 360 */
    const double low = rule->base - (rule->spread == SPREAD_UP ? 0 : jitter);
    const double high = floor(rule->base + (rule->spread == SPREAD_DOWN ? 0 : jitter) + rounding);
    return (struct ttl_range){
        (int64_t)fmax(fmin(ceil(low - rounding), high), ceil(fmax(rule->min, 1))), (int64_t)high};
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

struct stride stride_create(uint64_t width, struct random *random) {
    uint64_t step = (uint64_t)((double)width * (0.372 + 0.02 * random_share(random)));
    while (common_divisor(step, width) != 1)
        step++;
    return (struct stride){width, step % width, random_below(random, width)};
}

uint64_t stride_next(struct stride *stride) {
    stride->at += stride->step;
    if (stride->at >= stride->width)
        stride->at -= stride->width;
    return stride->at;
}

/* Pinned keys expire in the middle of their second, well clear of a window's edge. */
static int64_t first_index(struct schedule *schedule, double now) {
    const int64_t earliest = (int64_t)ceil(now + (double)schedule->range.low - 0.5);
    return calendar_index(&schedule->calendar, MAX(earliest, schedule->rule->hold_until));
}

/* This shard's part of the limit. With 10 a second and 3 shards, each in turn gets 4, not 3. */
static uint64_t room_at(struct schedule *schedule, int64_t index) {
    const uint64_t limit = schedule->rule->max_expiries_per_second;
    if (limit == 0)
        return UINT64_MAX;
    const uint64_t moment = (uint64_t)calendar_moment(&schedule->calendar, index);
    const struct shard shard = schedule->shard;
    const uint64_t part = (limit + (moment + shard.index) % shard.count) / shard.count;
    return part - MIN(part, number_map_get(schedule->ledger, moment));
}

struct schedule schedule_create(const struct ttl_rule *rule, uint64_t keys, struct shard shard,
                                struct number_map *ledger, struct random *random, double now) {
    struct schedule schedule = {
        .rule = rule,
        .range = ttl_rule_range(rule),
        .shard = shard,
        .ledger = ledger,
        .calendar = calendar_create(rule->avoid, rule->timezone, (int64_t)now - 3600)};
    schedule.pinned = rule->avoid.count > 0 || rule->max_expiries_per_second > 0 ||
                      (double)rule->hold_until > now + (double)schedule.range.low;
    /* A pinned TTL has a fraction, which would take the last second past the range. */
    const int64_t width = MAX(schedule.range.high - schedule.range.low + !schedule.pinned, 1);
    if (rule->max_expiries_per_second > 0) {
        const int64_t first = first_index(&schedule, now);
        int64_t needed = 0;
        for (uint64_t room = 0; room < keys; needed++)
            room += room_at(&schedule, first + needed);
        schedule.widened_by = MAX(needed - width, 0);
    }
    schedule.stride = stride_create((uint64_t)(width + schedule.widened_by), random);
    return schedule;
}

void schedule_free(struct schedule *schedule) {
    calendar_free(&schedule->calendar);
}

static bool pin(struct schedule *schedule, int64_t index, double now, struct expiry *expiry,
                struct error *err) {
    const struct ttl_rule *rule = schedule->rule;
    const int64_t moment = calendar_moment(&schedule->calendar, index);
    *expiry =
        (struct expiry){(int64_t)((double)moment + 0.5 - now), moment * 1000 + 500, .pinned = true};
    if (!((double)expiry->ttl > rule->max))
        return true;
    const double held =
        (double)(rule->hold_until + schedule->range.high - schedule->range.low) - now;
    const char *cause = held > rule->max ? "hold_until"
                        : schedule->widened_by > 0 || rule->avoid.count == 0
                            ? "max_expiries_per_second"
                            : "avoid";
    return failure(err, ERROR_PLAN, "ttl.%s needs TTLs of up to %s, which is over ttl.max, %s",
                   cause, show_duration((double)expiry->ttl).text, show_duration(rule->max).text);
}

bool schedule_check(struct schedule *schedule, double now, struct error *err) {
    struct expiry last;
    return !schedule->pinned ||
           pin(schedule, first_index(schedule, now) + (int64_t)schedule->stride.width - 1, now,
               &last, err);
}

static int64_t index_with_room(struct schedule *schedule, double now) {
    const int64_t first = first_index(schedule, now);
    for (int tries = 0; tries < STRIDES_BEFORE_SCAN; tries++) {
        const int64_t index = first + (int64_t)stride_next(&schedule->stride);
        if (room_at(schedule, index) > 0)
            return index;
    }
    schedule->first_open = MAX(schedule->first_open, first);
    while (room_at(schedule, schedule->first_open) == 0)
        schedule->first_open++;
    return schedule->first_open;
}

bool schedule_next(struct schedule *schedule, double now, struct expiry *expiry,
                   struct error *err) {
    if (!schedule->pinned) {
        const int64_t ttl = schedule->range.low + (int64_t)stride_next(&schedule->stride);
        *expiry = (struct expiry){ttl, (int64_t)(now * 1000) + ttl * 1000, .pinned = false};
    } else if (!pin(schedule, index_with_room(schedule, now), now, expiry, err)) {
        return false;
    }
    ++*number_map_at(schedule->ledger, (uint64_t)(expiry->at_ms / 1000));
    return true;
}

bool schedule_is_due(struct schedule *schedule, double at, double ahead, double now) {
    return at - now < ahead || at < (double)schedule->rule->hold_until ||
           (at - now < LONGEST_AVOIDANCE && calendar_avoids(&schedule->calendar, (int64_t)at));
}

/* Keys come with expiries of their own, so an even sequence alone would still pile some up. The
 * emptiest of a few seconds is nearly as good as the emptiest of all. */
enum { CANDIDATES = 8 };

struct spreader spreader_create(const struct ttl_rule *rule, struct shard shard,
                                struct number_map *ledger, struct random *random, double now) {
    const uint64_t limit = rule->max_expiries_per_second;
    return (struct spreader){rule, ledger, limit > 0 ? MAX(limit / shard.count, 1) : 0,
                             calendar_create(rule->avoid, rule->timezone, (int64_t)now - 3600),
                             .phase = random_share(random)};
}

void spreader_free(struct spreader *spreader) {
    calendar_free(&spreader->calendar);
    number_map_free(&spreader->open_below);
}

static uint32_t load_at(struct spreader *spreader, int64_t index) {
    return number_map_get(spreader->ledger, (uint64_t)calendar_moment(&spreader->calendar, index));
}

/* The highest second from `index` down that has room, which may lie below `lowest`. */
static int64_t walk_down(struct spreader *spreader, int64_t index, int64_t lowest) {
    uint32_t *passed = number_map_at(&spreader->open_below, (uint64_t)index);
    while (index - *passed >= lowest && load_at(spreader, index - *passed) >= spreader->limit)
        ++*passed;
    return index - *passed;
}

int64_t spreader_next(struct spreader *spreader, double at, bool may_lengthen, double now) {
    const struct ttl_rule *rule = spreader->rule;
    struct calendar *calendar = &spreader->calendar;
    const double left = at - now, hold = (double)rule->hold_until;
    if (left > 3650.0 * DAY) /* as good as endless, and the calendar would have to reach there */
        return 0;
    const int64_t jitter = (int64_t)(rule->jitter.is_share ? rule->jitter.value * left
                                                           : fmin(rule->jitter.value, left / 2));
    /* The calendar numbers only the seconds outside `avoid`. */
    int64_t high = calendar_index(calendar, (int64_t)floor(at - 0.5) + 1) - 1;
    int64_t lowest = calendar_index(calendar, (int64_t)ceil(fmax(now + rule->min, hold)));
    if (hold > now && high < lowest) {
        if (may_lengthen)
            high = lowest + MAX(jitter, 1) - 1;
        else
            lowest = calendar_index(calendar, (int64_t)ceil(now + rule->min));
    }
    if (high < lowest)
        return 0;
    const int64_t width = MAX(MIN(jitter, high - lowest + 1), 1);
    int64_t best = 0;
    for (int i = 0; i < CANDIDATES; i++) {
        const int64_t index =
            high - (int64_t)(golden_share(spreader->phase, spreader->turns++) * (double)width);
        best = i == 0 || load_at(spreader, index) < load_at(spreader, best) ? index : best;
    }
    if (spreader->limit > 0 && load_at(spreader, best) >= spreader->limit) {
        const int64_t open = walk_down(spreader, high, lowest);
        best = open >= lowest ? open : best;
    }
    return calendar_moment(calendar, best);
}
