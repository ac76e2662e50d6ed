/* PHP's pdo_pgsql, which leaves most types as PostgreSQL's text. It gives bytea as a stream, which
 * PHP cannot serialize, so here it is the stream's contents. */
#include "value/driver.h"

const struct driver pdo_driver = {
    .formats = ONE_OF(FORMAT_PHP) | ONE_OF(FORMAT_JSON),
    .readers = {[CELL_INT8] = cell_as_integer, [CELL_BYTEA] = cell_as_bytes},
    .leaves_arrays = true};
