/* The types of PostgreSQL's own to_json. The server converts those that are not listed here. */
#include "value/driver.h"
#include "value/json.h"

/* NaN and Infinity are strings. */
static struct datum read_number(const struct cell *cell) {
    return cell_as(cell, number_is_finite(cell->text) ? CELL_JSON : CELL_TEXT);
}

static struct datum read_timestamp(const struct cell *cell) {
    struct buffer spelled = {0};
    json_add_timestamp(&spelled, cell->text);
    return datum_text(buffer_move(&spelled, cell->arena));
}

const struct driver postgres_driver = {
    .formats = ONE_OF(FORMAT_JSON) | ONE_OF(FORMAT_PICKLE) | ONE_OF(FORMAT_MARSHAL) |
               ONE_OF(FORMAT_PHP) | ONE_OF(FORMAT_MSGPACK) | ONE_OF(FORMAT_JAVA),
    .text_types = ONE_OF(CELL_UUID) | ONE_OF(CELL_BYTEA) | ONE_OF(CELL_DATE) | ONE_OF(CELL_TIME) |
                  ONE_OF(CELL_INTERVAL),
    .readers = {[CELL_FLOAT4] = read_number,
                [CELL_FLOAT8] = read_number,
                [CELL_NUMERIC] = read_number,
                [CELL_TIMESTAMP] = read_timestamp,
                [CELL_TIMESTAMPTZ] = read_timestamp}};
