/* value.types: what one database driver makes of each of PostgreSQL's types. */
#pragma once

#include "value/datum.h"
#include "value/rule.h"

enum cell_type {
    CELL_TEXT, /* and every type that is not listed */
    CELL_BOOLEAN,
    CELL_INT2,
    CELL_INT4,
    CELL_INT8,
    CELL_FLOAT4,
    CELL_FLOAT8,
    CELL_NUMERIC,
    CELL_UUID,
    CELL_BYTEA,
    CELL_DATE,
    CELL_TIME,
    CELL_TIMESTAMP,
    CELL_TIMESTAMPTZ,
    CELL_INTERVAL,
    CELL_JSON,
    CELL_TYPES
};

/* One cell while it is being read. */
struct cell {
    struct slice text; /* PostgreSQL's, and not NULL */
    enum cell_type type;
    struct arena *arena;
    struct error *why; /* as for a datum_writer */
};

/* The datum may point into the cell's text. A cell that the driver's type cannot hold is refused.
 */
typedef struct datum cell_reader(const struct cell *cell);

/* The natural datum for a cell of that type. Dates before Christ and infinite ones are refused. */
struct datum cell_as(const struct cell *cell, enum cell_type type);
/* Says that the driver's `type` cannot hold the cell. `advice` is added to the reason. */
struct datum cell_refuse(const struct cell *cell, const char *type, const char *advice);
/* False if the interval has months, or too many units of that size. */
bool interval_count_units(struct datum span, int64_t in_a_micro, int64_t *units);
/* A buffer in the arena, which must never need more than `room`. */
struct buffer buffer_in_arena(struct arena *arena, size_t room);

/* How one column is read. */
struct cell_rule {
    enum cell_type type;
    bool is_array;
    cell_reader *read; /* NULL for cell_as */
};

/* A type that one driver alone reads in a way of its own. */
struct own_type {
    uint32_t oid;
    struct cell_rule rule;
};

/* Where a driver differs from cell_as. */
struct driver {
    unsigned formats;    /* that can write all that it gives: ONE_OF each */
    unsigned text_types; /* that it leaves as PostgreSQL's text: ONE_OF each */
    cell_reader *readers[CELL_TYPES];

    bool leaves_arrays;               /* as PostgreSQL's text, such as {1,2} */
    const struct own_type *own_types; /* may be NULL; ends with oid 0 */
};

extern const struct driver *const drivers[DRIVER_COUNT];

struct cell_rule cell_rule_for(const struct driver *driver, uint32_t oid);
/* Also takes NULL, and arrays of any number of dimensions. */
struct datum cell_read(struct cell_rule rule, struct slice text, struct arena *arena,
                       struct error *why);
