#include "follow/follower.h"

#include "base/log.h"
#include "compare/compare.h"
#include "source/query.h"

/* Waiting this much longer lets many small batches share one query. */
static const double GATHER_SECONDS = 0.05;

struct pass_header {
    double due;
    uint64_t position;
};

static bool second_passes_add(struct second_passes *queue, struct slice marks, uint64_t position,
                              double due, struct error *err) {
    const struct pass_header header = {due, position};
    char *record = spool_append(&queue->newer, sizeof header + marks.length, err);
    if (record == NULL)
        return false;
    memcpy(record, &header, sizeof header);
    memcpy(record + sizeof header, marks.data, marks.length);
    if (queue->count++ == 0)
        queue->first_due = due;
    return true;
}

/* When second_passes_take should be called next, or NEVER. */
static double second_passes_due(const struct second_passes *queue) {
    return queue->count > 0 ? queue->first_due + GATHER_SECONDS : NEVER;
}

static void turn_over(struct second_passes *queue) {
    spool_clear(&queue->older);
    const struct spool emptied = queue->older;
    queue->older = queue->newer;
    queue->newer = emptied;
    queue->offset = 0;
}

/* Moves the keys that are due to `keys`, until that is full, and sets `*position` to what may be
 * confirmed after them. Outdated positions give 0. */
static bool second_passes_take(struct second_passes *queue, struct pending *keys,
                               uint64_t *position, struct error *err) {
    *position = 0;
    for (const double now = clock_now(); queue->count > 0; queue->count--) {
        if (queue->offset == spool_size(&queue->older))
            turn_over(queue);
        uint64_t next = queue->offset;
        struct slice record;
        if (!spool_read(&queue->older, &next, &record, err))
            return false;
        struct pass_header header;
        memcpy(&header, record.data, sizeof header);
        queue->first_due = header.due;
        if (header.due > now || pending_is_full(keys))
            break;
        queue->offset = next;
        struct slice marks = slice_from(record, sizeof header);
        for (struct mark mark; mark_next(&marks, &mark);)
            pending_add(keys, mark);
        if (queue->outdated > 0)
            queue->outdated--;
        else if (header.position > 0)
            *position = header.position;
    }
    return true;
}

static const double LOOK_SECONDS = 1, REVIEW_SECONDS = 5;

static bool open_apply(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    struct sources sources;
    const bool ok = sources_open(&sources, session, err) &&
                    compare_sources(&sources, session, err) &&
                    compare_judge(&sources, session, err);
    /* The comparison may have left a tier's query running, on a connection that is needed. */
    for (size_t i = 0; ok && i < sources.count; i++)
        query_rows_stop(&sources.at[i]);
    if (!ok || (follower->apply = apply_open(session, &sources, err)) == NULL)
        session_settle(session);
    sources_free(&sources);
    return follower->apply != NULL;
}

bool follower_open(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    due_pass_open(&follower->due_pass, session);
    if (!intake_open(&follower->intake, session, err) ||
        !visibility_open(&follower->visibility, session, err) || !open_apply(follower, err) ||
        !session_lock(session, err))
        return false;
    /* From here on an outage is ridden out, however long it lasts. */
    session->redis_settings.retry_timeout = session->pg_settings.retry_timeout =
        follower->visibility.standby.primary_settings.retry_timeout = NEVER;
    return intake_start(&follower->intake, err);
}

