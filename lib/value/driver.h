/* value.types: what one database driver makes of each of PostgreSQL's types. */
#pragma once

#include "base/error.h"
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
    struct arena *arena;
    struct error *why;
    struct datum value; /* comes as zero but for `bits`, and may point into `text` */
};

/* Sets `value`. A cell that the driver's type cannot hold fails, and `why` says so. */
typedef bool cell_reader(struct cell *cell);

/* Sets the value, and returns true. */
static inline bool cell_give(struct cell *cell, struct datum value) {
    cell->value = value;
    return true;
}

/* Fails because the driver's `type` cannot hold the cell. `advice` is added to the reason. */
bool cell_refuse(const struct cell *cell, const char *type, const char *advice);
/* For an interval that was read: false if it has months, or too many units of that size. */
bool cell_count_units(const struct cell *cell, int64_t in_a_micro, int64_t *units);
/* A buffer in the arena, which must never need more than `room`. */
struct buffer buffer_in_arena(struct arena *arena, size_t room);

/* How one column is read. */
struct cell_rule {
    cell_reader *read;
    uint8_t bits;
    bool is_array;
};

/* A type that one driver alone reads in a way of its own. */
struct own_type {
    uint32_t oid;
    struct cell_rule rule;
};

struct driver {
    unsigned formats; /* that can write all that it gives: ONE_OF each */
    /* NULL leaves PostgreSQL's text, but a boolean, a smallint and an integer are always read. */
    cell_reader *readers[CELL_TYPES];
    /* For an array's elements, where the driver treats them differently. */
    cell_reader *element_readers[CELL_TYPES];
    bool leaves_arrays;               /* as PostgreSQL's text, such as {1,2} */
    const struct own_type *own_types; /* may be NULL; ends with oid 0 */
};

extern const struct driver *const drivers[DRIVER_COUNT];

/* The readers that most drivers share. Dates before Christ and infinite ones fail. */
cell_reader cell_as_boolean, cell_as_integer, cell_as_float, cell_as_float32, cell_as_decimal,
    cell_as_uuid, cell_as_bytes, cell_as_date, cell_as_time, cell_as_timestamp, cell_as_instant,
    cell_as_interval, cell_as_json;

struct cell_rule cell_rule_for(const struct driver *driver, uint32_t oid);
/* Also takes NULL, and arrays of any number of dimensions. */
bool cell_read(struct cell_rule rule, struct slice text, struct arena *arena, struct datum *out,
               struct error *why);
