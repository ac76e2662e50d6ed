#include "follow/follower.h"

#include "base/log.h"
#include "bloom/build.h"
#include "compare/compare.h"
#include "source/query.h"

/* During a batch, and for no longer than this, the next changes gather in the socket. */
static const double REST_SECONDS = 0.02;
static const double LOOK_SECONDS = 1, REVIEW_SECONDS = 1, UNSENT_SECONDS = 1;
/* A migration that is not one transaction may break a query for a moment. */
static const double MIGRATION_SECONDS = 3, MIGRATION_POLL = 0.1;

static bool prepare_apply(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    SCOPED(sources) sources = {0};
    const bool ok = sources_open(&sources, session, err) &&
                    compare_sources(&sources, session, err) &&
                    compare_judge(&sources, session, err);
    /* The comparison may have left a tier's query running, on a connection that is needed. */
    for (size_t i = 0; ok && i < sources.count; i++)
        query_rows_stop(&sources.at[i]);
    return (ok && apply_prepare(follower->apply, &sources, err)) ||
           session_end_requests(session, err);
}

/* Returns whether any tier or filter is ever read again. */
static bool take_limits(struct follower *follower) {
    const double period = follower->session->plan->follow.reread;
    bool has_any = false;
    for (size_t i = 0; i < follower->passes.count; i++) {
        const struct watch_limits limits = watch_limits_of(follower->intake.watch, i);
        const char *cause = limits.unsent_table != NULL ? limits.unsent_table : limits.unseen_input;
        struct reread *reread = &follower->passes.rereads[i];
        reread->period = limits.unsent_table != NULL ? fmin(period, UNSENT_SECONDS)
                         : cause != NULL             ? period
                                                     : NEVER;
        reread->periodic_cause.what = show("%s", cause != NULL ? cause : "");
        reread->can_recur = cause != NULL || limits.has_untraced_table;
        has_any |= reread->can_recur;
    }
    return has_any;
}

/* Only a first start copies keys, since later the application has written newer ones. Later
 * requests go beside the changes, since the application may be slow or away. */
static void leave_only_rows(struct follower *follower) {
    const struct plan *plan = follower->session->plan;
    for (size_t i = 0; i < plan->tiers.count; i++)
        follower->idle_tiers[i] = !plan->tiers.at[i].can.has_rows;
}

static bool prepare_again(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    const double untrue_since = follower->untrue_since,
                 give_up_at = clock_now() + MIGRATION_SECONDS;
    follower->untrue_since = untrue_since > 0 ? untrue_since : clock_now();
    passes_halt(&follower->passes);
    postgres_reconnect(session->pg);
    postgres_reconnect(follower->passes.rows.session.pg);
    for (;;) {
        *err = (struct error){0};
        problems_free(session->problems);
        *session->problems = (struct problems){0};
        if (intake_while_held(&follower->intake, watch_renew, err) && prepare_apply(follower, err))
            break;
        if (!pg_has_refused(err) || session->loop.closing || clock_now() > give_up_at)
            return err->kind != ERROR_INTERRUPTED && failure_in(err, "after a migration");
        if (!loop_sleep(&session->loop, MIGRATION_POLL, err))
            return false;
    }
    take_limits(follower);
    follower->untrue_since = untrue_since;
    return true;
}

/* Takes any failure. If a migration may be its cause, the plan is prepared anew. */
static bool outlast_migration(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    struct error fault;
    bool has_migrated;
    if (!pg_has_refused(err) || session->loop.closing)
        return false;
    if (!redis_drain(session->redis, &fault) ||
        !watch_find_migration(follower->intake.watch, &has_migrated, &fault))
        return !pg_has_refused(&fault) && failure_from(err, &fault);
    if (!has_migrated)
        return false;
    log_line(LOG_INFO, "a table, view, type or function has changed; preparing the plan anew");
    return prepare_again(follower, err);
}

bool follower_open(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    bool was_followed;
    passes_open(&follower->passes, session);
    follower->apply = apply_create(session);
    session->idle_tiers = follower->idle_tiers = allocate(session->plan->tiers.count, sizeof(bool));
    if (!intake_open(&follower->intake, session, err) ||
        !visibility_open(&follower->visibility, session, err) ||
        !repair_finds_record(session, &was_followed, err))
        return false;

    if (was_followed)
        leave_only_rows(follower);
    if (!prepare_apply(follower, err) || !session_lock(session, err))
        return false;
    /* From here on an outage is ridden out, however long it lasts. */
    session->redis_settings.retry_timeout = session->pg_settings.retry_timeout =
        follower->visibility.standby.primary_settings.retry_timeout = NEVER;
    return intake_start(&follower->intake, err);
}

void follower_stop(struct follower *follower) {
    side_pass_finish(&follower->passes.rows);
    side_pass_finish(&follower->passes.requests);
}

