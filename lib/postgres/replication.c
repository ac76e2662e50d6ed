#include "postgres/replication.h"

#include "base/log.h"
#include "base/random.h"
#include "postgres/connect.h"
#include "postgres/pool_slot.h"
#include "postgres/walsender.h"

#include <inttypes.h>

struct replication {
    struct replication_settings settings;
    struct loop *loop;
    struct walsender sender;
    /* An ordinary connection, which looks each second at where the WAL ends and how much the slot
     * holds. */
    struct pg_slot gauge;
    struct pg_query look;
    const char *look_params[1];
    double look_at;
    struct replication_status status;
    struct shown slot_name, history;
    struct watcher watcher;

    bool paused, has_unread, must_flush, in_transaction;
    uint64_t last_commit; /* the end of the last transaction that was handed on */
    uint64_t reported;    /* the confirmed position that the server knows of */
    double heard_at, reported_at, rests_until;

    struct error failure; /* why the connection ended, until replication_mend has seen it */
    struct retry retry;
    double mend_at;
};

enum { READS_A_TURN = 32 };
static const double STATUS_INTERVAL = 0.5, CONFIRM_INTERVAL = 0.05, GOODBYE_SECONDS = 0.5,
                    LONG_PAUSE = 2, LOOK_INTERVAL = 1;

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

static void start_look(struct replication *stream) {
    if (stream->gauge.connection == NULL || stream->gauge.query != NULL)
        return;
    stream->look_at = clock_now() + LOOK_INTERVAL;
    stream->look = (struct pg_query){PG_ALONE,
                                     LOOK,
                                     stream->look_params,
                                     .param_count = 1,
                                     .cell_count = 2,
                                     .on_row = take_look,
                                     .context = &stream->status};
    pg_slot_start(&stream->gauge, &stream->look, NULL, "");
}

static bool finish_look(const struct replication *stream, struct error *err) {
    while (stream->gauge.query != NULL)
        if (!loop_wait(stream->loop, NEVER, err))
            return false;
    return true;
}

static bool connect_gauge(struct replication *stream, struct error *err) {
    if (stream->gauge.connection == NULL)
        stream->gauge.connection =
            pg_connect(&(struct pg_attempt){&stream->settings.server, .loop = stream->loop}, err);
    return stream->gauge.connection != NULL;
}

/* A stream works without its gauge, so only the end of the job fails this. */
static bool mend_gauge(struct replication *stream, struct error *err) {
    if (clock_now() < stream->look_at || connect_gauge(stream, err))
        return true;
    stream->look_at = clock_now() + LONG_PAUSE;
    return (err->kind == ERROR_OUTAGE || err->kind == ERROR_FAILED) && recovered(err);
}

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
    /* One that has been paused for long must be heard first, or it would seem silent. */
    const bool rests = clock_now() < fmin(stream->rests_until, stream->heard_at + STATUS_INTERVAL);
    request->events =
        (short)((stream->paused || rests ? 0 : POLLIN) | (stream->must_flush ? POLLOUT : 0));
    return stream->has_unread && !stream->paused
               ? 0
               : fmin(report_at(stream), rests ? stream->rests_until : NEVER);
}

/* The main loop may be stuck for days, as when Redis is away, and only it makes the next slot. What
 * is unconfirmed counts too, since the gauge may have lost its connection. */
static void limit_held_wal(struct replication *stream) {
    struct replication_status *status = &stream->status;
    const uint64_t held = MAX(status->held_bytes, status->received - status->confirmed);
    if (!status->is_connected || stream->settings.slot != NULL || held < stream->settings.max_wal)
        return;
    log_line(LOG_WARNING,
             "giving up the slot, which holds %s of WAL; the whole plan will be compared. If this "
             "recurs while Redis is up, raise follow.max_wal",
             show_size((double)held).text);
    disconnect(stream);
    status->held_bytes = 0;
}

