/* Opens libpq connections without blocking the loop, and without ever quoting their URL. */
#pragma once

#include "base/bytes.h"
#include "base/loop.h"
#include "base/retry.h"

#include <libpq-fe.h>

/* Fails with ERROR_PLAN if libpq would refuse `url`, or read part of a password as the host. */
bool pg_url_check(const char *url, struct error *err);

/* A NULL `url` leaves everything to the PG* variables. Returns NULL with ERROR_OUTAGE if the
 * server is away or full, and with ERROR_FAILED if it refused us. Each host of a list gets
 * its own connect_timeout. */
PGconn *pg_connect(const char *url, struct loop *loop, const struct retry *retry, bool *is_full,
                   struct error *err);
PGconn *pg_connect_for_replication(const char *url, struct loop *loop, struct error *err);

enum pg_scope { PG_FOR_TRANSACTION, PG_FOR_SESSION };

/* Both add to the list of a SELECT. The second pins all that a value's text form depends on. */
void pg_add_setting(struct buffer *sql, PGconn *connection, const char *name, const char *value,
                    enum pg_scope scope);
void pg_add_text_form(struct buffer *sql, PGconn *connection, const char *timezone,
                      enum pg_scope scope);

/* Closes the connection, after trying until `give_up_at` to cancel a running statement. */
void pg_disconnect(PGconn *connection, double give_up_at);
