#include "postgres/replication.h"

#include "base/log.h"
#include "base/random.h"
#include "postgres/connect.h"
#include "postgres/pool_slot.h"
#include "postgres/walsender.h"

#include <inttypes.h>

/* Looks each second at where the WAL ends and how much of it a slot holds. It has an ordinary
 * connection of its own, and works in the background of any wait. */

struct wal_gauge {
    struct pg_slot link; /* `link.connection` is NULL once it is lost */
    struct pg_query query;
    const char *slot_name;
    double look_at;
    struct watcher timer;
};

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
        pg_slot_start(&gauge->link, &gauge->query, "BEGIN READ ONLY", "");
}

/* The pointers must outlive the gauge, which must stay where it is. */
static void wal_gauge_watch(struct wal_gauge *gauge, const struct pg_settings *settings,
                            struct loop *loop, const char *slot_name,
                            struct replication_status *status) {
    *gauge = (struct wal_gauge){.query = {.sql = LOOK,
                                          .params = &gauge->slot_name,
                                          .param_count = 1,
                                          .cell_count = 2,
                                          .on_row = take_look,
                                          .context = status},
                                .slot_name = slot_name,
                                .timer = {.arm = arm_gauge, .fire = fire_gauge, .owner = gauge}};
    pg_slot_watch(&gauge->link, loop, settings);
    loop_watch(loop, &gauge->timer);
}

static void wal_gauge_close(struct wal_gauge *gauge, struct loop *loop) {
    pg_slot_close(&gauge->link, clock_now());
    loop_unwatch(loop, &gauge->link.watcher);
    loop_unwatch(loop, &gauge->timer);
    free(gauge->link.cells);
}

/* Does nothing if it is connected. */
static bool wal_gauge_connect(struct wal_gauge *gauge, struct loop *loop, struct error *err) {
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

/* Waits for a look that begins after this call, or for the loss of the connection. */
static bool wal_gauge_look(struct wal_gauge *gauge, struct loop *loop, struct error *err) {
    if (!finish_look(gauge, loop, err))
        return false;
    fire_gauge(gauge, 0);
    return finish_look(gauge, loop, err);
}

/* Finds or makes a logical replication slot, and starts its stream. */

struct replication_slot {
    const char *name;
    bool is_temporary;
    bool is_new;
    uint64_t confirmed; /* the slot delivers what commits after this position */
};

enum slot_state { SLOT_ABSENT, SLOT_USABLE, SLOT_LOST };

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
    return walsender_run(sender, buffer_text(&command), slow_notice, err);
}

/* Fails for a slot that belongs to something else. */
static bool find_slot(struct walsender *sender, struct replication_slot *slot,
                      enum slot_state *state, struct error *err) {
    enum { PLUGIN, DATABASE, CONFIRMED, IS_LOST, IS_OURS };
    char *name = must(PQescapeLiteral(sender->connection, slot->name, strlen(slot->name)));
    SCOPED(buffer) sql = {0};
    /* to_jsonb reads the columns that older servers lack. */
    buffer_printf(&sql,
                  "SELECT plugin, database, confirmed_flush_lsn, to_jsonb(s)->>'wal_status' = "
                  "'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL, database = "
                  "current_database() FROM pg_catalog.pg_replication_slots s WHERE slot_name = %s",
                  name);
    const bool ok = walsender_run(sender, buffer_text(&sql), NULL, err);
    PQfreemem(name);
    *state = SLOT_ABSENT;
    if (!ok || PQntuples(sender->result) == 0)
        return ok;
    *state = *walsender_cell(sender, IS_LOST) == 't' ? SLOT_LOST : SLOT_USABLE;
    slot->confirmed = wal_position(walsender_cell(sender, CONFIRMED));
    const char *plugin = walsender_cell(sender, PLUGIN);
    if (*plugin == '\0')
        error_set(err, ERROR_PLAN, "the slot \"%s\" is a physical one, for a standby", slot->name);
    else if (strcmp(plugin, "pgoutput") != 0)
        error_set(err, ERROR_PLAN, "the slot \"%s\" uses the plugin %s, and not pgoutput",
                  slot->name, plugin);
    else if (*walsender_cell(sender, IS_OURS) != 't')
        error_set(err, ERROR_PLAN, "the slot \"%s\" belongs to the database \"%s\"", slot->name,
                  walsender_cell(sender, DATABASE));
    else
        return true;
    return failure_hint(err, "it belongs to something else; give follow.slot another name");
}