static void fire(void *owner, short events) {
    struct replication *stream = owner;
    if (clock_now() >= stream->look_at)
        start_look(stream);
    limit_held_wal(stream);
    if (!stream->status.is_connected)
        return;
    const double limit = walsender_silence_limit(&stream->settings.server);
    const double silence = clock_now() - stream->heard_at;
    if (stream->paused) {
        /* A server that shuts down waits for a paused reader for ever. It ends ordinary
         * connections first, so the gauge's loss is the sign to let go. */
        if ((events & (POLLHUP | POLLERR)) != 0 ||
            (stream->gauge.connection == NULL && silence > LONG_PAUSE))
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

void replication_rest(struct replication *stream, double until) {
    stream->rests_until = until;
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

/* Takes a failure, and returns whether to try again. */
static bool awaits_release(struct loop *loop, double give_up_at, struct error *err) {
    return err->kind == ERROR_LOCKED && clock_now() < give_up_at &&
           loop_sleep(loop, RELEASE_SECONDS / 20, err) && recovered(err);
}

/* The slot may be behind us, as the server saves its position only now and then. */
static bool continues(const struct replication *stream, const struct replication_slot *slot) {
    return !slot->is_new && strcmp(stream->history.text, stream->sender.history.text) == 0 &&
           slot->confirmed <= stream->status.confirmed &&
           stream->status.received <= stream->sender.position;
}

static bool start_stream(struct replication *stream, bool *has_gap, struct error *err) {
    const struct replication_settings *settings = &stream->settings;
    struct walsender *sender = &stream->sender;
    struct replication_status *status = &stream->status;
    /* The last temporary slot may outlive its dead link for a while, and so may its name. */
    stream->slot_name = settings->slot != NULL ? show("%s", settings->slot)
                                               : show("preheat_%016" PRIx64, random_entropy());
    struct replication_slot slot = {.name = stream->slot_name.text,
                                    .is_temporary = settings->slot == NULL};
    if (!walsender_connect(sender, err) || !walsender_check_server(sender, err) ||
        !connect_gauge(stream, err) || !replication_slot_find(sender, &slot, err))
        return false;
    const bool is_continued = continues(stream, &slot);
    if (!is_continued)
        stream->history = (struct shown){0}; /* so that a failure below cannot hide the gap */
    if (slot.is_new && !((slot.is_temporary || settings->before_new_slot(settings->context, err)) &&
                         replication_slot_make(sender, &slot, err)))
        return false;
    const uint64_t start = is_continued ? status->confirmed : slot.confirmed;
    if (!replication_slot_start(sender, slot.name, settings->publication, start, err))
        return false;
    *has_gap |= !is_continued;
    stream->history = sender->history;
    status->received = status->confirmed = stream->last_commit = start;
    status->server_position = MAX(sender->position, start);
    status->slot_is_new = slot.is_new;
    status->promotions = sender->promotions;
    if (slot.is_new)
        status->held_bytes = 0; /* the last look may have been at the slot before */
    status->is_connected = stream->has_unread = true;
    stream->in_transaction = stream->must_flush = false;
    stream->heard_at = clock_now();
    stream->retry = (struct retry){.timeout = settings->server.retry_timeout};
    return true;
}

static bool connect_once(struct replication *stream, bool *has_gap, struct error *err) {
    if (!start_stream(stream, has_gap, err))
        walsender_close(&stream->sender);
    return stream->status.is_connected;
}

struct replication *replication_open(const struct replication_settings *settings, struct loop *loop,
                                     struct error *err) {
    struct replication *stream = allocate(1, sizeof *stream);
    *stream = (struct replication){.settings = *settings,
                                   .loop = loop,
                                   .sender = {.settings = &stream->settings.server, .loop = loop},
                                   .paused = true,
                                   .mend_at = NEVER};
    stream->look_params[0] = stream->slot_name.text;
    pg_slot_watch(&stream->gauge, loop, &stream->settings.server);
    stream->watcher = (struct watcher){.arm = arm, .fire = fire, .owner = stream};
    loop_watch(loop, &stream->watcher);
    const double give_up_at = clock_now() + RELEASE_SECONDS;
    while (!connect_once(stream, &(bool){false}, err)) {
        if (!awaits_release(loop, give_up_at, err)) {
            replication_close(stream);
            return NULL;
        }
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
    pg_slot_close(&stream->gauge, clock_now());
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
    if (stream->status.is_connected) {
        if (!mend_gauge(stream, err) || !finish_look(stream, err))
            return false;
        start_look(stream); /* one that began earlier would not do */
        if (!finish_look(stream, err))
            return false;
    }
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
    pg_slot_close(&stream->gauge, clock_now());
    loop_unwatch(stream->loop, &stream->gauge.watcher);
    free(stream->gauge.cells);
    free(stream);
}

bool replication_drop_slot(const struct replication_settings *settings, struct loop *loop,
                           bool *existed, struct error *err) {
    struct walsender sender = {.settings = &settings->server, .loop = loop};
    const double give_up_at = clock_now() + RELEASE_SECONDS;
    bool ok = walsender_connect(&sender, err);
    *existed = false;
    while (ok && !replication_slot_drop(&sender, settings->slot, existed, err))
        ok = awaits_release(loop, give_up_at, err);
    walsender_close(&sender);
    return ok;
}
