#include "request/width.h"

#include <math.h>
#include <sys/param.h>

/* A round goes on until its mean is known to within a tenth, since pages differ. */
enum { LEAST_ROUND = 8, LONGEST_ROUND = 48 };
static const double PRECISION = 0.1;
/* Slow is a fifth over the usual time, and over what chance would add, in standard errors. Each
 * time counts as longer by PADDING, so that a millisecond more from a quick server is not slow. */
static const double TOLERANCE = 1.2, LIKELY = 2, CERTAIN = 4, PADDING = 0.01;
static const double GROWTH = 1.25, NARROWING = 0.45;
/* In answers' times. Finding the limit makes users wait for about five of those, so that must be
 * rare. A failure may be of one page alone. */
static const double HOLD = 1000, FAILURE_HOLD = 100;
static const double SHORTEST_HOLD = 1, LONGEST_HOLD = 120;

struct width width_create(uint64_t most, double max_latency) {
    return (struct width){1, most, .max_latency = max_latency};
}

static void begin_round(struct width *width, uint64_t next) {
    width->round += next != width->now;
    width->now = next;
    width->latest = (struct timing){0};
}

static void narrow(struct width *width, double share, double answers, double now) {
    const double hold = fmin(fmax(width->usual.seconds * answers, SHORTEST_HOLD), LONGEST_HOLD);
    width->holds_until = fmax(width->holds_until, now + hold);
    begin_round(width, MAX((uint64_t)((double)width->now * fmin(share, NARROWING)), 1));
}

void width_narrow(struct width *width, double now) {
    narrow(width, NARROWING, HOLD, now);
}

void width_note_failure(struct width *width, uint64_t round, double now) {
    if (round == width->round)
        narrow(width, NARROWING, FAILURE_HOLD, now);
}

static bool is_slower(const struct timing *a, const struct timing *b, double standard_errors) {
    const double variance = (a->squares + b->squares) / (a->count + b->count - 2);
    return a->mean - b->mean >
           log(TOLERANCE) + standard_errors * sqrt(variance * (1 / a->count + 1 / b->count));
}

static bool is_slow(const struct width *width, double standard_errors) {
    return isnan(width->max_latency)
               ? width->usual.count > 0 && is_slower(&width->latest, &width->usual, standard_errors)
               : width->latest.seconds > width->max_latency;
}

static void end_round(struct width *width, double now) {
    const struct timing latest = width->latest;
    const bool has_held = width->holds_until > 0 && now >= width->holds_until,
               has_limit = !isnan(width->max_latency);
    /* Pages differ, so the usual time is learned anew after a hold, and when answers get faster. */
    if (width->usual.count == 0 || has_held || is_slower(&width->usual, &latest, LIKELY))
        width->usual = latest;
    if (has_held)
        width->holds_until = 0;
    /* A hold has so many rounds that one of them would look slow by chance. */
    const bool is_holding = width->holds_until > 0,
               must_narrow = is_slow(width, is_holding ? CERTAIN : LIKELY);
    width->gap = must_narrow && width->now == 1 && has_limit ? latest.seconds : 0;
    if (must_narrow && (width->now > 1 || !is_holding))
        narrow(width, (has_limit ? width->max_latency : width->usual.seconds) / latest.seconds,
               HOLD, now);
    else if (is_holding)
        begin_round(width, width->now);
    else
        begin_round(width, MIN((uint64_t)fmax((double)width->now * GROWTH, (double)width->now + 1),
                               width->most));
}

void width_note(struct width *width, uint64_t round, double seconds, double now) {
    struct timing *latest = &width->latest;
    if (round != width->round)
        return;
    const double value = log(seconds + PADDING), deviation = value - latest->mean;
    latest->mean += deviation / ++latest->count;
    latest->squares += deviation * (value - latest->mean);
    latest->seconds += (seconds - latest->seconds) / latest->count;
    const bool is_precise = !isnan(width->max_latency) || latest->count >= LONGEST_ROUND ||
                            sqrt(latest->squares) / latest->count <= PRECISION;
    if (latest->count >= LEAST_ROUND &&
        ((is_precise && latest->count >= (double)width->now) || is_slow(width, CERTAIN)))
        end_round(width, now);
}