static bool drop_slot(struct walsender *sender, const char *name, struct error *err) {
    return run_on_slot(sender, "DROP_REPLICATION_SLOT", name, "", NULL, err);
}

/* Set `name` and `is_temporary` first. Sets `is_new` if the slot has yet to be made, as it is
 * absent or has lost its WAL. */
static bool replication_slot_find(struct walsender *sender, struct replication_slot *slot,
                                  struct error *err) {
    enum slot_state state = SLOT_ABSENT;
    if (!slot->is_temporary && !find_slot(sender, slot, &state, err))
        return false;
    slot->is_new = state != SLOT_USABLE;
    if (state != SLOT_LOST)
        return true;
    log_line(LOG_WARNING,
             "PostgreSQL has given up the WAL of the slot \"%s\", as max_slot_wal_keep_size "
             "allows; making the slot again",
             slot->name);
    return drop_slot(sender, slot->name, err);
}

static bool replication_slot_make(struct walsender *sender, struct replication_slot *slot,
                                  struct error *err) {
    if (!run_on_slot(sender, "CREATE_REPLICATION_SLOT", slot->name,
                     slot->is_temporary ? "TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT"
                                        : "LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                     "PostgreSQL makes the slot only once its open transactions have ended; they "
                     "are the rows of pg_stat_activity that have a backend_xid",
                     err))
        return failure_in(err, "cannot make the slot \"%s\"", slot->name);
    slot->confirmed = wal_position(walsender_cell(sender, 1));
    return true;
}

static bool replication_slot_start(struct walsender *sender, const char *name,
                                   const char *publication, uint64_t position, struct error *err) {
    SCOPED(buffer) options = {0};
    buffer_printf(&options, "LOGICAL %X/%X (proto_version '1', publication_names '\"",
                  (unsigned)(position >> 32), (unsigned)position);
    add_doubling(&options, publication, "\"'");
    buffer_add(&options, LITERAL("\"')"));
    return run_on_slot(sender, "START_REPLICATION SLOT", name, buffer_text(&options), NULL, err);
}

bool replication_drop_slot(const struct replication_settings *settings, struct loop *loop,
                           bool *existed, struct error *err) {
    struct walsender sender = {.settings = &settings->server, .loop = loop};
    enum slot_state state = SLOT_ABSENT;
    const bool ok =
        walsender_connect(&sender, err) &&
        find_slot(&sender, &(struct replication_slot){.name = settings->slot}, &state, err) &&
        (state == SLOT_ABSENT || drop_slot(&sender, settings->slot, err));
    *existed = state != SLOT_ABSENT;
    walsender_close(&sender);
    return ok;
}

/* The half of a stream that runs in the background: it hands on messages, and reports back. */

struct replication {
    struct replication_settings settings;
    struct loop *loop;
    struct walsender sender;
    struct wal_gauge gauge;
    struct replication_status status;
    struct shown slot_name, history;
    struct watcher watcher;

    bool paused, has_unread, must_flush, in_transaction;
    uint64_t last_commit; /* the end of the last transaction that was handed on */
    uint64_t reported;    /* the confirmed position that the server knows of */
    double heard_at, reported_at;

    struct error failure; /* why the connection ended, until replication_mend has seen it */
    struct retry retry;
    double mend_at;
};

enum { READS_A_TURN = 32 };
static const double STATUS_INTERVAL = 0.5, CONFIRM_INTERVAL = 0.05, GOODBYE_SECONDS = 0.5,
                    LONG_PAUSE = 2;

static void disconnect(struct replication *stream) {
    /* A cancel request would be wasted on a stream, and would wait on a dead link. */
    PQfinish(stream->sender.connection);
    stream->sender.connection = NULL;
    stream->status.is_connected = false;
    stream->mend_at = 0;
}

static void lose_connection(struct replication *stream) {
    walsender_lost(&stream->sender, &stream->failure);
    disconnect(stream);
}

