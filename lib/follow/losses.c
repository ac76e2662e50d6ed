#include "follow/losses.h"

static const char REPLACED[] = "Redis has restarted or failed over";

static const char *find_loss(const struct losses *losses, const struct observed *now) {
    const struct info *then = observation_of(&losses->before, now->node);
    if (then == NULL || strcmp(then->run_id, now->info.run_id) != 0)
        return REPLACED;
    /* CONFIG RESETSTAT lowers the count, and may hide a flush. */
    return now->info.flushes > then->flushes   ? "Redis was flushed"
           : now->info.flushes < then->flushes ? "Redis may have been flushed"
                                               : NULL;
}

bool losses_look(struct losses *losses, struct session *session, const char **loss,
                 struct error *err) {
    if (!redis_observe(session->redis, OBSERVE_PRIMARIES, &losses->after, err))
        return false;
    const bool is_first = losses->before.count == 0;
    *loss = !is_first && redis_losses(session->redis) > losses->counted ? REPLACED : NULL;
    for (size_t i = 0; i < losses->after.count; i++) {
        const struct observed *now = &losses->after.nodes[i];
        if (is_first && now->info.run_id[0] == '\0')
            session_skip_check(session, "for restarts and flushes of Redis: it gives no INFO");
        if (!is_first && *loss == NULL)
            *loss = find_loss(losses, now);
    }
    losses->counted = redis_losses(session->redis);
    observation_copy(&losses->before, &losses->after);
    return true;
}

void losses_free(struct losses *losses) {
    observation_free(&losses->before);
    observation_free(&losses->after);
}
