/* Small formulas of statistics: a percentile, the odds of a count, and the trend of a figure. */
#pragma once

#include <math.h>
#include <stddef.h>

/* Sorts `values`, and gives the one at `share` by nearest rank; NAN if there are none. */
double percentile(double *values, size_t count, double share);

/* At most one time in e to this power do so few of `tries` succeed, if each has that chance. */
static inline double surprise_at_few(double successes, double tries, double chance) {
    const double failures = tries - successes;
    if (successes >= tries * chance)
        return 0;
    return (successes > 0 ? successes * log(successes / (tries * chance)) : 0) +
           failures * log(failures / (tries * (1 - chance)));
}

/* The rate at which a noisy figure changes, and how far that rate can be trusted. Zero has seen
 * no step. */
struct trend {
    double change, seconds;
    double weighted_squares; /* the sum of each step's squared rate times its seconds */
    size_t steps;
};

void trend_add(struct trend *trend, double change, double seconds);
/* A second's change, or NAN with no step. */
double trend_rate(const struct trend *trend);
/* The standard error of that rate if the figure wanders at random, or NAN with under two steps. */
double trend_error(const struct trend *trend);
