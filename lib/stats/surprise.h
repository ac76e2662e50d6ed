/* How unlikely a count is to be chance. */
#pragma once

#include <math.h>

/* At most one time in e to this power do so few of `tries` succeed, if each has that chance. */
static inline double surprise_at_few(double successes, double tries, double chance) {
    const double failures = tries - successes;
    if (successes >= tries * chance)
        return 0;
    return (successes > 0 ? successes * log(successes / (tries * chance)) : 0) +
           failures * log(failures / (tries * (1 - chance)));
}
