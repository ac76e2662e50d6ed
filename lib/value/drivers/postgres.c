/* The types of PostgreSQL's own to_json. The server converts those that are not listed here. */
#include "value/driver.h"
#include "value/json.h"

#include <ctype.h>

/* NaN and Infinity end in a letter, and are strings. */
static bool read_number(struct cell *cell) {
    if (isdigit((unsigned char)cell->text.data[cell->text.length - 1]))
        return cell_as_json(cell);
    return cell_give(cell, datum_text(cell->text));
}

static bool read_timestamp(struct cell *cell) {
    struct buffer spelled = {0};
    json_add_timestamp(&spelled, cell->text);
    return cell_give(cell, datum_text(buffer_move(&spelled, cell->arena)));
}

const struct driver postgres_driver = {.formats = ONE_OF(FORMAT_JSON) | ONE_OF(FORMAT_PICKLE) |
                                                  ONE_OF(FORMAT_MARSHAL) | ONE_OF(FORMAT_PHP) |
                                                  ONE_OF(FORMAT_MSGPACK) | ONE_OF(FORMAT_JAVA),
                                       .readers = {[CELL_INT8] = cell_as_integer,
                                                   [CELL_FLOAT4] = read_number,
                                                   [CELL_FLOAT8] = read_number,
                                                   [CELL_NUMERIC] = read_number,
                                                   [CELL_TIMESTAMP] = read_timestamp,
                                                   [CELL_TIMESTAMPTZ] = read_timestamp,
                                                   [CELL_JSON] = cell_as_json}};
