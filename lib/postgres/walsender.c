#include "postgres/walsender.h"

#include "base/log.h"
#include "postgres/connect.h"
#include "postgres/decode.h"
#include "postgres/pool_slot.h"

static const double LONGEST_SILENCE = 60, SLOW_SECONDS = 2, CANCEL_SECONDS = 0.4;

static const char POOLER_HINT[] = "a pooler such as PgBouncer passes on no replication connection; "
                                  "set postgres.primary_url to PostgreSQL's own address";

uint64_t wal_position(const char *text) {
    char *slash;
    const uint64_t high = strtoull(text, &slash, 16);
    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

double walsender_silence_limit(const struct pg_settings *settings) {
    return fmin(pg_silence_limit(settings), LONGEST_SILENCE);
}

const char *walsender_cell(const struct walsender *sender, int column) {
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

bool walsender_run(struct walsender *sender, const char *command, const char *slow_notice,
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
    /* With this the server frees the slot of a dead link about when we notice it. */
    if (PQserverVersion(sender->connection) >= 120000)
        pg_add_setting(&sql, sender->connection, "wal_sender_timeout",
                       show("%.0fms", walsender_silence_limit(sender->settings) * 1000).text,
                       PG_FOR_SESSION);
    return walsender_run(sender, buffer_text(&sql), NULL, err);
}

bool walsender_connect(struct walsender *sender, struct error *err) {
    const char *url = sender->settings->url;
    sender->may_pass = false;
    if (url != NULL && !pg_url_check(url, err))
        return false;
    sender->connection = pg_connect_for_replication(url, sender->loop, err);
    if (sender->connection == NULL)
        return explain_refusal(sender, err);
    if (!walsender_run(sender, "IDENTIFY_SYSTEM", NULL, err))
        return false;
    sender->history = show("%s/%s", walsender_cell(sender, 0), walsender_cell(sender, 1));
    sender->position = wal_position(walsender_cell(sender, 2));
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
    if (!walsender_run(sender,
                       "SELECT pg_is_in_recovery(), current_setting('wal_level'), "
                       "regexp_split_to_array(lower(current_setting('synchronous_standby_names')), "
                       "'[[:space:],()\"]+') && ARRAY['*', "
                       "nullif(lower(current_setting('application_name')), '')]",
                       NULL, err))
        return false;
    if (*walsender_cell(sender, 0) == 't') {
        sender->may_pass = true;
        error_set(err, ERROR_FAILED, "changes are read from the primary, and this is a standby");
        return failure_hint(err, "set postgres.primary_url to the primary's address");
    }
    if (strcmp(walsender_cell(sender, 1), "logical") != 0) {
        error_set(err, ERROR_FAILED, "PostgreSQL's wal_level is %s, and its changes need logical",
                  walsender_cell(sender, 1));
        return failure_hint(err, "run ALTER SYSTEM SET wal_level = logical and restart PostgreSQL; "
                                 "on RDS set rds.logical_replication = 1, and on Cloud SQL "
                                 "cloudsql.logical_decoding = on");
    }
    /* A commit would wait for our confirmation, and we for that commit to become visible. */
    if (*walsender_cell(sender, 2) == 't') {
        error_set(err, ERROR_FAILED,
                  "PostgreSQL would take preheat for a synchronous standby, and make the "
                  "application's commits wait for it");
        return failure_hint(err, "list the real standbys by name in synchronous_standby_names, "
                                 "with no * and without preheat's application_name");
    }
    return true;
}