static void send_status(struct replication *stream, uint64_t confirmed, bool wants_reply) {
    if (!stream->status.is_connected)
        return;
    char status[PGOUTPUT_STATUS_SIZE];
    pgoutput_status(stream->status.received, confirmed, clock_unix(), wants_reply, status);
    PGconn *connection = stream->sender.connection;
    const int unsent =
        PQputCopyData(connection, status, sizeof status) < 0 ? -1 : PQflush(connection);
    stream->has_unread |= stream->must_flush || unsent > 0; /* libpq reads while it cannot send */
    stream->must_flush = unsent > 0;
    if (unsent < 0)
        lose_connection(stream);
}

/* Asking a quiet server for a reply is what tells a dead link from an idle one. */
static void report(struct replication *stream) {
    stream->reported = stream->status.confirmed;
    stream->reported_at = clock_now();
    send_status(stream, stream->reported,
                stream->reported_at - stream->heard_at >= STATUS_INTERVAL);
}

void replication_confirm(struct replication *stream, uint64_t position) {
    struct replication_status *status = &stream->status;
    status->confirmed = MAX(status->confirmed, MIN(position, status->received));
    if (status->confirmed >= stream->last_commit)
        status->confirmed = status->received;
}

static void take_keepalive(struct replication *stream, const struct pgoutput_frame *frame) {
    if (!stream->in_transaction) {
        stream->status.received = MAX(stream->status.received, frame->position);
        replication_confirm(stream, 0);
    }
    if (!frame->wants_reply)
        return;
    report(stream);
    /* A server that shuts down waits until all that it sent is confirmed, and by then it answers
     * none of the queries that this takes. Told no confirmed position, it settles for the received
     * one, and the slot stays where it is. */
    if (stream->status.confirmed < stream->status.received)
        send_status(stream, 0, false);
}

static void take_frame(struct replication *stream, struct slice bytes) {
    struct pgoutput_frame frame;
    if (!pgoutput_parse_frame(bytes, &frame)) {
        error_set(&stream->failure, ERROR_FAILED, "PostgreSQL sent a malformed change");
        disconnect(stream);
        return;
    }
    if (frame.is_keepalive) {
        take_keepalive(stream, &frame);
        return;
    }
    if (frame.message.kind == PGOUTPUT_BEGIN) {
        stream->in_transaction = true;
    } else if (frame.message.kind == PGOUTPUT_COMMIT) {
        stream->in_transaction = false;
        stream->last_commit = MAX(stream->last_commit, frame.message.end);
        stream->status.received = MAX(stream->status.received, frame.message.end);
    }
    if (frame.message.kind != PGOUTPUT_OTHER &&
        !stream->settings.on_message(stream->settings.context, &frame.message, &stream->failure))
        disconnect(stream);
}

static void take_end(struct replication *stream) {
    struct walsender *sender = &stream->sender;
    PQclear(sender->result);
    sender->result = PQisBusy(sender->connection) ? NULL : PQgetResult(sender->connection);
    if (sender->result != NULL && PQresultStatus(sender->result) == PGRES_FATAL_ERROR)
        walsender_refused(sender, &stream->failure);
    else
        walsender_lost(sender, &stream->failure);
    disconnect(stream);
}

static bool is_reading(const struct replication *stream) {
    return stream->status.is_connected && !stream->paused;
}

/* Hands on what libpq holds. False if that is nothing. */
static bool drain(struct replication *stream) {
    bool moved = false;
    while (is_reading(stream)) {
        char *bytes = NULL;
        const int length = PQgetCopyData(stream->sender.connection, &bytes, 1);
        if (length == 0)
            break;
        if (length > 0)
            take_frame(stream, (struct slice){bytes, (size_t)length});
        else
            take_end(stream);
        PQfreemem(bytes);
        moved = true;
    }
    return moved;
}

static void read_changes(struct replication *stream) {
    stream->has_unread = false;
    drain(stream);
    for (int reads = 0; reads < READS_A_TURN && is_reading(stream); reads++) {
        if (!PQconsumeInput(stream->sender.connection))
            lose_connection(stream);
        else if (!drain(stream))
            break;
    }
    stream->has_unread |= stream->paused;
    stream->heard_at = clock_now();
}

