#include "postgres/pool_slot.h"

#include "key/template.h"
#include "postgres/connect.h"
#include "postgres/decode.h"

#include <inttypes.h>

enum { READS_A_TURN = 32 };
static const double SILENCE_GRACE = 2, CONTROL_TIMEOUT = 10, CANCEL_SECONDS = 0.2,
                    REPLAY_POLL = 0.01, KEEP_SECONDS = 1;

void pg_slot_close(struct pg_slot *slot, double give_up_at) {
    if (slot->connection != NULL)
        pg_disconnect(slot->connection, give_up_at);
    if (slot->query != NULL) {
        slot->query->state = PG_FAILED;
        if (slot->query->error.kind == ERROR_NONE)
            error_set(&slot->query->error, ERROR_OUTAGE, "PostgreSQL: the query was cancelled");
    }
    slot->connection = NULL;
    slot->query = NULL;
    slot->is_direct = false;
    number_map_free(&slot->kept);
}

static void give_up(struct pg_slot *slot) {
    pg_slot_close(slot, clock_now() + CANCEL_SECONDS);
}

static void lose_connection(struct pg_slot *slot) {
    const char *message = PQerrorMessage(slot->connection);
    if (slot->query->error.kind == ERROR_NONE)
        error_set(&slot->query->error, ERROR_OUTAGE, "PostgreSQL: %.*s",
                  (int)strcspn(message, "\n"), message);
    give_up(slot);
}

static void flush(struct pg_slot *slot) {
    const int status = PQflush(slot->connection);
    slot->must_flush = status > 0;
    if (status < 0)
        lose_connection(slot);
}

static bool describes_itself(const struct pg_query *query) {
    return query->mode == PG_ROWS && query->expected != NULL && query->expected->sql == query->sql;
}

static const char *described_sql(const struct pg_query *query) {
    return query->mode == PG_DESCRIBE                            ? query->sql
           : query->expected != NULL && !describes_itself(query) ? query->expected->sql
                                                                 : NULL;
}

/* A plan is soon forgotten, so that it outlives neither its query nor the constants it folded. */
static void choose_phases(struct pg_slot *slot) {
    const struct pg_query *query = slot->query;
    bool *needs = slot->needs;
    const bool keeps = pg_slot_keeps(slot, query);
    needs[PHASE_FORGET] =
        keeps && (slot->kept.count == 0 || query->started_at > slot->kept_since + KEEP_SECONDS);
    needs[PHASE_BEGIN] = needs[PHASE_SETTINGS] = needs[PHASE_COMMIT] =
        keeps ? needs[PHASE_FORGET] : query->mode != PG_ALONE;
    needs[PHASE_REPLAY] = slot->position.text[0] != '\0';
    needs[PHASE_PREPARE] = needs[PHASE_DESCRIBE] = described_sql(query) != NULL;
    needs[PHASE_STATEMENT] = query->mode != PG_DESCRIBE;
    /* A function in any other statement may change the session's settings. */
    if (needs[PHASE_FORGET] || (!keeps && query->mode != PG_ALONE)) {
        number_map_clear(&slot->kept);
        slot->kept_since = query->started_at;
    }
    needs[PHASE_KEEP] = keeps && number_map_get(&slot->kept, query->kept_as) == 0;
    if (keeps)
        *number_map_at(&slot->kept, query->kept_as) = 1;
}

/* The first from `phase` on that the query needs. */
static enum pg_phase needed_from(const struct pg_slot *slot, enum pg_phase phase) {
    while (phase < PHASE_DONE && !slot->needs[phase])
        phase++;
    return MIN(phase, PHASE_DONE);
}

/* The extended protocol takes one statement only, so user SQL cannot leave its transaction. The
 * answer to the settings comes at once, and shows that the link is alive. The question about replay
 * is inside the transaction, so a pooler cannot hand it to another server. */
static bool send_command(struct pg_slot *slot, enum pg_phase phase, const char *settings) {
    PGconn *connection = slot->connection;
    const struct pg_query *query = slot->query;
    const char *const position = slot->position.text;
    const struct shown name = show("preheat_%" PRIx64, query->kept_as);
    switch (phase) {
    case PHASE_SETTINGS:
        return PQsendQueryParams(connection, settings, 0, NULL, NULL, NULL, NULL, 0) &&
               PQsendFlushRequest(connection);
    case PHASE_REPLAY:
        return PQsendQueryParams(connection, PG_HAS_REPLAYED, 1, NULL, &position, NULL, NULL, 0);
    case PHASE_PREPARE:
        return PQsendPrepare(connection, "", described_sql(query), 0, NULL);
    case PHASE_DESCRIBE:
        return PQsendDescribePrepared(connection, "");
    case PHASE_KEEP:
        return PQsendPrepare(connection, name.text, query->sql, 0, NULL);
    case PHASE_STATEMENT:
        if (number_map_get(&slot->kept, query->kept_as) > 0)
            return PQsendQueryPrepared(connection, name.text, (int)query->param_count,
                                       query->params, NULL, NULL, 0);
        return PQsendQueryParams(connection, query->sql, (int)query->param_count, NULL,
                                 query->params, NULL, NULL, 0);
    default: /* a stricter level would take its snapshot before any wait for replay */
        return PQsendQueryParams(connection,
                                 phase == PHASE_COMMIT ? "COMMIT"
                                 : phase == PHASE_FORGET
                                     ? "DEALLOCATE ALL"
                                     : "BEGIN READ ONLY, ISOLATION LEVEL READ COMMITTED",
                                 0, NULL, NULL, NULL, NULL, 0);
    }
}

