#include "postgres/replication_reader.h"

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

void replication_reader_watch(struct replication *stream) {
    stream->watcher = (struct watcher){.arm = arm, .fire = fire, .owner = stream};
    loop_watch(stream->loop, &stream->watcher);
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

void replication_reader_close(struct replication *stream) {
    if (stream->settings.slot != NULL)
        say_goodbye(stream);
    disconnect(stream);
    loop_unwatch(stream->loop, &stream->watcher);
}
