#include "redis/lease.h"

#include "base/log.h"
#include "base/random.h"
#include "lease.lua.h"

#include <inttypes.h>

enum { LEASE_MILLISECONDS = 15000 };
static const double RENEW_SECONDS = 3, ASK_AGAIN_SECONDS = 0.25;

/* The two parts of a group's token; see lease.lua. */
enum { SHARD_COUNTS = (1 << 20) - 1, GROUPS = 1 << 16 };

static void send_script(struct lock *lock, const char *script, reply_handler *handler) {
    struct redis *redis = lock->lease->redis;
    const struct slice key = slice_of(lock->key.text);
    const uint64_t new_group =
        (lock->sharers % SHARD_COUNTS + 1) * GROUPS + random_entropy() % GROUPS;
    EVAL(redis, script, key, DECIMAL(lock->token), DECIMAL(LEASE_MILLISECONDS), DECIMAL(new_group));
    redis_push(redis,
               &(struct request){key, .handler = handler, .context = handler != NULL ? lock : NULL,
                                 .expected_error = "OOM"});
}

static void on_answer(const struct request *request, const reply *answer) {
    struct lock *lock = request->context;
    lock->state = reply_is_error(answer)     ? LOCK_NO_ROOM
                  : reply_number(answer) > 0 ? LOCK_HELD
                                             : LOCK_TAKEN;
    if (lock->state == LOCK_HELD && lock->sharers > 0)
        lock->token = (uint64_t)reply_number(answer);
    if (lock->is_renewing && lock->sharers == 0 && reply_number(answer) == 2)
        lock->lease->lapses++;
    lock->renewal.due = clock_now() + RENEW_SECONDS;
    if (lock->state == LOCK_TAKEN && lock->is_renewing) {
        struct error err;
        error_set(&err, ERROR_LOCKED, "another run has taken over the lock %s", lock->key.text);
        redis_fail(lock->lease->redis, &err);
    }
}

/* A command that Redis has not run before takes memory for its statistics, so DEL could make a full
 * Redis evict. The lock's script has run these two. */
static void send_note(const struct lock *lock, bool is_held) {
    struct redis *redis = lock->lease->redis;
    const struct slice key = slice_of(lock->note_key.text);
    if (is_held)
        RESP(redis_command(redis), LITERAL("SET"), key, slice_of(lock->lease->holder.text),
             LITERAL("PX"), DECIMAL(LEASE_MILLISECONDS));
    else
        RESP(redis_command(redis), LITERAL("PEXPIRE"), key, LITERAL("0"));
    redis_push(redis, &(struct request){key, .expected_error = ""});
}

/* The note may be unreadable or absent, as when an older release holds the lock. Reading it
 * counts as a lookup, so it is read only once, by a job that gives up. */
static bool read_note(const struct lock *lock, struct shown *holder, struct error *err) {
    const struct request get = {slice_of(lock->note_key.text), .verb = "GET", .expected_error = ""};
    SCOPED_REPLY *answer = redis_call(lock->lease->redis, get, err);
    if (answer != NULL && !reply_is_error(answer) && !reply_is_nil(answer))
        *holder = show(": %.*s", (int)reply_text(answer).length, reply_text(answer).data);
    return answer != NULL;
}

static bool renew(void *owner, struct error *err) {
    (void)err;
    struct lock *lock = owner;
    send_script(lock, lock->sharers > 0 ? JOIN_SCRIPT : TAKE_SCRIPT, on_answer);
    if (lock->is_renewing)
        send_note(lock, true);
    return true;
}

static bool take(struct lease *lease, uint64_t plan_hash, struct shard shard, uint64_t sharers,
                 struct error *err) {
    const uint64_t exact_in_lua = UINT64_C(1) << 52;
    struct lock *lock = &lease->locks[lease->lock_count++];
    *lock = (struct lock){lease,
                          show("preheat:lock:%016" PRIx64 ":%" PRIu64 "/%" PRIu64, plan_hash,
                               shard.index, shard.count),
                          .token = sharers > 0 ? 0 : random_entropy() % exact_in_lua + 1,
                          .sharers = sharers, .renewal = {.run = renew, .owner = lock}};
    lock->note_key = show("preheat:holder%s", lock->key.text + strlen("preheat:lock"));
    struct shown holder = {0};
    const double give_up_at = clock_now() + LEASE_MILLISECONDS / 1000.0 + ASK_AGAIN_SECONDS;
    for (bool is_first = true;; is_first = false) {
        const bool is_last = clock_now() > give_up_at;
        lock->state = LOCK_ASKING;
        if (!renew(lock, err) || !redis_drain(lease->redis, err))
            return false;
        if (lock->state != LOCK_TAKEN)
            break;
        if (is_last && !read_note(lock, &holder, err))
            return false;
        if (is_last)
            return failure(err, ERROR_LOCKED, "another run of this plan holds the lock %s%s",
                           lock->key.text, holder.text);
        if (is_first)
            log_line(LOG_INFO, "another run holds the lock; waiting up to 15s in case it has died");
        if (!loop_sleep(lease->loop, ASK_AGAIN_SECONDS, err))
            return false;
    }
    lock->is_renewing = true;
    loop_add_task(lease->loop, &lock->renewal);
    send_note(lock, true);
    return redis_drain(lease->redis, err);
}

bool lease_acquire(struct lease *lease, uint64_t plan_hash, struct shard shard, struct error *err) {
    if (!take(lease, plan_hash, shard, 0, err) ||
        (shard.count > 1 && !take(lease, plan_hash, WHOLE_PLAN, shard.count, err)))
        return false;
    /* The job goes on without the lock, so that purge can make room in a full Redis. */
    if (lease->locks[0].state == LOCK_NO_ROOM || lease->locks[1].state == LOCK_NO_ROOM)
        log_line(LOG_WARNING, "Redis is too full to hold the lock; going on without it");
    return true;
}

bool lease_renew(struct lease *lease, struct error *err) {
    return renew(&lease->locks[0], err) && redis_drain(lease->redis, err);
}

bool lease_release(struct lease *lease, struct error *err) {
    bool has_sent = false;
    /* The count falls at once, so that a second call does not leave a shared lock again. */
    while (lease->lock_count > 0) {
        struct lock *lock = &lease->locks[--lease->lock_count];
        if (lock->is_renewing)
            loop_remove_task(lease->loop, &lock->renewal);
        lock->is_renewing = false;
        if (lock->state == LOCK_TAKEN)
            continue;
        if (lock->state == LOCK_HELD)
            send_note(lock, false);
        send_script(lock, lock->sharers > 0 ? LEAVE_SCRIPT : RELEASE_SCRIPT, NULL);
        has_sent = true;
    }
    return !has_sent || redis_drain(lease->redis, err);
}
