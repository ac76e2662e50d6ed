#include "redis/losses.h"

static const char REPLACED[] = "Redis has restarted or failed over";

/* The client may have been opened again since, so its nodes do not identify the servers. */
static const struct info *find_run(const struct observation *observation, const char *run_id) {
    for (size_t i = 0; i < observation->count; i++)
        if (strcmp(observation->nodes[i].info.run_id, run_id) == 0)
            return &observation->nodes[i].info;
    return NULL;
}

static const char *find_loss(const struct losses *losses, const struct observed *now) {
    const struct info *then = find_run(&losses->before, now->info.run_id);
    if (then == NULL)
        return REPLACED;
    /* CONFIG RESETSTAT lowers the count, and may hide a flush. */
    return now->info.flushes > then->flushes   ? "Redis was flushed"
           : now->info.flushes < then->flushes ? "Redis may have been flushed"
                                               : NULL;
}

bool losses_look(struct losses *losses, struct redis *redis, const char **loss, struct error *err) {
    if (!redis_observe(redis, OBSERVE_PRIMARIES, &losses->after, err))
        return false;
    const bool is_first = losses->before.count == 0;
    *loss = !is_first && redis_losses(redis) > losses->counted ? REPLACED : NULL;
    for (size_t i = 0; i < losses->after.count; i++) {
        const struct observed *now = &losses->after.nodes[i];
        losses->is_blind |= now->info.run_id[0] == '\0';
        if (!is_first && *loss == NULL)
            *loss = find_loss(losses, now);
    }
    losses->counted = redis_losses(redis);
    losses->servers_met = redis_servers_met(redis);
    observation_copy(&losses->before, &losses->after);
    return true;
}

bool losses_need_look(const struct losses *losses, const struct redis *redis) {
    return redis_servers_met(redis) != losses->servers_met;
}

void losses_free(struct losses *losses) {
    observation_free(&losses->before);
    observation_free(&losses->after);
}
