/* Decides whether a plan, or its next write, fits in a primary's memory. Figures are bytes. */
#pragma once

#include "protocol/info.h"

/* A sum over keys, of which some stand for others that were not looked at. Zero is empty. */
struct estimate {
    double likely, measured, variance;
};

void estimate_add(struct estimate *estimate, double bytes, double stands_for);
/* A lower bound for the sum. A few huge values in a sample are not scaled up. */
double estimate_least(const struct estimate *estimate);
/* The same for a share that was seen in a sample of `count`. */
double share_least(double share, size_t count);

/* What the job may still add before it leaves the application too little. It is below 0 past that
 * point, and infinite where Redis evicts, has no limit, or does not tell. */
double room_left(const struct info *info);
/* How much one of `writers` processes may add before it has to look at the memory again. */
double room_allowance(const struct info *info, uint64_t writers);

enum fit_verdict { FIT_AMPLE, FIT_TIGHT, FIT_OVER_MAXMEMORY, FIT_OVER_FREE_MEMORY };

/* The plan is sure to take `whole` on this primary, and `added` of that is not there yet. */
enum fit_verdict room_judge(const struct info *info, double whole, double added);