void follower_close(struct follower *follower) {
    intake_close(&follower->intake);
    visibility_close(&follower->visibility);
    passes_close(&follower->passes);
    pending_free(&follower->overtaken);
    follower->session->idle_tiers = NULL;
    free(follower->idle_tiers);
    apply_close(follower->apply);
    portion_free(&follower->portion);
    spool_free(&follower->second_passes.older);
    spool_free(&follower->second_passes.newer);
    pending_free(&follower->second_keys);
    losses_free(&follower->losses);
}

/* Redis is looked at first, so that whatever it loses during the repair leads to another. */
static bool repair(struct follower *follower, enum repair_cause cause, struct error *err) {
    struct session *session = follower->session;
    struct replication *stream = follower->intake.stream;
    const char *loss;
    uint64_t position;
    const double started = clock_now();
    const struct repair_counts before = follower->repairs;
    if (follower->untrue_since == 0)
        follower->untrue_since = started;
    passes_halt(&follower->passes);
    if (!losses_look(&follower->losses, session->redis, &loss, err) ||
        !replication_server_position(stream, &position, err))
        return false;
    if (follower->repairs.repairs == 0 && follower->losses.is_blind)
        session_skip_check(session, "for restarts and flushes of Redis: it gives no INFO");
    if (visibility_needs_replay(&follower->visibility))
        visibility_require_replay(&follower->visibility, position);
    while (!repair_plan(session, follower->apply, cause, replication_status(stream)->promotions,
                        &follower->repairs, err))
        if (!outlast_migration(follower, err))
            return false;
    if (!replication_server_position(stream, &follower->ready_at, err))
        return false;
    passes_restart(&follower->passes);
    leave_only_rows(follower);
    log_line(LOG_INFO, "compared the whole plan in %s: wrote %s, and removed %s",
             show_duration(clock_now() - started).text,
             show_counted(follower->repairs.written - before.written, "key").text,
             show_count(follower->repairs.removed - before.removed).text);
    follower->untrue_since = 0;
    return true;
}

static bool repair_after(struct follower *follower, const char *event, struct error *err) {
    log_line(LOG_WARNING, "%s; comparing the whole plan", event);
    return repair(follower, REPAIR_GAP, err);
}

/* The portion's keys and those of the second passes share one batch. */
static bool try_keys(struct follower *follower, struct error *err) {
    const struct pending *const sets[] = {&follower->portion.keys, &follower->second_keys};
    size_t added = 0;
    struct mark mark;
    for (size_t i = 0; i < LENGTH(sets); i++) {
        for (struct slice marks = buffer_slice(&sets[i]->marks); mark_next(&marks, &mark);) {
            if (mark.kind == MARK_WHOLE)
                passes_owe(&follower->passes, mark.target, mark.parts);
            else if (added++, !apply_add(follower->apply, mark, i > 0, err))
                return false;
        }
    }
    if (added > 0 && !apply_run(follower->apply, err))
        return false;
    for (size_t i = 0; follower->passes.rows.was_overtaken && i < LENGTH(sets); i++)
        for (struct slice marks = buffer_slice(&sets[i]->marks); mark_next(&marks, &mark);)
            if (mark.kind != MARK_WHOLE)
                pending_add(&follower->overtaken, mark);
    follower->passes.rows.was_overtaken = false;
    return true;
}

/* A key from before a migration may be one that its query takes no longer, as an enum's old name
 * is. The batch is then a gap. If it is the query itself that fails, the repair shows that. */
static bool apply_keys(struct follower *follower, struct error *err) {
    do {
        if (try_keys(follower, err))
            return true;
    } while (outlast_migration(follower, err));
    if (err->kind != ERROR_PLAN || follower->session->loop.closing || follower->untrue_since > 0)
        return false;
    log_line(LOG_WARNING, "%s", err->message);
    follower->portion.has_gap = true;
    return prepare_again(follower, err);
}

/* Once a pass has ended, none of its writes is still on the way. */
static bool has_overtaken_keys(const struct follower *follower) {
    return follower->passes.rows.job.state != SIDE_RUNNING && follower->overtaken.count > 0;
}

static double batch_due(const struct follower *follower) {
    return intake_has_work(&follower->intake) || has_overtaken_keys(follower)
               ? 0
               : second_passes_due(&follower->second_passes);
}

static void confirm(struct follower *follower, uint64_t position) {
    if (position > 0)
        replication_confirm(follower->intake.stream, position);
}

/* A reader that saw the old row may fill its key until delete_again after the commit became
 * visible, so the keys get a second pass then. If that time is over before the first pass, as in a
 * backlog, one pass is enough. On a standby, the time counts from when the rows were read there,
 * since nothing earlier shows that it has replayed the commit. */
