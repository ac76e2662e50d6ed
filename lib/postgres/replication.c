#include "postgres/replication.h"

#include "base/log.h"
#include "base/random.h"
#include "postgres/replication_reader.h"
#include "postgres/replication_slot.h"

#include <inttypes.h>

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
    replication_reader_watch(stream);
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
    *err = (struct error){0};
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
    replication_reader_close(stream);
    walsender_close(&stream->sender);
    wal_gauge_close(&stream->gauge, stream->loop);
    free(stream);
}
