#include "request/width.h"

#include <math.h>
#include <sys/param.h>

enum { LEAST_ROUND = 8 };
/* Slow is a fifth over the usual time, and over what chance or a very quick server would add. */
static const double TOLERANCE = 1.2, STANDARD_ERRORS = 2, LEAST_DELAY = 0.002;
static const double GROWTH = 1.25, NARROWING = 0.45;
/* Finding the limit makes users wait for about five answers' time, so that must be rare. */
static const double ANSWERS_HELD = 1000, SHORTEST_HOLD = 1, LONGEST_HOLD = 120;

struct width width_create(uint64_t most, double max_latency) {
    return (struct width){1, most, .max_latency = max_latency};
}

static void begin_round(struct width *width, uint64_t next) {
    width->round += next != width->now;
    width->now = next;
    width->latest = (struct timing){0};
}

void width_narrow(struct width *width, double now) {
    width->holds_until =
        now + fmin(fmax(width->usual.mean * ANSWERS_HELD, SHORTEST_HOLD), LONGEST_HOLD);
    begin_round(width, MAX((uint64_t)((double)width->now * NARROWING), 1));
}

static bool is_slower(const struct timing *a, const struct timing *b, const struct timing *usual) {
    const double error = sqrt(usual->squares / usual->count * (1 / a->count + 1 / b->count));
    return a->mean > b->mean * TOLERANCE + STANDARD_ERRORS * error + LEAST_DELAY;
}

static void end_round(struct width *width, double now) {
    const struct timing latest = width->latest;
    const bool has_held = width->holds_until > 0 && now >= width->holds_until;
    /* Pages differ, so the usual time is learned anew after a hold, and when answers get faster. */
    if (width->usual.count == 0 || has_held || is_slower(&width->usual, &latest, &latest))
        width->usual = latest;
    if (has_held)
        width->holds_until = 0;
    const bool is_slow = isnan(width->max_latency)
                             ? is_slower(&latest, &width->usual, &width->usual)
                             : latest.mean > width->max_latency;
    width->gap = is_slow && width->now == 1 && !isnan(width->max_latency) ? latest.mean : 0;
    if (is_slow && (width->now > 1 || width->holds_until == 0))
        width_narrow(width, now);
    else if (width->holds_until > 0)
        begin_round(width, width->now);
    else
        begin_round(width, MIN((uint64_t)fmax((double)width->now * GROWTH, (double)width->now + 1),
                               width->most));
}

void width_note(struct width *width, uint64_t round, double seconds, double now) {
    struct timing *latest = &width->latest;
    if (round != width->round)
        return;
    const double deviation = seconds - latest->mean;
    latest->mean += deviation / ++latest->count;
    latest->squares += deviation * (seconds - latest->mean);
    if (latest->count >= (double)MAX(width->now, LEAST_ROUND))
        end_round(width, now);
}
