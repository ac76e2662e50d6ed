/* What Active Record's `attributes` holds for a row, in an application whose time zone is UTC. */
#include "value/driver.h"

#include <math.h>

/* An infinite date or time is a Float, and a timestamp without a zone counts as UTC. */
static struct datum read_moment(const struct cell *cell) {
    if (slice_find(cell->text, LITERAL("infinity")) != NULL)
        return (struct datum){DATUM_FLOAT,
                              .real = cell->text.data[0] == '-' ? -HUGE_VAL : HUGE_VAL};
    return cell_as(cell, cell->type == CELL_DATE ? CELL_DATE : CELL_TIMESTAMPTZ);
}

/* Ruby has no time of day, so Active Record puts it on the first day of 2000. */
static struct datum read_time(const struct cell *cell) {
    const int64_t day = civil_to_micros((struct civil_time){.year = 2000, .month = 1, .day = 1});
    return (struct datum){DATUM_INSTANT, .micros = day + cell_as(cell, CELL_TIME).micros};
}

const struct driver ruby_pg_driver = {.formats = ONE_OF(FORMAT_MARSHAL),
                                      .text_types = ONE_OF(CELL_UUID),
                                      .readers = {[CELL_DATE] = read_moment,
                                                  [CELL_TIME] = read_time,
                                                  [CELL_TIMESTAMP] = read_moment,
                                                  [CELL_TIMESTAMPTZ] = read_moment}};
