#include "follow/status.h"

#include "base/files.h"
#include "base/log.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static const double TICK_SECONDS = 0.05, EXPORT_SECONDS = 1, READY_LAG = 5, READY_REREAD_LAG = 1;
static const double LINE_SECONDS = 60, TROUBLE_LINE_SECONDS = 5;

const char *const follow_state_names[] = {
    [FOLLOW_STARTING] = "starting",
    [FOLLOW_REPAIRING] = "repairing",
    [FOLLOW_BEHIND] = "catching_up",
    [FOLLOW_NO_REDIS] = "waiting_for_redis",
    [FOLLOW_NO_POSTGRES] = "waiting_for_postgres",
    [FOLLOW_READY] = "ready",
};

static const char *const phrases[] = {[FOLLOW_STARTING] = "starting",
                                      [FOLLOW_REPAIRING] = "comparing the whole plan",
                                      [FOLLOW_BEHIND] = "catching up",
                                      [FOLLOW_NO_REDIS] = "waiting for Redis",
                                      [FOLLOW_NO_POSTGRES] = "waiting for PostgreSQL",
                                      [FOLLOW_READY] = "caught up"};

static double age(double since, double now) {
    return since > 0 ? fmax(now - since, 0) : 0;
}

/* While a server is away or a repair is needed, any key may have been wrong since that began. */
static double lag_of(const struct status *status) {
    const struct follower *follower = status->follower;
    const double now = clock_now(), unix_time = clock_unix();
    return fmax(
        fmax(age(follower->portion.oldest, unix_time),
             age(follower->intake.portion.oldest, unix_time)),
        fmax(fmax(age(follower->untrue_since, now), age(passes_owed_since(&follower->passes), now)),
             age(status->away_since, now)));
}

static enum follow_state state_of(const struct status *status,
                                  const struct replication_status *stream) {
    const struct follower *follower = status->follower;
    if (redis_is_away(follower->session->redis))
        return FOLLOW_NO_REDIS;
    if (!stream->is_connected)
        return FOLLOW_NO_POSTGRES;
    if (follower->untrue_since > 0)
        return FOLLOW_REPAIRING;
    if (losses_need_look(&follower->losses, follower->session->redis)) /* it may be empty */
        return FOLLOW_BEHIND;
    return stream->confirmed < follower->ready_at || status->figures->lag > READY_LAG ||
                   age(passes_owed_since(&follower->passes), clock_now()) > READY_REREAD_LAG
               ? FOLLOW_BEHIND
               : FOLLOW_READY;
}

static bool is_outage(enum follow_state state) {
    return state == FOLLOW_NO_REDIS || state == FOLLOW_NO_POSTGRES;
}

static void measure(struct status *status) {
    const struct follower *follower = status->follower;
    if (follower->intake.stream == NULL)
        return;
    const struct replication_status *stream = replication_status(follower->intake.stream);
    struct result *result = follower->session->result;
    struct follow_figures *figures = status->figures;
    figures->lag = lag_of(status);
    figures->state = state_of(status, stream);
    if (!is_outage(figures->state))
        status->away_since = 0;
    else if (status->away_since == 0)
        status->away_since = clock_now();
    figures->held_bytes = (double)stream->held_bytes;
    figures->reconnects = stream->reconnects;
    figures->transactions = follower->intake.transactions;
    figures->changes = follower->intake.changes;
    figures->refreshed = follower->passes.refreshed;
    figures->repairs = follower->repairs;
    if (figures->rereads == NULL)
        figures->rereads =
            arena_allocate(&result->arena, follower->passes.count, sizeof *figures->rereads);
    for (size_t i = 0; i < follower->passes.count; i++)
        figures->rereads[i] = follower->passes.rereads[i].counts;
    if (figures->tiers == NULL)
        figures->tiers = arena_allocate(&result->arena, result->tier_count, sizeof *figures->tiers);
    for (size_t i = 0; i < result->tier_count; i++)
        figures->tiers[i] = *apply_counts(follower->apply, i);
}

