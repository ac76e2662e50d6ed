/* The calls of postgres.h: gives each statement a connection of the pool, and retries it. */
#include "postgres/postgres.h"

#include "base/log.h"
#include "base/text.h"
#include "postgres/connect.h"
#include "postgres/pool_slot.h"

#include <limits.h>

static const double CANCEL_SECONDS = 0.4;

struct postgres {
    const struct pg_settings *settings;
    struct loop *loop;
    struct buffer pinning; /* the SELECT that makes the settings of each transaction */
    struct buffer lasting; /* the same for the session, which kept statements need */
    struct shown position; /* empty, or what a standby must have replayed */
    struct pg_slot *slots;
    struct shown address;
    bool is_utf8;
    size_t usable; /* slots; fewer than the settings ask for if the server has no room */
};

/* A server that is blocked in sending rows heeds neither statement_timeout nor a cancel request,
 * and one that has sent them waits for COMMIT. If the link stalls, these settings make it drop the
 * session, with its snapshot and locks. A stricter idle limit of the server's own stays. */
static void add_stall_limits(const struct postgres *pg, PGconn *connection, enum pg_scope scope,
                             struct buffer *sql) {
    static const char idle[] = "idle_in_transaction_session_timeout";
    const struct shown limit =
        show("%.0fms", fmin(ceil(pg_silence_limit(pg->settings) * 1000), INT_MAX));
    pg_add_setting(sql, connection, "tcp_user_timeout", limit.text, scope);
    buffer_printf(sql,
                  ", CASE WHEN pg_catalog.current_setting('%s')::interval NOT BETWEEN '1ms' AND "
                  "'%s' THEN pg_catalog.set_config('%s', '%s', %s) END",
                  idle, limit.text, idle, limit.text,
                  scope == PG_FOR_TRANSACTION ? "true" : "false");
}

static void build_pinning(const struct postgres *pg, PGconn *connection, enum pg_scope scope,
                          struct buffer *sql) {
    const struct pg_settings *settings = pg->settings;
    const struct shown timeout = show("%.0f", ceil(settings->statement_timeout * 1000));
    buffer_add(sql, LITERAL("SELECT pg_catalog.pg_backend_pid()"));
    pg_add_setting(sql, connection, "statement_timeout", timeout.text, scope);
    pg_add_text_form(sql, connection, settings->timezone, scope);
    pg_add_setting(sql, connection, "row_security", settings->obeys_policies ? "on" : "off", scope);
    pg_add_setting(sql, connection, "plan_cache_mode",
                   scope == PG_FOR_SESSION ? "force_generic_plan" : "auto", scope);
    if (scope == PG_FOR_SESSION) { /* in place of BEGIN */
        pg_add_setting(sql, connection, "default_transaction_read_only", "on", scope);
        pg_add_setting(sql, connection, "default_transaction_isolation", "read committed", scope);
    }
    add_stall_limits(pg, connection, scope, sql);
    SCOPED(arena) names = {0};
    for (size_t i = 0; i < settings->param_count; i++)
        pg_add_setting(sql, connection,
                       arena_printf(&names, "preheat.%s", settings->params[i].name),
                       settings->params[i].value, scope);
}

struct postgres *postgres_open(const struct pg_settings *settings, struct loop *loop,
                               struct error *err) {
    PGconn *first = pg_connect(&(struct pg_attempt){settings, loop, .is_first = true}, err);
    if (first == NULL)
        return NULL;
    struct postgres *pg = allocate(1, sizeof *pg);
    *pg = (struct postgres){.settings = settings,
                            .loop = loop,
                            .usable = settings->connections,
                            .slots = allocate(settings->connections, sizeof *pg->slots)};
    const char *encoding = PQparameterStatus(first, "server_encoding");
    pg->is_utf8 = encoding != NULL && strcmp(encoding, "UTF8") == 0;
    pg->address = show("%s:%s/%s", PQhost(first), PQport(first), PQdb(first));
    build_pinning(pg, first, PG_FOR_TRANSACTION, &pg->pinning);
    build_pinning(pg, first, PG_FOR_SESSION, &pg->lasting);
    for (size_t i = 0; i < settings->connections; i++)
        pg_slot_watch(&pg->slots[i], loop, settings);
    pg->slots[0].connection = first;
    return pg;
}

void postgres_close(struct postgres *pg) {
    if (pg == NULL)
        return;
    const double give_up_at = clock_now() + CANCEL_SECONDS;
    for (size_t i = 0; i < pg->settings->connections; i++) {
        pg_slot_close(&pg->slots[i], give_up_at);
        loop_unwatch(pg->loop, &pg->slots[i].watcher);
        free(pg->slots[i].cells);
    }
    buffer_free(&pg->pinning);
    buffer_free(&pg->lasting);
    free(pg->slots);
    free(pg);
}

