#include "base/formulas.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double percentile(double *values, size_t count, double share) {
    if (count == 0)
        return NAN;
    qsort(values, count, sizeof *values, ascending);
    return values[(size_t)fmax(ceil(share * (double)count), 1) - 1];
}

void trend_add(struct trend *trend, double change, double seconds) {
    trend->change += change;
    trend->seconds += seconds;
    trend->weighted_squares += change * change / seconds;
    trend->steps++;
}

double trend_rate(const struct trend *trend) {
    return trend->steps > 0 ? trend->change / trend->seconds : (double)NAN;
}

double trend_error(const struct trend *trend) {
    const double rate = trend_rate(trend);
    if (trend->steps < 2 || isnan(rate))
        return NAN;
    const double variance = fmax(trend->weighted_squares / trend->seconds - rate * rate, 0);
    return sqrt(variance / (double)(trend->steps - 1));
}