static double report_at(const struct replication *stream) {
    return stream->reported_at +
           (stream->status.confirmed > stream->reported ? CONFIRM_INTERVAL : STATUS_INTERVAL);
}

static double arm(void *owner, struct pollfd *request) {
    const struct replication *stream = owner;
    /* This only wakes the caller's loop, which may be too busy to mend at once. */
    if (!stream->status.is_connected)
        return stream->mend_at > clock_now() ? stream->mend_at : clock_now() + CONFIRM_INTERVAL;
    request->fd = PQsocket(stream->sender.connection);
    request->events = (short)((stream->paused ? 0 : POLLIN) | (stream->must_flush ? POLLOUT : 0));
    return stream->has_unread && !stream->paused ? 0 : report_at(stream);
}

static void fire(void *owner, short events) {
    struct replication *stream = owner;
    if (!stream->status.is_connected)
        return;
    const double limit = walsender_silence_limit(&stream->settings.server);
    const double silence = clock_now() - stream->heard_at;
    if (stream->paused) {
        /* A server that shuts down waits for a paused reader for ever. It ends ordinary
         * connections first, so the gauge's loss is the sign to let go. */
        if ((events & (POLLHUP | POLLERR)) != 0 ||
            (stream->gauge.link.connection == NULL && silence > LONG_PAUSE))
            lose_connection(stream);
    } else if ((events & ~POLLOUT) != 0 || stream->has_unread) {
        read_changes(stream);
    } else if (silence > limit) {
        error_set(&stream->failure, ERROR_OUTAGE,
                  "PostgreSQL's stream of changes has been silent for %s",
                  show_duration(limit).text);
        disconnect(stream);
    }
    if ((events & POLLOUT) != 0 || clock_now() >= report_at(stream))
        report(stream);
}

void replication_pause(struct replication *stream, bool paused) {
    stream->paused = paused;
}

/* Closing a socket with unread data resets it, which could discard the last confirmation. */
static void say_goodbye(struct replication *stream) {
    report(stream);
    PGconn *connection = stream->sender.connection;
    if (connection == NULL || PQputCopyEnd(connection, NULL) != 1 || PQflush(connection) != 0)
        return;
    struct pollfd request = {.fd = PQsocket(connection), .events = POLLIN};
    for (const double until = clock_now() + GOODBYE_SECONDS; clock_now() < until;) {
        char *bytes = NULL;
        const int length = PQgetCopyData(connection, &bytes, 1);
        PQfreemem(bytes);
        if (length < 0 || (length == 0 && poll(&request, 1, 50) > 0 && !PQconsumeInput(connection)))
            return;
    }
}

/* How long the walsender of a process that has just ended may keep its slot. */
static const double RELEASE_SECONDS = 2;
static const double GAUGE_RETRY_SECONDS = 2;

/* The slot may be behind us, as the server saves its position only now and then. */
static bool continues(const struct replication *stream, const struct replication_slot *slot) {
    return !slot->is_new && strcmp(stream->history.text, stream->sender.history.text) == 0 &&
           slot->confirmed <= stream->status.confirmed &&
           stream->status.received <= stream->sender.position;
}

static bool connect_once(struct replication *stream, bool *has_gap, struct error *err) {
    const struct replication_settings *settings = &stream->settings;
    struct walsender *sender = &stream->sender;
    struct replication_status *status = &stream->status;
    /* The last temporary slot may outlive its dead link for a while, and so may its name. */
    stream->slot_name = settings->slot != NULL ? show("%s", settings->slot)
                                               : show("preheat_%016" PRIx64, random_entropy());
    struct replication_slot slot = {.name = stream->slot_name.text,
                                    .is_temporary = settings->slot == NULL};
    bool ok = walsender_connect(sender, err) && walsender_check_server(sender, err) &&
              wal_gauge_connect(&stream->gauge, stream->loop, err) &&
              replication_slot_find(sender, &slot, err);
    if (ok && slot.is_new) {
        stream->history = (struct shown){0}; /* the slot may come to be even if this fails */
        ok = (slot.is_temporary || settings->before_new_slot(settings->context, err)) &&
             replication_slot_make(sender, &slot, err);
    }
    const bool is_continued = ok && continues(stream, &slot);
    const uint64_t start = is_continued ? status->confirmed : slot.confirmed;
    if (ok && !is_continued)
        stream->history = (struct shown){0}; /* so that a failure below cannot hide the gap */
    ok = ok && replication_slot_start(sender, slot.name, settings->publication, start, err);
    if (!ok) {
        walsender_close(sender);
        return false;
    }
    *has_gap |= !is_continued;
    stream->history = sender->history;
    status->received = status->confirmed = stream->last_commit = start;
    status->server_position = MAX(sender->position, start);
    status->slot_is_new = slot.is_new;
    status->is_connected = stream->has_unread = true;
    stream->in_transaction = stream->must_flush = false;
    stream->heard_at = clock_now();
    stream->retry = (struct retry){.timeout = settings->server.retry_timeout};
    return true;
}

