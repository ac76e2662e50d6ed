/* Converts between libpq's forms and preheat's types: rows, column descriptions, errors and array
 * parameters. It does no I/O. */
#pragma once

#include "postgres/postgres.h"

#include <libpq-fe.h>

/* Both fill at most `room` cells, and return how many the row has. `line` is changed in place. */
size_t decode_row(const PGresult *result, struct slice *cells, size_t room);
size_t decode_copy_line(char *line, size_t length, struct slice *cells, size_t room);

void decode_description(const PGresult *result, const char *sql,
                        struct pg_description *description);
bool decode_has_columns(const PGresult *result, const struct columns *columns);
enum error_kind decode_sqlstate(const char *sqlstate);
void decode_error(const PGresult *result, struct pg_query *query);
