/* Chooses how many of a column's rows the next range spans, from how the last ones went. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct split_size {
    double most;     /* the span that makes a short statement */
    double stretch;  /* the span for each row that is wanted, where a condition drops rows */
    double overhead; /* the seconds that even a range of one row takes, or NAN before a trial */
    bool needs_trial;
    double wanted, span; /* of the range that was chosen last */
};

void split_size_reset(struct split_size *size);
uint64_t split_size_next(struct split_size *size, double wanted_rows);
/* Takes the outcome of that range; `seconds` may be NAN. Returns false if it was stretched and gave
 * too many rows. It should then be dropped, and a narrower one read from the same place. */
bool split_size_learn(struct split_size *size, uint64_t rows, double seconds);
/* Whether that outcome shows a single value with too many rows for a short statement. */
bool split_size_is_skewed(const struct split_size *size, uint64_t rows, double seconds);