void follower_close(struct follower *follower) {
    intake_close(&follower->intake);
    visibility_close(&follower->visibility);
    due_pass_close(&follower->due_pass);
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
    due_pass_end(&follower->due_pass);
    if (!losses_look(&follower->losses, session->redis, &loss, err) ||
        !replication_server_position(stream, &position, err))
        return false;
    if (follower->repairs.repairs == 0 && follower->losses.is_blind)
        session_skip_check(session, "for restarts and flushes of Redis: it gives no INFO");
    if (visibility_needs_replay(&follower->visibility))
        visibility_require_replay(&follower->visibility, position);
    if (!repair_plan(session, cause, &follower->repairs, err) ||
        !replication_server_position(stream, &follower->ready_at, err))
        return false;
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

static bool apply_keys(struct follower *follower, const struct pending *keys, enum apply_pass pass,
                       struct error *err) {
    const struct plan *plan = follower->session->plan;
    struct slice marks = buffer_slice(&keys->marks), cells[TEMPLATE_MAX_NAMES];
    for (struct mark mark; mark_next(&marks, &mark);) {
        const bool is_tier = mark.target < plan->tiers.count;
        if (is_tier)
            parts_split(mark.parts, plan->tiers.at[mark.target].key.name_count, cells);
        else if (mark.parts.length > 0)
            parts_split(mark.parts, 1, cells);
        else
            cells[0] = (struct slice){0};
        if (is_tier ? !apply_add(follower->apply, mark.target, cells, err)
                    : pass != APPLY_AGAIN &&
                          !apply_add_id(follower->apply, mark.target - plan->tiers.count, cells[0],
                                        err))
            return false;
    }
    return keys->count == 0 || apply_run(follower->apply, pass, err);
}

static void confirm(struct follower *follower, uint64_t position) {
    if (position > 0)
        replication_confirm(follower->intake.stream, position);
}

/* A reader that saw the old row may fill its key until delete_again after the commit became
 * visible, so the keys get a second pass then. If that time is over before the first pass, as in a
 * backlog, one pass is enough. On a standby, the time counts from when the rows were read there,
 * since nothing earlier shows that it has replayed the commit. */
static bool apply_portion(struct follower *follower, struct error *err) {
    struct portion *portion = &follower->portion;
    const struct visibility *visibility = &follower->visibility;
    if (!intake_take(&follower->intake, &follower->visibility, portion, err))
        return false;
    const double started = clock_now();
    if (!apply_keys(follower, &portion->keys, APPLY_FIRST, err))
        return false;
    const double visible_by =
        visibility_needs_replay(visibility) ? clock_now() : visibility->taken_at;
    const double due = visible_by + follower->session->plan->follow.delete_again;
    const bool needs_second_pass = portion->keys.count > 0 && due > started;
    if (portion->has_gap &&
        !repair_after(follower, "a table was truncated, or has changed as a whole", err))
        return false;
    portion->oldest = 0;
    if (needs_second_pass)
        return second_passes_add(&follower->second_passes, buffer_slice(&portion->keys.marks),
                                 portion->position, due, err);
    if (follower->second_passes.count > 0)
        return second_passes_add(&follower->second_passes, LITERAL(""), portion->position, 0, err);
    confirm(follower, portion->position);
    return true;
}

static bool apply_second_pass(struct follower *follower, struct error *err) {
    uint64_t position;
    pending_clear(&follower->second_keys);
    if (!second_passes_take(&follower->second_passes, &follower->second_keys, &position, err) ||
        !apply_keys(follower, &follower->second_keys, APPLY_AGAIN, err))
        return false;
    confirm(follower, position);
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
    return true;
}

static bool review_tables(struct follower *follower, struct error *err) {
    follower->next_review = clock_now() + REVIEW_SECONDS;
    return intake_review(&follower->intake, err);
}

/* A portion need not be full: it is whatever arrived while the last one was applied. */
static bool do_round(struct follower *follower, struct error *err) {
    const double now = clock_now();
    return tend_stream(follower, err) &&
           (now < look_due(follower) || look_at_redis(follower, err)) &&
           (now < follower->next_review || review_tables(follower, err)) &&
           (!intake_has_work(&follower->intake) || apply_portion(follower, err)) &&
           (now < second_passes_due(&follower->second_passes) ||
            apply_second_pass(follower, err)) &&
           (clock_now() < follower->due_pass.next_turn ||
            due_pass_turn(&follower->due_pass, follower->apply, err));
}

static double next_round(const struct follower *follower) {
    if (intake_has_work(&follower->intake))
        return 0;
    return fmin(fmin(look_due(follower), follower->next_review),
                fmin(second_passes_due(&follower->second_passes), follower->due_pass.next_turn));
}

bool follower_run(struct follower *follower, struct error *err) {
    const bool is_new = replication_status(follower->intake.stream)->slot_is_new;
    follower->untrue_since = clock_now();
    if ((is_new && !visibility_await_running(&follower->visibility, err)) ||
        !repair(follower, is_new ? REPAIR_START : REPAIR_RESUME, err))
        return false;
    follower->next_review = clock_now() + REVIEW_SECONDS;
    while (do_round(follower, err) &&
           loop_wait(&follower->session->loop, next_round(follower), err))
        continue;
    return false;
}
