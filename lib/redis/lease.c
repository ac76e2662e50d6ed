#include "redis/lease.h"

#include "base/log.h"
#include "base/random.h"
#include "core/resp.h"

enum { LEASE_MILLISECONDS = 15000 };
static const double RENEW_SECONDS = 3, ASK_AGAIN_SECONDS = 0.25;

/* The token is a number so that INCRBY 0 can read it: unlike GET, that is not counted as a lookup,
 * so one shard's lease does not move the hit rate that another measures. A full Redis refuses it.
 */
#define READ_TOKEN                                                                                 \
    "local k=KEYS[1] local held=redis.pcall('INCRBY',k,0) "                                        \
    "if type(held)~='number' then held=tonumber(redis.call('GET',k)) end "

/* Taking and renewing are one, so a lease that was evicted is taken again, and an ACL that would
 * deny a renewal fails before the first write. */
#define TAKE_SCRIPT                                                                                \
    "redis.call('SET',KEYS[1],ARGV[1],'NX','PX',ARGV[2]) " READ_TOKEN                              \
    "if held~=tonumber(ARGV[1]) then return 0 end return redis.call('PEXPIRE',k,ARGV[2])"

/* INCRBY makes a 0 of a key that was gone. */
#define RELEASE_SCRIPT                                                                             \
    READ_TOKEN "if held==0 or held==tonumber(ARGV[1]) then redis.call('DEL',k) end"

static void send_script(struct lease *lease, struct slice script, reply_handler *handler) {
    const struct slice key = slice_of(lease->key.text);
    RESP(redis_command(lease->redis), LITERAL("EVAL"), script, LITERAL("1"), key,
         decimal(lease->token, (char[DIGITS_MAX]){0}),
         decimal(LEASE_MILLISECONDS, (char[DIGITS_MAX]){0}));
    redis_push(lease->redis, &(struct request){.key = key,
                                               .handler = handler,
                                               .context = handler != NULL ? lease : NULL,
                                               .expected_error = "OOM"});
}

static void on_answer(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct lease *lease = context;
    lease->state = reply_is_error(answer)      ? LEASE_NO_ROOM
                   : reply_number(answer) == 1 ? LEASE_HELD
                                               : LEASE_TAKEN;
    lease->renewal.due = clock_now() + RENEW_SECONDS;
    if (lease->state == LEASE_TAKEN && lease->is_renewing) {
        struct error err;
        error_set(&err, ERROR_LOCKED, "another run has taken over the lock %s", lease->key.text);
        redis_fail(lease->redis, &err);
    }
}

static bool renew(void *owner, struct error *err) {
    (void)err;
    send_script(owner, LITERAL(TAKE_SCRIPT), on_answer);
    return true;
}

bool lease_acquire(struct lease *lease, struct redis *redis, struct loop *loop, const char *name,
                   struct error *err) {
    const uint64_t exact_in_lua = UINT64_C(1) << 52;
    *lease = (struct lease){redis, loop, show("preheat:lock:%s", name),
                            .token = random_entropy() % exact_in_lua + 1,
                            .renewal = {.run = renew, .owner = lease}};
    const double give_up_at = clock_now() + LEASE_MILLISECONDS / 1000.0 + ASK_AGAIN_SECONDS;
    for (bool is_first = true;; is_first = false) {
        const bool is_last = clock_now() > give_up_at;
        lease->state = LEASE_ASKING;
        if (!renew(lease, err) || !redis_drain(redis, err))
            return false;
        if (lease->state != LEASE_TAKEN)
            break;
        if (is_last)
            return failure(err, ERROR_LOCKED, "another run of this plan holds the lock %s",
                           lease->key.text);
        if (is_first)
            log_line(LOG_INFO, "another run holds the lock; waiting up to 15s in case it has died");
        if (!loop_sleep(loop, ASK_AGAIN_SECONDS, err))
            return false;
    }
    if (lease->state == LEASE_NO_ROOM) /* so that purge can make room */
        log_line(LOG_WARNING, "Redis is too full to hold the lock; going on without it");
    lease->is_renewing = true;
    loop_add_chore(loop, &lease->renewal);
    return true;
}

bool lease_release(struct lease *lease, struct error *err) {
    if (lease->is_renewing)
        loop_remove_chore(lease->loop, &lease->renewal);
    lease->is_renewing = false;
    if (lease->redis == NULL || lease->state == LEASE_TAKEN)
        return true;
    send_script(lease, LITERAL(RELEASE_SCRIPT), NULL);
    if (!redis_drain(lease->redis, err))
        return false;
    *lease = (struct lease){0};
    return true;
}
