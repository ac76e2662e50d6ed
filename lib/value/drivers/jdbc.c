/* What ResultSet.getObject gives with PostgreSQL's JDBC driver, in a JVM whose zone is UTC. The
 * driver's own classes are left out: PgArray is not serializable, and the serial versions of
 * PGobject and PGInterval change between releases. */
#include "value/civil_time.h"
#include "value/driver.h"

static bool read_smallint(struct cell *cell) {
    cell->value.bits = 32;
    return cell_as_integer(cell);
}

/* NaN and Infinity end in a letter, and are doubles. */
static bool read_numeric(struct cell *cell) {
    const bool is_finite = cell->text.data[cell->text.length - 1] <= '9';
    return (is_finite ? cell_as_decimal : cell_as_float)(cell);
}

/* A java.util.Date takes the days before 15 October 1582 to be of the Julian calendar. */
static bool to_java_calendar(struct datum *moment) {
    const int64_t local = moment->micros + moment->offset * MICROS_A_SECOND;
    moment->micros += civil_julian_lag(local) * MICROS_A_DAY;
    return true;
}

static bool read_date(struct cell *cell) {
    return cell_as_date(cell) && to_java_calendar(&cell->value);
}

static bool read_timestamp(struct cell *cell) {
    return cell_as_instant(cell) && to_java_calendar(&cell->value);
}

const struct driver jdbc_driver = {
    .formats = ONE_OF(FORMAT_JAVA),
    .readers = {[CELL_INT2] = read_smallint,
                [CELL_INT8] = cell_as_integer,
                [CELL_FLOAT4] = cell_as_float32,
                [CELL_FLOAT8] = cell_as_float,
                [CELL_NUMERIC] = read_numeric,
                [CELL_UUID] = cell_as_uuid,
                [CELL_BYTEA] = cell_as_bytes,
                [CELL_DATE] = read_date,
                [CELL_TIME] = cell_as_time,
                [CELL_TIMESTAMP] = read_timestamp,
                [CELL_TIMESTAMPTZ] = read_timestamp},
    .element_readers = {[CELL_INT2] = cell_as_integer, [CELL_NUMERIC] = cell_as_decimal}};
