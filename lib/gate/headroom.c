#include "gate/headroom.h"

#include <math.h>

static const double STANDARD_ERRORS = 3;
static const double RESERVE_SHARE = 0.02, LEAST_RESERVE = 256 << 10, MOST_RESERVE = 64 << 20;

void estimate_add(struct estimate *estimate, double bytes, double stands_for) {
    estimate->likely += bytes * stands_for;
    estimate->measured += bytes;
    estimate->variance += bytes * bytes * stands_for * (stands_for - 1); /* Horvitz and Thompson */
}

double estimate_least(const struct estimate *estimate) {
    return fmax(estimate->measured, estimate->likely - STANDARD_ERRORS * sqrt(estimate->variance));
}

double share_least(double share, size_t count) {
    if (count == 0)
        return 0;
    return fmax(share - STANDARD_ERRORS * sqrt(share * (1 - share) / (double)count), 0);
}

double room_reserve(const struct info *info) {
    return fmin(fmax(info->max_memory * RESERVE_SHARE, LEAST_RESERVE), MOST_RESERVE);
}

double room_left(const struct info *info, enum evict evict) {
    if (!(info->max_memory > 0) || isnan(info->used_memory) ||
        (evict == EVICT_ALLOW && strcmp(info->policy, "noeviction") != 0))
        return INFINITY;
    return info->max_memory - room_reserve(info) - info_memory(info);
}

enum fit_verdict room_judge(const struct info *info, enum evict evict, double whole, double added) {
    return added > fmax(room_left(info, evict), 0)            ? FIT_OVER_FREE_MEMORY
           : info->max_memory > 0 && whole > info->max_memory ? FIT_OVER_MAXMEMORY
                                                              : FIT_AMPLE;
}

struct table_growth table_growth_of(double keys) {
    const double slots = exp2(ceil(log2(fmax(keys, 1))));
    return (struct table_growth){(uint64_t)(slots - keys) + 1, 2 * slots * sizeof(void *)};
}
