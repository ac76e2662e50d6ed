/* A small pool that runs statements in the background of the loop. Each statement has a read-only
 * transaction of its own, with local settings, which suits PgBouncer. */
#pragma once

#include "base/retry.h"
#include "key/template.h"
#include "value/columns.h"

struct pg_settings {
    const char *url;           /* NULL for libpq's PG* variables */
    const char *password;      /* replaces the URL's; may be NULL */
    const char *password_file; /* if set, it is read for each connection instead */
    const char *timezone;
    double statement_timeout, retry_timeout;
    size_t connections;
    struct pg_param {
        const char *name, *value;
    } * params;
    size_t param_count;
    bool obeys_policies; /* else a row security policy gives an error, and not fewer rows */
};

/* Gives 1 if the server has all that the primary had at the WAL position $1. */
#define PG_HAS_REPLAYED                                                                            \
    "SELECT (NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= $1::pg_lsn)::int"

/* Parallel array parameters, one for each placeholder of a key. Set `count`; the rest is zero. */
struct arrays {
    size_t count;
    struct buffer literals[TEMPLATE_MAX_NAMES];
};

void arrays_add(struct arrays *arrays, struct slice parts);
/* Points `params` at the finished literals, until the arrays change.  */
void arrays_close(struct arrays *arrays, const char **params);
void arrays_clear(struct arrays *arrays);
void arrays_free(struct arrays *arrays);

enum pg_mode {
    PG_ROWS,     /* takes parameters */
    PG_COPY,     /* `sql` is COPY ... TO STDOUT: the cheapest way to read many rows */
    PG_DESCRIBE, /* fills `description` and runs nothing */
    PG_ALONE,    /* our own SQL in one round trip: no transaction, settings or wait for replay */
};

enum pg_state { PG_IDLE, PG_RUNNING, PG_DONE, PG_FAILED };

/* The column of a table or view that a query hands on as it is. */
struct pg_origin {
    uint32_t table; /* 0 for an expression */
    int column;
};

struct pg_description {
    struct arena *arena; /* where the rest is allocated */
    const char *sql;
    struct columns columns;
    struct pg_origin *origins; /* one for each column */
    uint32_t *parameter_types;
    size_t parameter_count;
};

struct pg_query {
    enum pg_mode mode;
    const char *sql;
    const char *const *params;

    size_t param_count;
    size_t cell_count; /* of each row; another number is an error */
    struct pg_description *description;
    /* The planner overrates queries on the catalog, and would spend seconds compiling them. */
    bool avoids_jit;
    /* Not 0 for a statement that comes very often, with few rows. A connection with no pooler keeps
     * one plan for it under this number, for a second. */
    uint64_t kept_as;
    const char *const *switched_off; /* more settings, up to a NULL; may be NULL */
    /* If set, the query fails unless that statement still has those columns. The look at it takes
     * the locks that keep a migration out until the rows are read. */
    const struct pg_description *expected;
    /* Called before each attempt, to discard the rows of an attempt that failed. May be NULL. */
    void (*on_start)(void *context);
    /* Cells last for the call. Neither callback may wait. */
    bool (*on_row)(void *context, const struct slice *cells, struct error *err);
    void *context;
    struct buffer *into; /* if set, it gets every cell, each followed by a NUL */
    bool paused;         /* the caller's way to hold rows back */

    enum pg_state state; /* only PG_DONE says that the rows are complete */
    uint64_t rows;       /* of this attempt so far, the one being handed on included */
    struct error error;
    char sqlstate[6];
    size_t error_position; /* in characters from 1, or 0 */
    double started_at, ended_at;
    struct retry retry;
    bool has_given_up; /* pg_mend failed with this query's error, not with a later one */
};

/* Whether the server refused the statement, as opposed to an outage or the end of the job. */
static inline bool pg_has_refused(const struct error *err) {
    return err->kind == ERROR_PLAN || err->kind == ERROR_FAILED || err->kind == ERROR_MIGRATED;
}

static inline bool pg_refuse_columns(struct error *err) {
    return failure(err, ERROR_MIGRATED, "the query's columns changed while the job ran");
}

/* Connects at once, and does not retry that first connection. `settings` must outlive the pool. */
struct postgres *postgres_open(const struct pg_settings *settings, struct loop *loop,
                               struct error *err);
/* Cancels what is still running. Takes NULL. */
void postgres_close(struct postgres *pg);
/* Closes the idle connections, so that the next ones get the role's settings as they are now. Takes
 * NULL. */
void postgres_reconnect(struct postgres *pg);
/* HOST:PORT/DATABASE, of the first connection. */
const char *postgres_address(const struct postgres *pg);
/* Whether the database is UTF-8. One in another encoding cannot take every character we send. */
bool postgres_is_utf8(const struct postgres *pg);

/* From now on, each statement first waits until its own server has replayed the WAL up to
 * `position`, since one address may lead to several standbys. NULL ends that. */
void postgres_require_replay(struct postgres *pg, const char *position);
const char *postgres_required_replay(const struct postgres *pg);

/* Whether pg_start would return at once. */
bool pg_has_idle_connection(const struct postgres *pg);
/* `query` must stay where it is until it is done, has failed, or is abandoned. */
bool pg_start(struct postgres *pg, struct pg_query *query, struct error *err);
/* Starts a failed query again after a back-off, or fails with its error. Else does nothing. */
bool pg_mend(struct postgres *pg, struct pg_query *query, struct error *err);
/* These two wait for PG_DONE, retrying as needed. On failure the query is abandoned. */
bool pg_finish(struct postgres *pg, struct pg_query *query, struct error *err);
bool pg_run(struct postgres *pg, struct pg_query *query, struct error *err);
void pg_abandon(struct postgres *pg, struct pg_query *query);

/* Runs a query of our own, and replaces `out` with all its cells, each followed by a NUL.
 * `parameter` is $1, or NULL. */
bool pg_fetch(struct postgres *pg, const char *sql, const char *parameter, size_t cell_count,
              struct buffer *out, struct error *err);
