#include "redis/own_reads.h"

#include "base/random.h"
#include "protocol/resp.h"

#define KEY LITERAL("preheat:reads")
/* INCRBY reads the number where GET would count. Another gate may need the key for longer, so the
 * margin is wide. */
#define WATCH_SCRIPT                                                                               \
    "local n=redis.call('INCRBY',KEYS[1],0) redis.call('PEXPIRE',KEYS[1],ARGV[1]) return n"
enum { MARGIN_MS = 60000 };

bool own_reads_announce(struct redis *redis, struct error *err) {
    RESP(redis_command(redis), LITERAL("SET"), KEY,
         decimal(random_entropy() % UINT32_MAX + 1, (char[DIGITS_MAX]){0}), LITERAL("XX"),
         LITERAL("KEEPTTL"));
    return redis_send(redis, &(struct request){.key = KEY, .expected_error = ""}, err) &&
           redis_drain(redis, err);
}

bool own_reads_watch(struct redis *redis, double seconds, long long *number, struct error *err) {
    RESP(redis_command(redis), LITERAL("EVAL"), LITERAL(WATCH_SCRIPT), LITERAL("1"), KEY,
         decimal((uint64_t)(seconds * 1000) + MARGIN_MS, (char[DIGITS_MAX]){0}));
    reply *answer = redis_call(redis, (struct request){.key = KEY, .expected_error = ""}, err);
    const bool ok = answer != NULL;
    *number = reply_number(answer);
    reply_free(answer);
    return ok;
}
