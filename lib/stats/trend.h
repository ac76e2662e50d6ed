/* The rate at which a noisy figure changes, and how far that rate can be trusted. */
#pragma once

#include <stddef.h>

/* Zero has seen no step. */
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
