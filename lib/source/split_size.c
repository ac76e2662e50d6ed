#include "source/split_size.h"

#include <math.h>

enum { FIRST_ROWS = 256, LEAST_ROWS = 16, MOST_ROWS = 20000, GROWTH = 4 };
/* A range grows towards AIM seconds, and shrinks from SLOW on. */
static const double AIM = 0.2, SLOW = 0.5, TOO_LONG = 1;

void split_size_reset(struct split_size *size) {
    *size = (struct split_size){.most = FIRST_ROWS, .stretch = 1, .overhead = NAN};
}

uint64_t split_size_next(struct split_size *size, double wanted_rows) {
    size->wanted = ceil(wanted_rows);
    size->span = size->needs_trial ? 1 : floor(fmin(size->most, size->wanted * size->stretch));
    return (uint64_t)size->span;
}

/* A smaller range would not save the time of the network, or of work that the query does whatever
 * its range. So the first slow range is followed by a trial, which measures that part. */
static void learn_from_time(struct split_size *size, double seconds) {
    if (size->needs_trial || seconds < size->overhead)
        size->overhead = seconds;
    size->needs_trial = isnan(size->overhead) && seconds > AIM;
    const double overhead = isnan(size->overhead) ? 0 : size->overhead;
    const double own = fmax(seconds - overhead, 1e-6);
    const double fitting = size->span * fmin(fmax(AIM, overhead) / own, GROWTH);
    const double most = own > fmax(SLOW, 2 * overhead) ? fitting : fmax(fitting, size->most);
    size->most = fmin(fmax(most, LEAST_ROWS), MOST_ROWS);
}

/* Without the stretch, a step that lacks one row would cross a gap one value at a time. */
bool split_size_learn(struct split_size *size, uint64_t rows, double seconds) {
    const bool is_trial = size->needs_trial;
    learn_from_time(size, seconds);
    if (is_trial)
        return true;
    const double stretch = fmax(size->span / size->wanted, 1);
    const bool is_too_wide = stretch > 1 && (double)rows > size->wanted;
    size->stretch = is_too_wide                            ? fmax(stretch / GROWTH, 1)
                    : (double)rows * GROWTH < size->wanted ? stretch * 2
                                                           : stretch;
    return !is_too_wide;
}

bool split_size_is_skewed(const struct split_size *size, uint64_t rows, double seconds) {
    return seconds > TOO_LONG && (double)rows > fmax(size->span * GROWTH, MOST_ROWS);
}