struct replication *replication_open(const struct replication_settings *settings, struct loop *loop,
                                     struct error *err) {
    struct replication *stream = allocate(1, sizeof *stream);
    *stream = (struct replication){.settings = *settings,
                                   .loop = loop,
                                   .sender = {.settings = &stream->settings.server, .loop = loop},
                                   .paused = true,
                                   .mend_at = NEVER};
    wal_gauge_watch(&stream->gauge, &stream->settings.server, loop, stream->slot_name.text,
                    &stream->status);
    stream->watcher = (struct watcher){.arm = arm, .fire = fire, .owner = stream};
    loop_watch(loop, &stream->watcher);
    const double give_up_at = clock_now() + RELEASE_SECONDS;
    while (!connect_once(stream, &(bool){false}, err)) {
        if (err->kind != ERROR_LOCKED || clock_now() > give_up_at ||
            !loop_sleep(loop, RELEASE_SECONDS / 10, err)) {
            replication_close(stream);
            return NULL;
        }
        *err = (struct error){0};
    }
    return stream;
}

static bool back_off(struct replication *stream, struct error *err) {
    if (stream->sender.may_pass)
        err->kind = ERROR_OUTAGE;
    double delay;
    if (!retry_delay(&stream->retry, &delay, err))
        return false;
    stream->mend_at = clock_now() + delay;
    return true;
}

/* The stream works without its gauge, so only the end of the job is a failure here. */
static bool mend_gauge(struct replication *stream, struct error *err) {
    if (stream->gauge.link.connection != NULL || clock_now() < stream->gauge.look_at)
        return true;
    const bool ok = wal_gauge_connect(&stream->gauge, stream->loop, err);
    stream->gauge.look_at = clock_now() + (ok ? 0 : GAUGE_RETRY_SECONDS);
    if (!ok && err->kind != ERROR_OUTAGE && err->kind != ERROR_FAILED)
        return false;
    return recovered(err);
}

bool replication_mend(struct replication *stream, bool *has_gap, struct error *err) {
    if (stream->status.is_connected)
        return mend_gauge(stream, err);
    if (stream->failure.kind != ERROR_NONE) {
        *err = stream->failure;
        stream->failure = (struct error){0};
        return back_off(stream, err);
    }
    if (clock_now() < stream->mend_at)
        return true;
    /* The gauge's link has most likely gone the same way. */
    pg_slot_close(&stream->gauge.link, clock_now());
    if (!connect_once(stream, has_gap, err))
        return back_off(stream, err);
    stream->status.reconnects++;
    log_line(LOG_INFO, "reading PostgreSQL's changes again");
    return true;
}

const struct replication_status *replication_status(const struct replication *stream) {
    return &stream->status;
}

bool replication_server_position(struct replication *stream, uint64_t *position,
                                 struct error *err) {
    if (stream->status.is_connected &&
        !(mend_gauge(stream, err) && wal_gauge_look(&stream->gauge, stream->loop, err)))
        return false;
    *position = MAX(stream->status.server_position, stream->status.received);
    return true;
}

void replication_close(struct replication *stream) {
    if (stream == NULL)
        return;
    if (stream->settings.slot != NULL) /* it outlives the stream, and keeps the last confirmation */
        say_goodbye(stream);
    disconnect(stream);
    loop_unwatch(stream->loop, &stream->watcher);
    walsender_close(&stream->sender);
    wal_gauge_close(&stream->gauge, stream->loop);
    free(stream);
}