static bool set_ready_file(struct status *status, bool exists, struct error *err) {
    const char *path = status->follower->session->options->ready_file;
    if (path == NULL)
        return true;
    if (exists && !file_replace(path, LITERAL(""), err))
        return failure_in(err, "--ready-file");
    if (!exists && unlink(path) != 0 && errno != ENOENT)
        return failure(err, ERROR_FAILED, "--ready-file: cannot remove %s: %s", path,
                       strerror(errno));
    status->has_ready_file = exists;
    return true;
}

static void log_figures(struct status *status) {
    const struct follow_figures *figures = status->figures;
    log_line(is_outage(figures->state) ? LOG_WARNING : LOG_INFO,
             "%s: %s so far, lag %s, and the slot holds %s of WAL", phrases[figures->state],
             show_counted(figures->changes, "change").text, show_duration(figures->lag).text,
             show_size(figures->held_bytes).text);
    status->next_line =
        clock_now() + (figures->state == FOLLOW_READY ? LINE_SECONDS : TROUBLE_LINE_SECONDS);
}

static void export_figures(struct status *status) {
    const struct session *session = status->follower->session;
    const enum follow_state state = status->figures->state;
    struct error outage;
    error_set(&outage, ERROR_OUTAGE, "%s", phrases[state]);
    session_report_pass(session, is_outage(state) ? &outage : NULL, clock_now() - status->started);
    status->next_export = clock_now() + EXPORT_SECONDS;
}

static void tick(void *owner, short events) {
    (void)events;
    struct status *status = owner;
    struct session *session = status->follower->session;
    const struct follow_figures *figures = status->figures;
    const enum follow_state before = figures->state;
    const uint64_t repairs_before = figures->repairs.repairs;
    const double now = clock_now();
    status->watcher.due = session->loop.closing ? NEVER : now + TICK_SECONDS;
    if (session->loop.closing)
        return;
    measure(status);
    /* A repair may begin and end between two ticks. */
    const bool has_changed = figures->state != before || figures->repairs.repairs != repairs_before;
    const bool is_ready = figures->state == FOLLOW_READY;
    if (has_changed || now >= status->next_export)
        export_figures(status);
    struct error err;
    if (is_ready != status->has_ready_file && !set_ready_file(status, is_ready, &err))
        session_warn(session, "%s", err.message);
    if (has_changed)
        status->next_line =
            is_ready || is_outage(figures->state) ? now : now + TROUBLE_LINE_SECONDS;
    if (now >= status->next_line)
        log_figures(status);
}

bool status_open(struct status *status, const struct follower *follower,
                 struct follow_figures *figures, struct error *err) {
    *status = (struct status){follower, figures, .watcher = {.fire = tick, .owner = status},
                              .started = clock_now(), .next_line = NEVER};
    *figures = (struct follow_figures){.lag = NAN, .held_bytes = NAN};
    loop_watch(&follower->session->loop, &status->watcher);
    /* Making the file would claim readiness for a moment, so only its folder is tried. */
    const char *path = follower->session->options->ready_file;
    if (path == NULL)
        return true;
    const char *slash = strrchr(path, '/');
    const char *folder =
        slash != NULL ? arena_copy(&follower->session->arena, path, (size_t)(slash - path) + 1)
                      : ".";
    if (access(folder, W_OK | X_OK) != 0)
        return failure(err, ERROR_PLAN, "--ready-file: cannot write in %s: %s", folder,
                       strerror(errno));
    struct stat old;
    if (lstat(path, &old) == 0 && (!S_ISREG(old.st_mode) || old.st_size > 0))
        return failure(err, ERROR_PLAN,
                       "--ready-file: %s is not an empty file, and follow would remove it", path);
    return set_ready_file(status, false, err);
}

void status_close(struct status *status) {
    struct session *session = status->follower->session;
    loop_unwatch(&session->loop, &status->watcher);
    if (!session->loop.closing)
        measure(status);
    struct error err;
    if (status->has_ready_file && !set_ready_file(status, false, &err))
        session_warn(session, "%s", err.message);
}
