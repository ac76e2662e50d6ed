/* When keys expire, which is when the database gets their misses. */
#include "report/report.h"

#include <math.h>

enum { BAR_WIDTH = 32 };

/* Sets, for each bucket, whether any part of it lies in a window that some tier avoids. */
static void mark_avoided(const struct histogram *histogram, const struct result *result,
                         bool *avoided) {
    for (size_t tier = 0; tier < result->tier_count; tier++) {
        SCOPED(calendar) calendar = calendar_create(result->tiers[tier].avoid,
                                                    result->tiers[tier].timezone, histogram->start);
        for (size_t i = 0; i < histogram->count; i++) {
            const int64_t start = histogram->start + (int64_t)i * histogram->width;
            avoided[i] |= calendar_index(&calendar, start + histogram->width) -
                              calendar_index(&calendar, start) <
                          histogram->width;
        }
    }
}

json_t *forecast_json(const struct number_map *seconds, const struct result *result) {
    const struct histogram histogram = histogram_of(seconds, (int64_t)result->expiries_from);
    bool avoided[HISTOGRAM_BUCKETS] = {0};
    mark_avoided(&histogram, result, avoided);
    json_t *buckets = json_array();
    for (size_t i = 0; i < histogram.count; i++)
        JSON_APPEND(buckets,
                    PAIR("from", show_moment(histogram.start + (int64_t)i * histogram.width).text),
                    PAIR("keys", histogram.keys[i]), PAIR("avoided", avoided[i]));
    return JSON_OBJECT(
        PAIR("peak_per_second", histogram.peak),
        PAIR("peak_at", histogram.total > 0 ? show_moment(histogram.peak_at).text : NULL),
        PAIR("bucket_seconds", histogram.width), PAIR("buckets", buckets));
}

static void print_windows(FILE *out, const struct result *result) {
    const struct daily_window *printed = NULL;
    FOR_EACH (tier, result->tiers, result->tier_count) {
        for (size_t i = 0; i < tier->avoid.count && tier->avoid.at != printed; i++) {
            const struct daily_window window = tier->avoid.at[i];
            print_line(out, "  avoided: %02d:%02d to %02d:%02d %s", window.from / 60,
                       window.from % 60, window.to / 60, window.to % 60, tier->timezone);
        }
        printed = tier->avoid.at;
    }
}

void forecast_print(FILE *out, const char *title, const struct number_map *seconds,
                    const struct result *result) {
    const int64_t now = (int64_t)result->expiries_from;
    const struct histogram histogram = histogram_of(seconds, now);
    if (histogram.total == 0)
        return;
    bool avoided[HISTOGRAM_BUCKETS] = {0};
    mark_avoided(&histogram, result, avoided);
    uint64_t tallest = 1;
    for (size_t i = 0; i < histogram.count; i++)
        tallest = MAX(tallest, histogram.keys[i]);
    struct table table = TABLE("rlrl", title, "UTC", "keys", "");
    for (size_t i = 0; i < histogram.count; i++) {
        const int64_t start = histogram.start + (int64_t)i * histogram.width;
        const struct shown moment = show_moment(start);
        const int length = (int)((histogram.keys[i] * BAR_WIDTH + tallest - 1) / tallest);
        TABLE_ROW(&table, show_duration((double)(start - now)).text,
                  show("%.10s %.8s", moment.text, moment.text + strlen("2027-03-01T")).text,
                  show_count(histogram.keys[i]).text,
                  show("%.*s%s", length, "################################",
                       !avoided[i]  ? ""
                       : length > 0 ? " (partly avoided)"
                                    : "(avoided)")
                      .text);
    }
    table_print(&table, out);
    print_line(out, "  peak: %s a second, in %s", show_counted(histogram.peak, "key").text,
               show_duration((double)MAX(histogram.peak_at - now, 0)).text);
    print_windows(out, result);
}

json_t *cliffs_json(struct cliffs found, const struct result *result) {
    json_t *cliffs = json_array();
    FOR_EACH (cliff, found.at, found.count)
        JSON_APPEND(cliffs, PAIR("at", show_moment(cliff->start).text),
                    PAIR("in_seconds", cliff->start - (int64_t)result->expiries_from),
                    PAIR("seconds", cliff->seconds), PAIR("keys", cliff->keys),
                    PAIR("peak_per_second", cliff->peak));
    return cliffs;
}

void cliffs_print(FILE *out, struct cliffs found, const struct result *result) {
    struct table table = TABLE("rlrrr", "cliff in", "at", "keys", "over", "peak a second");
    FOR_EACH (cliff, found.at, found.count)
        TABLE_ROW(&table,
                  show_duration(fmax((double)cliff->start - floor(result->expiries_from), 0)).text,
                  show_moment(cliff->start).text, show_count(cliff->keys).text,
                  show_duration((double)cliff->seconds).text, show_count(cliff->peak).text);
    table_print(&table, out);
}
