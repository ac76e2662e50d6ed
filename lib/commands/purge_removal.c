#include "commands/purge_removal.h"

#include "protocol/resp.h"
#include "redis/observe.h"

void purge_add_expiry(struct redis *redis, struct slice script, struct slice name, double seconds) {
    RESP(redis_command(redis), LITERAL("EVAL"), script, LITERAL("1"), name,
         decimal((uint64_t)ceil(seconds * 1000), (char[DIGITS_MAX]){0}));
}

bool purge_confirm(struct redis *redis, struct error *err) {
    struct observation observation = {0};
    const bool ok = redis_observe(redis, OBSERVE_PRIMARIES, &observation, err);
    observation_free(&observation);
    return ok &&
           (redis_losses(redis) == 0 ||
            failure(
                err, ERROR_TIMEOUT,
                "Redis restarted or failed over, which may have brought keys back; purge again"));
}
