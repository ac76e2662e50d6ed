/* Decides how many requests may be under way, from the time of their answers. It does no I/O.
 *
 * The width begins at 1, and grows after each round of answers that were as fast as the first ones.
 * Slower answers mean that requests wait for the application's workers, and so do its users. The
 * width then falls to under half, which leaves workers idle, and stays there for a long while. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timing {
    double count, seconds; /* the latter is the mean */
    /* Of the logarithms, which one slow page sways less: their mean and squared deviations. */
    double mean, squares;
};

struct width {
    uint64_t now, most;
    double max_latency; /* NAN to go by the first answers */
    uint64_t round;     /* rises with each change, so that older requests do not count */
    struct timing usual, latest;
    double holds_until; /* 0 while it grows */
    double gap;         /* to leave between requests, once even one at a time is too much */
};

struct width width_create(uint64_t most, double max_latency);
/* Takes the time of a request that was started in `round`. */
void width_note(struct width *width, uint64_t round, double seconds, double now);
void width_note_failure(struct width *width, uint64_t round, double now);
/* For a refusal or a passed limit. */
void width_narrow(struct width *width, double now);
