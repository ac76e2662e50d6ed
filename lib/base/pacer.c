#include "base/pacer.h"

#include <math.h>

/* After a late wake-up the pacer catches up by at most CATCH_UP seconds, to avoid a burst. */
static const double CATCH_UP = 0.05, SHORTEST_WAIT = 0.002, PORTION_SECONDS = 0.025;

double pacer_take(struct pacer *pacer, double count, double now) {
    if (pacer->rate <= 0)
        return 0;
    const double start = pacer->next == 0 ? now : fmax(pacer->next, now - CATCH_UP);
    pacer->next = start + count / pacer->rate;
    return start - now >= SHORTEST_WAIT ? start - now : 0;
}

size_t pacer_portion(const struct pacer *pacer, size_t most) {
    return pacer->rate <= 0 ? most
                            : (size_t)fmin(ceil(pacer->rate * PORTION_SECONDS), (double)most);
}
