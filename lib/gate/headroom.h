/* Decides whether a plan, or its next write, fits in a primary's memory. Figures are bytes. */
#pragma once

#include "plan/plan.h"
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

/* What is left to the application, so that it can still write without evicting. */
double room_reserve(const struct info *info);
/* What the job may add before it enters the reserve. It is below 0 past that point, and infinite
 * where Redis has no limit, does not tell, or may evict. */
double room_left(const struct info *info, enum evict evict);

enum fit_verdict { FIT_AMPLE, FIT_OVER_MAXMEMORY, FIT_OVER_FREE_MEMORY };

/* The plan is sure to take `whole` on this primary, and `added` of that is not there yet. */
enum fit_verdict room_judge(const struct info *info, enum evict evict, double whole, double added);

/* A full table of keys doubles at one stroke: with 1,000 keys in it, the 25th new one takes 16 KiB.
 */
struct table_growth {
    uint64_t at_key;
    double bytes;
};

struct table_growth table_growth_of(double keys);
