/* PHP's pdo_pgsql, which leaves most types as PostgreSQL's text. It gives bytea as a stream, which
 * PHP cannot serialize, so here it is the stream's contents. */
#include "value/driver.h"

const struct driver pdo_driver = {.formats = ONE_OF(FORMAT_PHP) | ONE_OF(FORMAT_JSON),
                                  .text_types =
                                      ~(ONE_OF(CELL_BOOLEAN) | ONE_OF(CELL_INT2) |
                                        ONE_OF(CELL_INT4) | ONE_OF(CELL_INT8) | ONE_OF(CELL_BYTEA)),
                                  .leaves_arrays = true};
