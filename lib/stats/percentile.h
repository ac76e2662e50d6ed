#pragma once

#include <stddef.h>

/* Sorts `values`, and gives the one at `share` by nearest rank; NAN if there are none. */
double percentile(double *values, size_t count, double share);
