/* An upper bound on the bytes of a row's key and value, which needs only the lengths of its cells.
 * So PostgreSQL can sum it without printing the rows. */
#pragma once

#include "plan/plan.h"
#include "value/encoder.h"

/* A row gives at most `fixed` bytes, plus each cell's length times its weight. */
struct row_bound {
    uint64_t fixed;
    uint64_t *weights; /* NULL if the tier has no such bound */
    const struct columns *columns;
};

struct row_bound row_bound_for(const struct tier *tier, const struct encoder *encoder,
                               const struct columns *columns, const size_t *key_cells,
                               struct arena *arena);
uint64_t row_bound_of(const struct row_bound *bound, const struct slice *cells);
/* Adds an aggregate that sums the bound over rows with the columns c0, c1 and so on. */
void row_bound_add_sum(const struct row_bound *bound, struct buffer *sql);
