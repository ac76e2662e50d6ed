#include "commands/follow.h"

#include "base/log.h"
#include "follow/setup.h"

enum { RELEASE_TRIES = 20 };
static const double RELEASE_DELAY = 0.1;

static bool print_setup(struct session *session, struct follow_result *result, struct error *err) {
    struct buffer script = {0};
    const bool ok = session_open_postgres(session, err) && setup_script(session, &script, err);
    if (ok) {
        result->task = TASK_SETUP;
        result->sql = arena_slice(&session->result->arena, buffer_slice(&script)).data;
    }
    buffer_free(&script);
    return ok;
}

static bool drop_slot(struct session *session, struct follow_result *result, struct error *err) {
    if (result->slot == NULL) {
        error_set(err, ERROR_PLAN, "--drop-slot: %s has no follow.slot", session->plan->file);
        return failure_hint(err, "a temporary slot ends with its connection");
    }
    struct replication_settings settings;
    if (!session_open_postgres(session, err) || !intake_settings(session, &settings, err) ||
        !replication_drop_slot(&settings, &session->loop, &result->has_dropped, err))
        return false;
    result->task = TASK_DROP_SLOT;
    return true;
}

/* The end of --for is a success only if the cache is true at that moment. */
static bool judge_end(const struct follow_figures *figures, struct error *err) {
    static const char *const reasons[] = {
        [FOLLOW_STARTING] = "before the warm-up began",
        [FOLLOW_REPAIRING] = "before the whole plan was compared",
        [FOLLOW_BEHIND] = "before follow had caught up",
        [FOLLOW_NO_REDIS] = "while Redis was away",
        [FOLLOW_NO_POSTGRES] = "while PostgreSQL was away",
    };
    *err = (struct error){0};
    return figures->state == FOLLOW_READY ||
           failure(err, ERROR_TIMEOUT, "the time of --for ended %s, so keys may be wrong",
                   reasons[figures->state]);
}

/* A start that is refused is seldom tried again soon, and its slot would hold WAL all that time. */
static bool made_slot_in_vain(const struct follower *follower, const struct error *err) {
    const struct replication *stream = follower->intake.stream;
    return follower->session->plan->follow.slot != NULL && stream != NULL &&
           replication_status(stream)->slot_is_new && follower->repairs.repairs == 0 &&
           (err->kind == ERROR_BLOCKED || err->kind == ERROR_PLAN || err->kind == ERROR_FAILED);
}

static void give_slot_back(struct session *session, struct follow_result *result) {
    struct replication_settings settings;
    struct error fault = {0};
    bool ok = intake_settings(session, &settings, &fault);
    /* The walsender that has just lost its reader may keep the slot for a moment. */
    for (int tries = 0;
         ok && !replication_drop_slot(&settings, &session->loop, &result->has_dropped, &fault);)
        ok = fault.kind == ERROR_LOCKED && ++tries < RELEASE_TRIES &&
             loop_sleep(&session->loop, RELEASE_DELAY, &fault);
    if (!ok)
        log_line(LOG_WARNING, "the slot %s holds WAL until --drop-slot removes it: %s",
                 result->slot, fault.message);
}

static bool follow(struct session *session, struct follow_result *result, struct error *err) {
    const struct options *options = session->options;
    const double end = options->follow_for > 0 ? clock_now() + options->follow_for : NEVER;
    session->loop.deadline = fmin(end, options->deadline);
    result->task = TASK_FOLLOW;
    struct follower follower = {.session = session};
    struct status status;
    const bool ok = status_open(&status, &follower, &result->figures, err) &&
                    session_open_redis(session, REDIS_WRITES, err) &&
                    session_open_postgres(session, err) && follower_open(&follower, err) &&
                    follower_run(&follower, err);
    const bool is_over =
        !ok && err->kind == ERROR_TIMEOUT && end <= fmin(clock_now(), options->deadline);
    status_close(&status);
    session_settle(session);
    const bool drops_slot = !ok && made_slot_in_vain(&follower, err);
    follower_close(&follower);
    if (drops_slot)
        give_slot_back(session, result);
    return is_over ? judge_end(&result->figures, err) : ok;
}

/* A repair would put the source's old values over those that the application has written since. */
static bool refuse_copies(const struct session *session, struct error *err) {
    for (size_t i = 0; i < session->plan->tiers.count; i++) {
        const struct tier *tier = &session->plan->tiers.at[i];
        if (tier->can.has_rows)
            continue;
        error_set(err, ERROR_PLAN,
                  "follow sees only PostgreSQL's changes, so it cannot keep a copy true");
        error_hint(err, "move this tier to a plan of its own, and use run for that");
        return tier_failure(tier, tier->place, err);
    }
    return true;
}

bool command_follow(struct session *session, struct error *err) {
    const struct options *options = session->options;
    struct follow_result *result = session->result->own;
    result->slot = session->plan->follow.slot;
    const bool follows = options->follow_for > 0 || options->ready_file != NULL;
    if (options->setup + options->drop_slot + follows > 1)
        return failure(err, ERROR_PLAN, "%s does only that, so it cannot be used with %s",
                       options->setup ? "--setup" : "--drop-slot",
                       !follows                  ? "--drop-slot"
                       : options->follow_for > 0 ? "--for"
                                                 : "--ready-file");
    return refuse_copies(session, err) && (options->setup       ? print_setup
                                           : options->drop_slot ? drop_slot
                                                                : follow)(session, result, err);
}
