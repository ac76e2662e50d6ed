#include "postgres/wal_gauge.h"

#include "postgres/connect.h"

static const double LOOK_INTERVAL = 1, RETRY_SECONDS = 2;

/* A walsender reads only what is flushed, so the stream can always reach this position. */
static const char LOOK[] =
    "SELECT flushed - '0/0', (SELECT greatest(flushed - restart_lsn, 0) FROM "
    "pg_catalog.pg_replication_slots WHERE slot_name = $1) FROM "
    "pg_catalog.pg_current_wal_flush_lsn() AS flushed";

static bool take_look(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    const struct wal_gauge *gauge = context;
    *gauge->position = strtoull(cells[0].data, NULL, 10);
    *gauge->held_bytes = cells[1].data != NULL ? strtoull(cells[1].data, NULL, 10) : 0;
    return true;
}

static bool is_idle(const struct wal_gauge *gauge) {
    return gauge->link.connection != NULL && gauge->link.query == NULL;
}

static double arm_gauge(void *owner, struct pollfd *request) {
    (void)request;
    const struct wal_gauge *gauge = owner;
    return is_idle(gauge) ? gauge->look_at : NEVER;
}

static void fire_gauge(void *owner, short events) {
    (void)events;
    struct wal_gauge *gauge = owner;
    gauge->look_at = clock_now() + LOOK_INTERVAL;
    if (is_idle(gauge))
        pg_slot_start(&gauge->link, &gauge->query, NULL, "");
}

void wal_gauge_watch(struct wal_gauge *gauge, const struct pg_settings *settings) {
    gauge->query = (struct pg_query){PG_ALONE,
                                     LOOK,
                                     .params = &gauge->slot_name,
                                     .param_count = 1,
                                     .cell_count = 2,
                                     .on_row = take_look,
                                     .context = gauge};
    gauge->timer = (struct watcher){.arm = arm_gauge, .fire = fire_gauge, .owner = gauge};
    pg_slot_watch(&gauge->link, gauge->loop, settings);
    loop_watch(gauge->loop, &gauge->timer);
}

void wal_gauge_close(struct wal_gauge *gauge) {
    pg_slot_close(&gauge->link, clock_now());
    loop_unwatch(gauge->loop, &gauge->link.watcher);
    loop_unwatch(gauge->loop, &gauge->timer);
    free(gauge->link.cells);
}

bool wal_gauge_connect(struct wal_gauge *gauge, struct error *err) {
    if (gauge->link.connection == NULL)
        gauge->link.connection =
            pg_connect(&(struct pg_attempt){gauge->link.settings, .loop = gauge->loop}, err);
    return gauge->link.connection != NULL;
}

bool wal_gauge_mend(struct wal_gauge *gauge, struct error *err) {
    if (clock_now() < gauge->look_at || wal_gauge_connect(gauge, err))
        return true;
    gauge->look_at = clock_now() + RETRY_SECONDS;
    return (err->kind == ERROR_OUTAGE || err->kind == ERROR_FAILED) && recovered(err);
}

static bool finish_look(const struct wal_gauge *gauge, struct error *err) {
    while (gauge->link.query != NULL)
        if (!loop_wait(gauge->loop, NEVER, err))
            return false;
    return true;
}

bool wal_gauge_look(struct wal_gauge *gauge, struct error *err) {
    if (!finish_look(gauge, err))
        return false;
    fire_gauge(gauge, 0);
    return finish_look(gauge, err);
}