static bool is_copy(const struct pg_slot *slot, enum pg_phase phase) {
    return phase == PHASE_STATEMENT && slot->query->mode == PG_COPY;
}

static void enter(struct pg_slot *slot, enum pg_phase phase) {
    slot->phase = phase;
    if (phase == PHASE_STATEMENT && phase < slot->unsent && !is_copy(slot, phase))
        PQsetSingleRowMode(slot->connection);
}

/* libpq takes no COPY in a pipeline, so that goes alone. */
static void send_from(struct pg_slot *slot, enum pg_phase first, const char *settings) {
    const bool is_alone = is_copy(slot, first);
    bool ok = (is_alone ? PQexitPipelineMode : PQenterPipelineMode)(slot->connection);
    enum pg_phase last;
    slot->unsent = first;
    do {
        ok = ok && send_command(slot, last = slot->unsent, settings);
        slot->unsent = needed_from(slot, slot->unsent + 1);
    } while (ok && !is_alone && last != PHASE_REPLAY && slot->unsent != PHASE_DONE &&
             !is_copy(slot, slot->unsent));
    slot->ask_again_at = NEVER;
    slot->heard_at = clock_now();
    enter(slot, first);
    if (ok && (is_alone || PQpipelineSync(slot->connection)))
        flush(slot);
    else
        lose_connection(slot);
}

void pg_slot_start(struct pg_slot *slot, struct pg_query *query, const char *settings,
                   const char *position) {
    query->state = PG_RUNNING;
    query->error.kind = ERROR_NONE;
    query->sqlstate[0] = '\0';
    query->paused = false;
    query->rows = 0;
    query->started_at = clock_now();
    if (query->into != NULL)
        query->into->length = 0;
    if (query->on_start != NULL)
        query->on_start(query->context);
    slot->query = query;
    slot->copying = slot->has_unread = slot->took_large_row = false;
    slot->position = show("%s", query->mode == PG_ALONE ? "" : position);
    slot->cells = must(reallocarray(slot->cells, query->cell_count + 1, sizeof *slot->cells));
    choose_phases(slot);
    send_from(slot, needed_from(slot, PHASE_BEGIN), settings);
}

/* All that was sent has been answered. */
static void go_on(struct pg_slot *slot) {
    struct pg_query *query = slot->query;
    const double waited = clock_now() - query->started_at;
    const bool lags = slot->position.text[0] != '\0';
    if (lags && waited > slot->settings->retry_timeout && query->error.kind == ERROR_NONE) {
        error_set(&query->error, ERROR_TIMEOUT,
                  "a standby has not replayed the primary's position %s after %s",
                  slot->position.text, show_duration(waited).text);
        error_hint(&query->error, "postgres.url leads to several standbys, and one of them lags");
    }
    if (query->error.kind != ERROR_NONE) {
        give_up(slot);
    } else if (lags) {
        slot->ask_again_at = clock_now() + REPLAY_POLL;
    } else if (slot->unsent != PHASE_DONE) {
        send_from(slot, slot->unsent, NULL);
    } else {
        query->state = PG_DONE;
        query->ended_at = clock_now();
        slot->query = NULL;
        if (slot->took_large_row)
            give_up(slot);
    }
}

static void refuse_columns(struct pg_slot *slot) {
    pg_refuse_columns(&slot->query->error);
    give_up(slot);
}

static void deliver(struct pg_slot *slot, size_t cell_count) {
    struct pg_query *query = slot->query;
    query->rows++;
    if (query->into != NULL)
        parts_join(slot->cells, MIN(cell_count, query->cell_count), query->into);
    if (cell_count != query->cell_count)
        refuse_columns(slot);
    else if (query->on_row != NULL && !query->on_row(query->context, slot->cells, &query->error))
        give_up(slot);
}

