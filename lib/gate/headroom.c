#include "gate/headroom.h"

#include <math.h>

static const double STANDARD_ERRORS = 3, TIGHT_SHARE = 0.7;
static const double RESERVE_SHARE = 0.02, LEAST_RESERVE = 256 << 10, MOST_RESERVE = 64 << 20;
/* A key can take more than its footprint says, and the application writes too. */
static const double SHARE_BETWEEN_LOOKS = 0.5;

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

double room_left(const struct info *info) {
    if (!(info->max_memory > 0) || isnan(info->used_memory) ||
        strcmp(info->policy, "noeviction") != 0)
        return INFINITY;
    const double reserve =
        fmin(fmax(info->max_memory * RESERVE_SHARE, LEAST_RESERVE), MOST_RESERVE);
    return info->max_memory - reserve - info_memory(info);
}

double room_allowance(const struct info *info, uint64_t writers) {
    return room_left(info) * SHARE_BETWEEN_LOOKS / (double)writers;
}

enum fit_verdict room_judge(const struct info *info, double whole, double added) {
    if (!(info->max_memory > 0))
        return FIT_AMPLE;
    if (whole > info->max_memory)
        return FIT_OVER_MAXMEMORY;
    if (added > fmax(room_left(info), 0))
        return FIT_OVER_FREE_MEMORY;
    return info_memory(info) + added > TIGHT_SHARE * info->max_memory ? FIT_TIGHT : FIT_AMPLE;
}
