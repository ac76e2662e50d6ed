/* The messages of PostgreSQL's pgoutput plugin, protocol version 1. Nothing is allocated: a message
 * points into the bytes that it was parsed from. */
#pragma once

#include "base/bytes.h"

/* Each is the byte that its message begins with. */
enum pgoutput_kind {
    PGOUTPUT_OTHER, /* such as a type or an origin, which say nothing about rows */
    PGOUTPUT_BEGIN = 'B',
    PGOUTPUT_COMMIT = 'C',
    PGOUTPUT_RELATION =
        'R', /* comes before a table's first change, and again when the table changes */
    PGOUTPUT_INSERT = 'I',
    PGOUTPUT_UPDATE = 'U',
    PGOUTPUT_DELETE = 'D',
    PGOUTPUT_TRUNCATE = 'T',
};

/* Columns, cells or relations. The pgoutput_next functions use a list up, so pass them a copy. */
struct pgoutput_list {
    size_t count;
    struct slice bytes;
};

struct pgoutput_column {
    const char *name;
    uint32_t type;
    bool is_identity; /* only these columns have their values in an old row */
};

struct pgoutput_cell {
    struct slice text; /* `data` is NULL for SQL's NULL, and if `is_unchanged` */
    bool is_unchanged; /* a TOASTed value that the update left alone */
};

struct pgoutput_message {
    enum pgoutput_kind kind;
    uint32_t xid;        /* BEGIN; it has no epoch */
    double committed_at; /* BEGIN and COMMIT, in Unix time by the server's clock */
    uint64_t end; /* COMMIT: the WAL position to confirm once the transaction is dealt with */

    uint32_t relation;            /* RELATION, INSERT, UPDATE and DELETE: the table's OID */
    const char *schema, *table;   /* RELATION */
    struct pgoutput_list columns; /* RELATION: the order of a row's cells */

    /* An absent row has no cells. An UPDATE has no old row if its identity stayed the same. */
    struct pgoutput_list old_row, new_row;
    bool old_row_is_whole; /* else the cells outside the identity are NULL, whatever they held */

    struct pgoutput_list truncated;
};

/* False if the message is malformed. It checks every list, so reading one cannot fail. */
bool pgoutput_parse(struct slice bytes, struct pgoutput_message *message);

/* Each is false at the end of the list. */
bool pgoutput_next_column(struct pgoutput_list *columns, struct pgoutput_column *column);
bool pgoutput_next_cell(struct pgoutput_list *row, struct pgoutput_cell *cell);
bool pgoutput_next_relation(struct pgoutput_list *truncated, uint32_t *relation);

/* What the replication protocol wraps around a message, or sends in its place. */
struct pgoutput_frame {
    bool is_keepalive;
    bool wants_reply;  /* of a keepalive */
    uint64_t position; /* of a keepalive: all that committed before it has been sent */
    struct pgoutput_message message;
};

bool pgoutput_parse_frame(struct slice bytes, struct pgoutput_frame *frame);

enum { PGOUTPUT_STATUS_SIZE = 34 };
/* The client's reply. A `confirmed` of 0 leaves the slot where it is. */
void pgoutput_status(uint64_t received, uint64_t confirmed, double unix_time, bool wants_reply,
                     char out[static PGOUTPUT_STATUS_SIZE]);