static void take_result(struct pg_slot *slot, const PGresult *result) {
    struct pg_query *query = slot->query;
    const ExecStatusType status = PQresultStatus(result);
    slot->took_large_row |= PQresultMemorySize(result) >= BUFFER_LARGE;
    const bool is_description = slot->phase == PHASE_DESCRIBE && status == PGRES_COMMAND_OK;
    const bool shows_columns = is_description || (status == PGRES_SINGLE_TUPLE &&
                                                  query->rows == 0 && describes_itself(query));
    if (shows_columns && query->expected != NULL &&
        !decode_has_columns(result, &query->expected->columns))
        refuse_columns(slot);
    else if (status == PGRES_SINGLE_TUPLE)
        deliver(slot, decode_row(result, slot->cells, query->cell_count));
    else if (status == PGRES_COPY_OUT)
        slot->copying = true;
    else if (status == PGRES_FATAL_ERROR && query->error.kind == ERROR_NONE)
        decode_error(result, query);
    else if (slot->phase == PHASE_SETTINGS && PQntuples(result) == 1)
        slot->is_direct =
            strtol(PQgetvalue(result, 0, 0), NULL, 10) == PQbackendPID(slot->connection);
    else if (slot->phase == PHASE_REPLAY && PQntuples(result) == 1 &&
             *PQgetvalue(result, 0, 0) == '1')
        slot->position.text[0] = '\0';
    else if (is_description && query->mode == PG_DESCRIBE)
        decode_description(result, query->sql, query->description);
}

/* Handles one thing that libpq has received. False if there is nothing. */
static bool step(struct pg_slot *slot) {
    if (slot->copying) {
        char *line = NULL;
        const int length = PQgetCopyData(slot->connection, &line, 1);
        slot->took_large_row |= length >= BUFFER_LARGE;
        if (length > 0)
            deliver(slot,
                    decode_copy_line(line, (size_t)length, slot->cells, slot->query->cell_count));
        else if (length == -1)
            slot->copying = false; /* a result follows, and says whether the rows were all */
        else if (length < 0)
            lose_connection(slot);
        PQfreemem(line);
        return length != 0;
    }
    if (slot->ask_again_at != NEVER || PQisBusy(slot->connection))
        return false;
    PGresult *result = PQgetResult(slot->connection);
    if (result == NULL ? is_copy(slot, slot->phase) && slot->phase < slot->unsent
                       : PQresultStatus(result) == PGRES_PIPELINE_SYNC)
        go_on(slot);
    else if (result != NULL)
        take_result(slot, result);
    else if (PQstatus(slot->connection) == CONNECTION_BAD)
        lose_connection(slot);
    else
        enter(slot, needed_from(slot, slot->phase + 1));
    PQclear(result);
    return true;
}

static bool drain(struct pg_slot *slot) {
    bool moved = false;
    while (slot->query != NULL && !slot->query->paused && step(slot))
        moved = true;
    slot->has_unread = slot->query != NULL && slot->query->paused;
    return moved;
}

double pg_silence_limit(const struct pg_settings *settings) {
    return settings->statement_timeout + SILENCE_GRACE;
}

/* The server enforces statement_timeout; this catches a server that is frozen or cut off. */
static double answer_timeout(const struct pg_slot *slot) {
    const double seconds = pg_silence_limit(slot->settings);
    return slot->query->mode != PG_ALONE && slot->phase >= PHASE_PREPARE &&
                   slot->phase <= PHASE_STATEMENT
               ? seconds
               : fmin(seconds, CONTROL_TIMEOUT);
}

static double arm(void *owner, struct pollfd *request) {
    const struct pg_slot *slot = owner;
    if (slot->query == NULL || slot->query->paused)
        return NEVER;
    if (slot->ask_again_at != NEVER)
        return slot->ask_again_at;
    request->fd = PQsocket(slot->connection);
    request->events = slot->must_flush ? POLLIN | POLLOUT : POLLIN;
    return slot->has_unread ? 0 : slot->heard_at + answer_timeout(slot);
}

static void fire(void *owner, short events) {
    struct pg_slot *slot = owner;
    if (slot->query == NULL)
        return;
    if (slot->ask_again_at != NEVER) {
        send_from(slot, PHASE_REPLAY, NULL);
        return;
    }
    if (events == 0 && !slot->has_unread) {
        error_set(&slot->query->error, ERROR_OUTAGE, "PostgreSQL has not answered for %s",
                  show_duration(answer_timeout(slot)).text);
        give_up(slot);
        return;
    }
    if (slot->must_flush)
        flush(slot);
    drain(slot);
    for (int reads = 0; reads < READS_A_TURN && slot->query != NULL && !slot->query->paused;
         reads++) {
        if (!PQconsumeInput(slot->connection))
            lose_connection(slot);
        else if (!drain(slot))
            break;
    }
    slot->heard_at = clock_now();
}

void pg_slot_watch(struct pg_slot *slot, struct loop *loop, const struct pg_settings *settings) {
    slot->settings = settings;
    slot->watcher = (struct watcher){.arm = arm, .fire = fire, .owner = slot};
    loop_watch(loop, &slot->watcher);
}
