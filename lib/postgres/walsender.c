#include "postgres/walsender.h"

#include "base/log.h"
#include "postgres/connect.h"
#include "postgres/decode.h"
#include "postgres/pool_slot.h"

static const double LONGEST_SILENCE = 60, SLOW_SECONDS = 2, CANCEL_SECONDS = 0.4;

static const char POOLER_HINT[] = "a pooler such as PgBouncer passes on no replication connection; "
                                  "set postgres.primary_url to PostgreSQL's own address";

/* Reads a position such as 0/16B3748. */
static uint64_t wal_position(const char *text) {
    char *slash;
    const uint64_t high = strtoull(text, &slash, 16);
    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

double walsender_silence_limit(const struct pg_settings *settings) {
    return fmin(pg_silence_limit(settings), LONGEST_SILENCE);
}

/* A cell of the result's first row, empty for NULL. */
static const char *cell(const struct walsender *sender, int column) {
    return PQntuples(sender->result) > 0 && column < PQnfields(sender->result)
               ? PQgetvalue(sender->result, 0, column)
               : "";
}

bool walsender_lost(const struct walsender *sender, struct error *err) {
    const char *message = PQerrorMessage(sender->connection);
    if (*message == '\0')
        message = "the server ended the stream of changes";
    return failure(err, ERROR_OUTAGE, "PostgreSQL: %.*s", (int)strcspn(message, "\n"), message);
}

bool walsender_refused(struct walsender *sender, struct error *err) {
    struct pg_query failed = {0};
    decode_error(sender->result, &failed);
    *err = failed.error;
    if (strcmp(failed.sqlstate, "55006") == 0) {
        sender->may_pass = true;
        err->kind = ERROR_LOCKED;
        error_hint(err, "another process reads this slot; stop it, or give each plan a "
                        "follow.slot of its own");
    } else if (strcmp(failed.sqlstate, "53400") == 0) {
        sender->may_pass = true;
        error_hint(err, "raise max_replication_slots and restart PostgreSQL, or drop a slot that "
                        "is not needed: SELECT slot_name, active FROM pg_replication_slots");
    } else if (strcmp(failed.sqlstate, "42601") == 0) {
        err->kind = ERROR_FAILED;
        error_hint(err, "%s", POOLER_HINT);
    } else if (strcmp(failed.sqlstate, "42704") == 0 && strstr(err->message, "publication")) {
        err->kind = ERROR_FAILED;
        error_hint(err, "the publication must be older than the slot: create it as follow --setup "
                        "shows, and drop a named slot with follow --drop-slot");
    } else if (slice_is_among(slice_of(failed.sqlstate), "22P05 22021")) {
        sender->is_slot_stuck = true;
        err->kind = ERROR_OUTAGE;
    } else if (strcmp(failed.sqlstate, "57014") == 0 || strcmp(failed.sqlstate, "58P01") == 0) {
        /* A cancelled walsender, or removed WAL. The next connection finds out about the slot. */
        err->kind = ERROR_OUTAGE;
        err->hint[0] = '\0';
    }
    return false;
}

static bool await_result(struct walsender *sender, const char *slow_notice, struct error *err) {
    PGconn *connection = sender->connection;
    const double give_up_at =
        clock_now() + (slow_notice != NULL ? pg_silence_limit(sender->settings)
                                           : walsender_silence_limit(sender->settings));
    for (int unsent; (unsent = PQflush(connection)) != 0 || PQisBusy(connection);) {
        if (unsent < 0)
            return walsender_lost(sender, err);
        if (loop_await(sender->loop, PQsocket(connection), unsent ? POLLIN | POLLOUT : POLLIN,
                       slow_notice != NULL ? clock_now() + SLOW_SECONDS : give_up_at, err)) {
            if (!PQconsumeInput(connection))
                return walsender_lost(sender, err);
        } else if (err->kind != ERROR_OUTAGE) {
            return false;
        } else if (slow_notice == NULL) {
            return failure_in(err, "PostgreSQL's replication connection");
        } else {
            log_line(LOG_WARNING, "%s", slow_notice);
            slow_notice = NULL;
            *err = (struct error){0};
        }
    }
    return true;
}

/* Runs one command. `slow_notice` is logged if it takes long, and NULL if it never should. */
static bool run(struct walsender *sender, const char *command, const char *slow_notice,
                struct error *err) {
    PQclear(sender->result);
    sender->result = NULL;
    if (!PQsendQuery(sender->connection, command))
        return walsender_lost(sender, err);
    while (await_result(sender, slow_notice, err)) {
        PGresult *result = PQgetResult(sender->connection);
        if (result == NULL)
            return PQresultStatus(sender->result) != PGRES_FATAL_ERROR ||
                   walsender_refused(sender, err);
        PQclear(sender->result);
        sender->result = result;
        if (PQresultStatus(result) == PGRES_COPY_BOTH)
            return true;
    }
    return false;
}

static bool explain_refusal(struct walsender *sender, struct error *err) {
    const char *message = err->message;
    if (strstr(message, "max_wal_senders") != NULL) {
        sender->may_pass = true;
        err->kind = ERROR_FAILED;
        error_hint(err, "raise max_wal_senders and restart PostgreSQL; it needs wal_level = "
                        "logical too");
    } else if (strstr(message, "startup parameter") != NULL) {
        err->kind = ERROR_FAILED;
        error_hint(err, "%s", POOLER_HINT);
    }
    return false;
}

static bool pin_settings(struct walsender *sender, struct error *err) {
    SCOPED(buffer) sql = {0};
    buffer_add(&sql, LITERAL("SELECT NULL"));
    pg_add_text_form(&sql, sender->connection, sender->settings->timezone, PG_FOR_SESSION);
    /* Whole rows are sent, so a byte that is not UTF-8 would end the stream from any column. */
    const char *encoding = PQparameterStatus(sender->connection, "server_encoding");
    if (encoding != NULL && strcmp(encoding, "SQL_ASCII") == 0)
        pg_add_setting(&sql, sender->connection, "client_encoding", encoding, PG_FOR_SESSION);
    /* With this the server frees the slot of a dead link about when we notice it. */
    pg_add_setting(&sql, sender->connection, "wal_sender_timeout",
                   show("%.0fms", walsender_silence_limit(sender->settings) * 1000).text,
                   PG_FOR_SESSION);
    return run(sender, buffer_text(&sql), NULL, err);
}

bool walsender_connect(struct walsender *sender, struct error *err) {
    sender->may_pass = false;
    sender->connection = pg_connect(
        &(struct pg_attempt){sender->settings, sender->loop, .is_for_replication = true}, err);
    if (sender->connection == NULL)
        return explain_refusal(sender, err);
    if (!run(sender, "IDENTIFY_SYSTEM", NULL, err))
        return false;
    sender->history = show("%s/%s", cell(sender, 0), cell(sender, 1));
    sender->promotions = strtoull(cell(sender, 1), NULL, 10) - 1;
    sender->position = wal_position(cell(sender, 2));
    return pin_settings(sender, err);
}

void walsender_close(struct walsender *sender) {
    /* A stream ends with its socket, but the making of a slot must be cancelled. */
    if (sender->connection != NULL && PQisBusy(sender->connection))
        pg_disconnect(sender->connection, clock_now() + CANCEL_SECONDS);
    else
        PQfinish(sender->connection);
    PQclear(sender->result);
    sender->connection = NULL;
    sender->result = NULL;
}

bool walsender_check_server(struct walsender *sender, struct error *err) {
    if (!run(sender,
             "SELECT pg_is_in_recovery(), current_setting('wal_level'), "
             "regexp_split_to_array(lower(current_setting('synchronous_standby_names')), "
             "'[[:space:],()\"]+') && ARRAY['*', "
             "nullif(lower(current_setting('application_name')), '')]",
             NULL, err))
        return false;
    if (*cell(sender, 0) == 't') {
        sender->may_pass = true;
        error_set(err, ERROR_FAILED, "changes are read from the primary, and this is a standby");
        return failure_hint(err, "set postgres.primary_url to the primary's address");
    }
    if (strcmp(cell(sender, 1), "logical") != 0) {
        error_set(err, ERROR_FAILED, "PostgreSQL's wal_level is %s, and its changes need logical",
                  cell(sender, 1));
        return failure_hint(err, "run ALTER SYSTEM SET wal_level = logical and restart PostgreSQL; "
                                 "on RDS set rds.logical_replication = 1, and on Cloud SQL "
                                 "cloudsql.logical_decoding = on");
    }
    /* A commit would wait for our confirmation, and we for that commit to become visible. */
    if (*cell(sender, 2) == 't') {
        error_set(err, ERROR_FAILED,
                  "PostgreSQL would take preheat for a synchronous standby, and make the "
                  "application's commits wait for it");
        return failure_hint(err, "list the real standbys by name in synchronous_standby_names, "
                                 "with no * and without preheat's application_name");
    }
    return true;
}

enum slot_state { SLOT_ABSENT, SLOT_USABLE, SLOT_WITHOUT_FAILOVER, SLOT_LOST };

/* Replication commands know no backslash escapes, so libpq's quoting does not suit them. */
static void add_doubling(struct buffer *command, const char *text, const char *quotes) {
    for (; *text != '\0'; text++) {
        if (strchr(quotes, *text) != NULL)
            buffer_add_char(command, *text);
        buffer_add_char(command, *text);
    }
}

static bool run_on_slot(struct walsender *sender, const char *verb, const char *name,
                        const char *options, const char *slow_notice, struct error *err) {
    SCOPED(buffer) command = {0};
    buffer_printf(&command, "%s \"", verb);
    add_doubling(&command, name, "\"");
    buffer_printf(&command, "\" %s", options);
    return run(sender, buffer_text(&command), slow_notice, err);
}

/* Fails for a slot that belongs to something else. */
static bool find_slot(struct walsender *sender, struct replication_slot *slot,
                      enum slot_state *state, struct error *err) {
    enum { PLUGIN, DATABASE, CONFIRMED, IS_LOST, IS_OURS, LACKS_FAILOVER };
    char *name = must(PQescapeLiteral(sender->connection, slot->name, strlen(slot->name)));
    SCOPED(buffer) sql = {0};
    /* to_jsonb reads the columns that older servers lack. */
    buffer_printf(&sql,
                  "SELECT plugin, database, confirmed_flush_lsn, to_jsonb(s)->>'wal_status' = "
                  "'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL, database = "
                  "current_database(), to_jsonb(s)->>'failover' = 'false' AND NOT active "
                  "FROM pg_catalog.pg_replication_slots s WHERE slot_name = %s",
                  name);
    const bool ok = run(sender, buffer_text(&sql), NULL, err);
    PQfreemem(name);
    *state = SLOT_ABSENT;
    if (!ok || PQntuples(sender->result) == 0)
        return ok;
    *state = *cell(sender, IS_LOST) == 't'          ? SLOT_LOST
             : *cell(sender, LACKS_FAILOVER) == 't' ? SLOT_WITHOUT_FAILOVER
                                                    : SLOT_USABLE;
    slot->confirmed = wal_position(cell(sender, CONFIRMED));
    const char *plugin = cell(sender, PLUGIN);
    if (*plugin == '\0')
        error_set(err, ERROR_PLAN, "the slot \"%s\" is a physical one, for a standby", slot->name);
    else if (strcmp(plugin, "pgoutput") != 0)
        error_set(err, ERROR_PLAN, "the slot \"%s\" uses the plugin %s, and not pgoutput",
                  slot->name, plugin);
    else if (*cell(sender, IS_OURS) != 't')
        error_set(err, ERROR_PLAN, "the slot \"%s\" belongs to the database \"%s\"", slot->name,
                  cell(sender, DATABASE));
    else
        return true;
    return failure_hint(err, "it belongs to something else; give follow.slot another name");
}

static bool drop_slot(struct walsender *sender, const char *name, struct error *err) {
    return run_on_slot(sender, "DROP_REPLICATION_SLOT", name, "", NULL, err);
}

bool replication_slot_find(struct walsender *sender, struct replication_slot *slot,
                           struct error *err) {
    enum slot_state state = SLOT_ABSENT;
    if (!slot->is_temporary && !find_slot(sender, slot, &state, err))
        return false;
    slot->is_new = state == SLOT_ABSENT || state == SLOT_LOST || sender->is_slot_stuck;
    if (!slot->is_new)
        return state == SLOT_USABLE ||
               run_on_slot(sender, "ALTER_REPLICATION_SLOT", slot->name, "(FAILOVER)", NULL, err);
    if (state == SLOT_ABSENT)
        return true;
    log_line(LOG_WARNING,
             state == SLOT_LOST
                 ? "PostgreSQL has given up the WAL of the slot \"%s\", as max_slot_wal_keep_size "
                   "allows; making the slot again"
                 : "the slot \"%s\" holds a row that UTF-8 cannot spell; making the slot again",
             slot->name);
    return drop_slot(sender, slot->name, err);
}

bool replication_slot_make(struct walsender *sender, struct replication_slot *slot,
                           struct error *err) {
    const bool has_failover = PQserverVersion(sender->connection) >= 170000;
    if (!run_on_slot(sender, "CREATE_REPLICATION_SLOT", slot->name,
                     slot->is_temporary ? "TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT"
                     : has_failover     ? "LOGICAL pgoutput (SNAPSHOT 'nothing', FAILOVER)"
                                        : "LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                     "PostgreSQL makes the slot only once its open transactions have ended; they "
                     "are the rows of pg_stat_activity that have a backend_xid, and those of "
                     "pg_prepared_xacts",
                     err))
        return failure_in(err, "cannot make the slot \"%s\"", slot->name);
    slot->confirmed = wal_position(cell(sender, 1));
    sender->is_slot_stuck = false;
    return true;
}

bool replication_slot_start(struct walsender *sender, const char *name, const char *publication,
                            uint64_t position, struct error *err) {
    SCOPED(buffer) options = {0};
    buffer_printf(&options, "LOGICAL %X/%X (proto_version '1', publication_names '\"",
                  (unsigned)(position >> 32), (unsigned)position);
    add_doubling(&options, publication, "\"'");
    buffer_add(&options, LITERAL("\"')"));
    return run_on_slot(sender, "START_REPLICATION SLOT", name, buffer_text(&options), NULL, err);
}

bool replication_slot_drop(struct walsender *sender, const char *name, bool *existed,
                           struct error *err) {
    enum slot_state state;
    if (!find_slot(sender, &(struct replication_slot){.name = name}, &state, err))
        return false;
    *existed = state != SLOT_ABSENT;
    return !*existed || drop_slot(sender, name, err);
}
