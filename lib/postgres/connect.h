/* Opens libpq connections without blocking the loop, and without ever quoting their URL. */
#pragma once

#include "base/bytes.h"
#include "base/loop.h"
#include "base/retry.h"
#include "postgres/postgres.h"

#include <libpq-fe.h>

struct pg_attempt {
    const struct pg_settings *settings;
    struct loop *loop;
    struct retry retry; /* the outage that it is part of, if any */
    bool is_first;      /* of its pool */
    bool is_for_replication;
    bool is_full; /* set if the server has no room for the connection */
};

/* Returns NULL with ERROR_PLAN for a malformed URL, with ERROR_OUTAGE if the server is away or
 * full, and with ERROR_FAILED if it refused us. Each host of a list gets its own connect_timeout.
 */
PGconn *pg_connect(struct pg_attempt *attempt, struct error *err);

enum pg_scope { PG_FOR_TRANSACTION, PG_FOR_SESSION };

/* Both add to the list of a SELECT. The second pins all that a value's text form depends on. */
void pg_add_setting(struct buffer *sql, PGconn *connection, const char *name, const char *value,
                    enum pg_scope scope);
void pg_add_text_form(struct buffer *sql, PGconn *connection, const char *timezone,
                      enum pg_scope scope);

/* Closes the connection, after trying until `give_up_at` to cancel a running statement. */
void pg_disconnect(PGconn *connection, double give_up_at);