void postgres_reconnect(struct postgres *pg) {
    for (size_t i = 0; pg != NULL && i < pg->usable; i++)
        if (pg->slots[i].query == NULL)
            pg_slot_close(&pg->slots[i], clock_now());
}

const char *postgres_address(const struct postgres *pg) {
    return pg->address.text;
}

bool postgres_is_utf8(const struct postgres *pg) {
    return pg->is_utf8;
}

void postgres_require_replay(struct postgres *pg, const char *position) {
    pg->position = show("%s", position != NULL ? position : "");
}

const char *postgres_required_replay(const struct postgres *pg) {
    return pg->position.text;
}

static struct pg_slot *idle_slot(const struct postgres *pg) {
    for (size_t i = 0; i < pg->usable; i++)
        if (pg->slots[i].query == NULL)
            return &pg->slots[i];
    return NULL;
}

bool pg_has_idle_connection(const struct postgres *pg) {
    const struct pg_slot *slot = idle_slot(pg);
    return slot != NULL && slot->connection != NULL;
}

static bool try_start(struct postgres *pg, struct pg_query *query, struct error *err) {
    struct pg_slot *slot;
    while ((slot = idle_slot(pg)) == NULL)
        if (!loop_wait(pg->loop, NEVER, err))
            return false;
    struct pg_attempt attempt = {pg->settings, pg->loop, .retry = query->retry};
    if (slot->connection == NULL)
        slot->connection = pg_connect(&attempt, err);
    if (slot->connection != NULL) {
        const size_t length = pg->pinning.length;
        if (query->avoids_jit)
            pg_add_setting(&pg->pinning, slot->connection, "jit", "off", PG_FOR_TRANSACTION);
        for (const char *const *name = query->switched_off; name != NULL && *name != NULL; name++)
            pg_add_setting(&pg->pinning, slot->connection, *name, "0", PG_FOR_TRANSACTION);
        pg_slot_start(slot, query,
                      buffer_text(pg_slot_keeps(slot, query) ? &pg->lasting : &pg->pinning),
                      pg->position.text);
        pg->pinning.length = length;
        return true;
    }
    if (slot == pg->slots || !attempt.is_full)
        return false;
    pg->usable = (size_t)(slot - pg->slots);
    log_line(LOG_WARNING, "%s; going on with %s", err->message,
             show_counted(pg->usable, "connection").text);
    *err = (struct error){0};
    return try_start(pg, query, err);
}

static bool start(struct postgres *pg, struct pg_query *query, struct error *err) {
    query->has_given_up = false;
    while (!try_start(pg, query, err))
        if (!retry_again(&query->retry, pg->loop, err))
            return false;
    return true;
}

bool pg_start(struct postgres *pg, struct pg_query *query, struct error *err) {
    query->retry = (struct retry){.timeout = pg->settings->retry_timeout};
    return start(pg, query, err);
}

bool pg_mend(struct postgres *pg, struct pg_query *query, struct error *err) {
    if (query->state != PG_FAILED)
        return true;
    *err = query->error;
    if (retry_again(&query->retry, pg->loop, err))
        return start(pg, query, err);
    query->has_given_up = query->error.kind != ERROR_OUTAGE ||
                          (err->kind == ERROR_TIMEOUT && clock_now() >= query->retry.give_up_at);
    return false;
}

bool pg_finish(struct postgres *pg, struct pg_query *query, struct error *err) {
    while (query->state != PG_DONE) {
        if (query->state == PG_FAILED ? !pg_mend(pg, query, err)
                                      : !loop_wait(pg->loop, NEVER, err)) {
            pg_abandon(pg, query);
            return false;
        }
    }
    return true;
}

bool pg_run(struct postgres *pg, struct pg_query *query, struct error *err) {
    return pg_start(pg, query, err) && pg_finish(pg, query, err);
}

/* Cancels every running query, since a caller that abandons one is about to abandon them all. */
void pg_abandon(struct postgres *pg, struct pg_query *query) {
    if (query->state != PG_RUNNING)
        return;
    const double give_up_at = clock_now() + CANCEL_SECONDS;
    for (size_t i = 0; i < pg->settings->connections; i++)
        if (pg->slots[i].query != NULL)
            pg_slot_close(&pg->slots[i], give_up_at);
}

bool pg_fetch(struct postgres *pg, const char *sql, const char *parameter, size_t cell_count,
              struct buffer *out, struct error *err) {
    struct pg_query query = {.sql = sql,
                             .params = &parameter,
                             .param_count = parameter != NULL,
                             .cell_count = cell_count,
                             .avoids_jit = true,
                             .into = out};
    return pg_run(pg, &query, err);
}
