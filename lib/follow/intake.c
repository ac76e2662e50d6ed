#include "follow/intake.h"

#include "follow/repair.h"

enum { FULL_XIDS = 1 << 16, FULL_BACKLOG = 1 << 14, MARK_BYTES_AT_ONCE = 1 << 19 };

static bool must_pause(const struct intake *intake) {
    return intake->is_held || pending_is_full(&intake->portion.keys) ||
           intake->portion.xids.count >= FULL_XIDS || watch_backlog(intake->watch) >= FULL_BACKLOG;
}

static void hold(struct intake *intake, bool is_held) {
    intake->is_held = is_held;
    replication_pause(intake->stream, must_pause(intake));
}

static void note_transaction(struct intake *intake) {
    struct xids *xids = &intake->portion.xids;
    if (xids->count > 0 && xids->at[xids->count - 1] == intake->xid)
        return;
    APPEND(xids->at, xids->count, xids->capacity, intake->xid);
    if (intake->portion.oldest == 0)
        intake->portion.oldest = intake->committed_at;
    intake->portion.is_unfinished = true;
}

static bool on_message(void *context, const struct pgoutput_message *message, struct error *err) {
    struct intake *intake = context;
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        intake->xid = message->xid;
        intake->committed_at = message->committed_at;
        break;
    case PGOUTPUT_COMMIT:
        intake->transactions += intake->has_changed;
        intake->has_changed = intake->portion.is_unfinished = false;
        intake->portion.position = message->end;
        break;
    case PGOUTPUT_RELATION:
        note_transaction(intake);
        break;
    case PGOUTPUT_OTHER:
        break;
    default:
        note_transaction(intake);
        intake->has_changed = true;
        intake->changes++;
    }
    if (!watch_take(intake->watch, message, err))
        return false;
    if (must_pause(intake))
        replication_pause(intake->stream, true);
    return true;
}

bool intake_settings(const struct session *session, struct replication_settings *settings,
                     struct error *err) {
    const struct plan *plan = session->plan;
    *settings = (struct replication_settings){.server = session->pg_settings,
                                              .publication = plan->follow.publication,
                                              .slot = plan->follow.slot,
                                              .max_wal = plan->follow.max_wal};
    const char *primary_url;
    if (!setting_get(&plan->postgres.primary_url, &primary_url, err))
        return false;
    if (primary_url != NULL)
        settings->server.url = primary_url;
    return true;
}

bool intake_open(struct intake *intake, struct session *session, struct error *err) {
    *intake = (struct intake){.session = session};
    return (intake->watch =
                watch_open(session, &intake->portion.keys, &intake->portion.has_gap, err)) != NULL;
}

static bool before_new_slot(void *context, struct error *err) {
    return repair_note_gap(((struct intake *)context)->session, err);
}

bool intake_start(struct intake *intake, struct error *err) {
    struct replication_settings settings;
    if (!intake_settings(intake->session, &settings, err))
        return false;
    settings.on_message = on_message;
    settings.before_new_slot = before_new_slot;
    settings.context = intake;
    intake->stream = replication_open(&settings, &intake->session->loop, err);
    if (intake->stream != NULL)
        hold(intake, false);
    return intake->stream != NULL;
}

void portion_free(struct portion *portion) {
    pending_free(&portion->keys);
    free(portion->xids.at);
}

void intake_close(struct intake *intake) {
    replication_close(intake->stream);
    watch_close(intake->watch);
    portion_free(&intake->portion);
}

static void portion_clear(struct portion *portion) {
    pending_clear(&portion->keys);
    portion->xids.count = 0;
    *portion = (struct portion){.keys = portion->keys, .xids = portion->xids};
}

bool intake_tend(struct intake *intake, bool *has_gap, struct error *err) {
    hold(intake, true);
    if (!replication_mend(intake->stream, has_gap, err))
        return false;
    if (*has_gap) {
        /* Another server may have taken over, where these ids and positions mean nothing. */
        intake->portion.xids.count = 0;
        intake->portion.position = 0;
    }
    hold(intake, false);
    return true;
}

bool intake_while_held(struct intake *intake, bool (*work)(struct watch *watch, struct error *err),
                       struct error *err) {
    hold(intake, true);
    const bool ok = work(intake->watch, err);
    hold(intake, false);
    return ok;
}

bool intake_has_work(const struct intake *intake) {
    const struct portion *portion = &intake->portion;
    return portion->keys.count > 0 || portion->position > 0 || portion->has_gap ||
           watch_backlog(intake->watch) > 0 || must_pause(intake);
}

static bool await(struct intake *intake, struct visibility *visibility,
                  const struct portion *portion, struct error *err) {
    if (!visibility_await(visibility, &portion->xids, err))
        return false;
    if (portion->xids.count == 0 || !visibility_needs_replay(visibility))
        return true;
    uint64_t position = portion->position;
    if (portion->is_unfinished && !replication_server_position(intake->stream, &position, err))
        return false;
    visibility_require_replay(visibility, position);
    return true;
}

/* The stream stands still while watch.query names keys, so that no later commit is among them. */
bool intake_take(struct intake *intake, struct visibility *visibility, struct portion *portion,
                 struct error *err) {
    const bool has_backlog = watch_backlog(intake->watch) > 0;
    if (has_backlog) {
        hold(intake, true);
        if (!await(intake, visibility, &intake->portion, err) ||
            !watch_resolve(intake->watch, MARK_BYTES_AT_ONCE, err))
            return false;
    }
    const struct portion gathered = intake->portion;
    portion_clear(portion);
    intake->portion = *portion;
    *portion = gathered;
    if (watch_backlog(intake->watch) > 0) {
        intake->portion.position = portion->position;
        intake->portion.oldest = portion->oldest;
        portion->position = 0;
    }
    hold(intake, false);
    return has_backlog || await(intake, visibility, portion, err);
}