static bool apply_batch(struct follower *follower, struct error *err) {
    struct portion *portion = &follower->portion;
    const struct visibility *visibility = &follower->visibility;
    uint64_t second_position;
    replication_rest(follower->intake.stream, clock_now() + REST_SECONDS);
    if (!intake_take(&follower->intake, &follower->visibility, portion, err))
        return false;
    pending_clear(&follower->second_keys);
    if (has_overtaken_keys(follower)) {
        pending_add_all(&follower->second_keys, buffer_slice(&follower->overtaken.marks));
        pending_clear(&follower->overtaken);
    }
    const double started = clock_now();
    if (!second_passes_take(&follower->second_passes, &follower->second_keys, &second_position,
                            err) ||
        !apply_keys(follower, err))
        return false;
    replication_rest(follower->intake.stream, 0);
    confirm(follower, second_position);
    const double visible_by =
        visibility_needs_replay(visibility) ? clock_now() : visibility->taken_at;
    const double due = visible_by + follower->session->plan->follow.delete_again;
    const bool needs_second_pass = portion->keys.count > 0 && due > fmax(started, visible_by);
    if (portion->has_gap &&
        !repair_after(follower,
                      "a table was truncated, or some changes cannot be traced to their keys", err))
        return false;
    portion->oldest = 0;
    if (needs_second_pass)
        return second_passes_add(&follower->second_passes, buffer_slice(&portion->keys.marks),
                                 portion->position, due, err);
    if (follower->second_passes.count > 0 && portion->position > 0)
        return second_passes_add(&follower->second_passes, LITERAL(""), portion->position, 0, err);
    confirm(follower, portion->position);
    return true;
}

static bool tend_stream(struct follower *follower, struct error *err) {
    const struct replication_status *stream = replication_status(follower->intake.stream);
    const bool was_connected = stream->is_connected;
    bool has_gap = false;
    if (!intake_tend(&follower->intake, &has_gap, err))
        return false;
    if (stream->is_connected && !was_connected)
        follower->ready_at = stream->server_position;
    if (!has_gap)
        return true;
    follower->untrue_since = clock_now();
    follower->second_passes.outdated = follower->second_passes.count;
    visibility_forget(&follower->visibility);
    return visibility_await_running(&follower->visibility, err) &&
           repair_after(follower, "changes may have been missed while the slot was gone", err);
}

static double look_due(const struct follower *follower) {
    return losses_need_look(&follower->losses, follower->session->redis) ? 0 : follower->next_look;
}

/* Bitmaps are left to lapse while new ids are not reaching them. */
static bool renew_filters(struct follower *follower, struct error *err) {
    const double oldest = follower->intake.portion.oldest;
    bool lacks_any;
    if (!replication_status(follower->intake.stream)->is_connected ||
        (oldest > 0 && clock_unix() - oldest > BLOOM_LEASE_MILLISECONDS / 1000.0))
        return true;
    if (!bloom_renew_bitmaps(follower->session, &lacks_any, err))
        return false;
    passes_note_filters(&follower->passes, lacks_any);
    return true;
}

static bool look_at_redis(struct follower *follower, struct error *err) {
    const char *loss;
    follower->next_look = clock_now() + LOOK_SECONDS;
    if (redis_is_away(follower->session->redis)) /* it may have come back without its keys */
        follower->untrue_since = clock_now();
    if (!losses_look(&follower->losses, follower->session->redis, &loss, err))
        return false;
    if (loss != NULL)
        return repair_after(follower, loss, err);
    follower->untrue_since = 0;
    return renew_filters(follower, err);
}

static bool review_tables(struct follower *follower, struct error *err) {
    follower->next_review = clock_now() + REVIEW_SECONDS;
    if (!intake_while_held(&follower->intake, watch_review, err))
        return false;
    take_limits(follower);
    return true;
}

/* A portion need not be full: it is whatever arrived while the last one was applied. */
static bool do_round(struct follower *follower, struct error *err) {
    const double now = clock_now();
    return tend_stream(follower, err) &&
           (now < look_due(follower) || look_at_redis(follower, err)) &&
           (now < follower->next_review || review_tables(follower, err)) &&
           (now < batch_due(follower) || apply_batch(follower, err)) &&
           (has_overtaken_keys(follower) || passes_tend(&follower->passes, follower->apply, err));
}

static double next_round(const struct follower *follower) {
    return fmin(fmin(look_due(follower), follower->next_review),
                fmin(batch_due(follower), passes_due(&follower->passes)));
}

bool follower_run(struct follower *follower, struct error *err) {
    const bool is_new = replication_status(follower->intake.stream)->slot_is_new;
    /* A slot keeps changes, but nothing keeps the keys that a tier has ceased to give meanwhile. */
    const bool has_all_changes = !take_limits(follower) && !is_new;
    follower->untrue_since = clock_now();
    if ((is_new && !visibility_await_running(&follower->visibility, err)) ||
        !repair(follower, has_all_changes ? REPAIR_RESUME : REPAIR_START, err))
        return false;
    follower->next_review = clock_now() + REVIEW_SECONDS;
    while ((do_round(follower, err) &&
            loop_wait(&follower->session->loop, next_round(follower), err)) ||
           (follower->untrue_since == 0 && outlast_migration(follower, err)))
        continue;
    return false;
}
