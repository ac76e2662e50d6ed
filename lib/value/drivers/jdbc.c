/* What ResultSet.getObject gives with PostgreSQL's JDBC driver, in a JVM whose zone is UTC. The
 * driver's own classes are left out: PgArray is not serializable, and the serial versions of
 * PGobject and PGInterval change between releases. */
#include "value/driver.h"

static struct datum read_smallint(const struct cell *cell) {
    return cell_as(cell, CELL_INT4);
}

/* NaN and Infinity are doubles. */
static struct datum read_numeric(const struct cell *cell) {
    return cell_as(cell, number_is_finite(cell->text) ? CELL_NUMERIC : CELL_FLOAT8);
}

/* A java.util.Date takes the days before 15 October 1582 to be of the Julian calendar. */
static struct datum read_moment(const struct cell *cell) {
    struct datum moment = cell_as(cell, cell->type == CELL_DATE ? CELL_DATE : CELL_TIMESTAMPTZ);
    moment.micros +=
        civil_julian_lag(moment.micros + moment.offset * MICROS_A_SECOND) * MICROS_A_DAY;
    return moment;
}

/* An array's elements keep their own types. */
static const struct own_type own_types[] = {
    {1005, {CELL_INT2, .is_array = true}}, {1231, {CELL_NUMERIC, .is_array = true}}, {0}};

const struct driver jdbc_driver = {.formats = ONE_OF(FORMAT_JAVA),
                                   .text_types = ONE_OF(CELL_INTERVAL) | ONE_OF(CELL_JSON),
                                   .readers = {[CELL_INT2] = read_smallint,
                                               [CELL_NUMERIC] = read_numeric,
                                               [CELL_DATE] = read_moment,
                                               [CELL_TIMESTAMP] = read_moment,
                                               [CELL_TIMESTAMPTZ] = read_moment},
                                   .own_types = own_types};
