#include "postgres/wal_gauge.h"

#include "postgres/connect.h"

static const double LOOK_INTERVAL = 1;

/* A walsender reads only what is flushed, so the stream can always reach this position. */
static const char LOOK[] =
    "SELECT flushed - '0/0', (SELECT greatest(flushed - restart_lsn, 0) FROM "
    "pg_catalog.pg_replication_slots WHERE slot_name = $1) FROM "
    "pg_catalog.pg_current_wal_flush_lsn() AS flushed";

static bool take_look(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct replication_status *status = context;
    status->server_position = strtoull(cells[0].data, NULL, 10);
    status->held_bytes = cells[1].data != NULL ? strtoull(cells[1].data, NULL, 10) : 0;
    return true;
}

static bool is_idle(const struct wal_gauge *gauge) {
    return gauge->link.connection != NULL && gauge->link.query == NULL;
}

static double arm(void *owner, struct pollfd *request) {
    (void)request;
    const struct wal_gauge *gauge = owner;
    return is_idle(gauge) ? gauge->look_at : NEVER;
}

static void fire(void *owner, short events) {
    (void)events;
    struct wal_gauge *gauge = owner;
    gauge->look_at = clock_now() + LOOK_INTERVAL;
    if (is_idle(gauge))
        pg_slot_start(&gauge->link, &gauge->query, "BEGIN READ ONLY", "");
}

void wal_gauge_watch(struct wal_gauge *gauge, const struct pg_settings *settings, struct loop *loop,
                     const char *slot_name, struct replication_status *status) {
    *gauge = (struct wal_gauge){.query = {.sql = LOOK,
                                          .params = &gauge->slot_name,
                                          .param_count = 1,
                                          .cell_count = 2,
                                          .on_row = take_look,
                                          .context = status},
                                .slot_name = slot_name,
                                .timer = {.arm = arm, .fire = fire, .owner = gauge}};
    pg_slot_watch(&gauge->link, loop, settings);
    loop_watch(loop, &gauge->timer);
}

void wal_gauge_close(struct wal_gauge *gauge, struct loop *loop) {
    pg_slot_close(&gauge->link, clock_now());
    loop_unwatch(loop, &gauge->link.watcher);
    loop_unwatch(loop, &gauge->timer);
    free(gauge->link.cells);
}

bool wal_gauge_connect(struct wal_gauge *gauge, struct loop *loop, struct error *err) {
    if (gauge->link.connection == NULL)
        gauge->link.connection =
            pg_connect(gauge->link.settings->url, loop, &(struct retry){0}, &(bool){false}, err);
    return gauge->link.connection != NULL;
}

static bool finish_look(const struct wal_gauge *gauge, struct loop *loop, struct error *err) {
    while (gauge->link.query != NULL)
        if (!loop_wait(loop, NEVER, err))
            return false;
    return true;
}

bool wal_gauge_look(struct wal_gauge *gauge, struct loop *loop, struct error *err) {
    if (!finish_look(gauge, loop, err))
        return false;
    fire(gauge, 0);
    return finish_look(gauge, loop, err);
}
