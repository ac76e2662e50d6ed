/* A query's columns, and the types whose text form preheat understands. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum column_type {
    TYPE_OTHER, /* only the server can compare it or turn it into JSON */
    TYPE_TEXT,
    TYPE_PLAIN, /* a string in JSON, but not compared byte by byte: char(n), time, interval */
    TYPE_SMALLINT,
    TYPE_INTEGER,
    TYPE_BIGINT,
    TYPE_NUMBER,
    TYPE_BOOLEAN,
    TYPE_UUID,
    TYPE_DATE,
    TYPE_TIMESTAMP,
    TYPE_JSON,
    TYPE_BYTES,
};

struct column {
    const char *name;
    enum column_type type;
    uint32_t oid;
};

struct columns {
    struct column *at;
    size_t count;
};

static inline bool type_is_integer(enum column_type type) {
    return type >= TYPE_SMALLINT && type <= TYPE_BIGINT;
}

/* Whether split_by takes a column of this type. */
static inline bool type_can_be_split(enum column_type type) {
    return type_is_integer(type) || type == TYPE_TEXT || type == TYPE_PLAIN || type == TYPE_UUID ||
           type == TYPE_DATE || type == TYPE_TIMESTAMP;
}

/* Fails with ERROR_PLAN if the query has no such column, or two. `user` is how the message
 * begins, such as "the key uses {id}". */
bool columns_find(const struct columns *columns, const char *name, const char *user, size_t *index,
                  struct error *err);

/* Whether respell knows the type. */
bool type_is_respellable(enum column_type type);
/* Adds PostgreSQL's own spelling of `text`, such as 7 for 007. Fails with ERROR_PLAN if the type
 * cannot hold it. */
bool respell(enum column_type type, struct slice text, struct buffer *out, struct error *err);
/* Whether a row could give `cell`, as far as respell can tell: an integer is 7, but never 007. */
bool is_spelled_as_a_row(enum column_type type, struct slice cell, struct buffer *scratch);

/* TYPE_OTHER for any of PostgreSQL's types whose text form is not understood. */
enum column_type pg_column_type(uint32_t oid);
