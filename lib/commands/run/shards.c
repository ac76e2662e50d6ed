/* Lets the shards of a run see which steps the others have finished. */
#include "commands/run/rollout.h"

#include <inttypes.h>

static const double LONGEST_TTL = 24 * 3600;

static struct shown key_of(const struct other_shards *others, size_t step, uint64_t shard) {
    return show("preheat:done:%016" PRIx64 ":%zu:%" PRIu64 "/%" PRIu64, others->plan_hash, step + 1,
                shard, others->count + 1);
}

static bool forget(const struct other_shards *others, uint64_t shard, struct error *err) {
    struct redis *redis = others->session->redis;
    for (size_t step = 0; step < plan_key_steps(others->session->plan); step++) {
        const struct shown key = key_of(others, step, shard);
        if (!redis_send(redis, &(struct request){slice_of(key.text), .verb = "DEL"}, err))
            return false;
    }
    return redis_drain(redis, err);
}

static uint64_t hash_on(uint64_t hash, const char *text) {
    return random_mix(hash) ^ slice_hash(slice_of(text), 0);
}

bool other_shards_open(struct other_shards *others, struct session *session,
                       const struct sources *sources, struct error *err) {
    const struct shard shard = session->options->shard;
    if (shard.count == 1)
        return true;
    *others = (struct other_shards){session, hash_on(0, session->plan->name), shard.count - 1,
                                    LONGEST_TTL};
    /* Progress keys must not outlive the warmed keys, or count for a plan that has changed. */
    FOR_EACH (source, sources->at, sources->count) {
        const struct tier *tier = source->tier;
        others->plan_hash = hash_on(hash_on(others->plan_hash, tier->key.text),
                                    tier->can.has_rows ? tier->query.text : "");
        if (tier_has_local_list(tier))
            others->plan_hash += spool_size(&source->items);
        if (tier->ttl.base >= 1)
            others->ttl = fmin(others->ttl, tier->ttl.base);
    }
    return forget(others, shard.index, err);
}

bool other_shards_tell_done(const struct other_shards *others, size_t step, struct error *err) {
    if (others->count == 0)
        return true;
    struct redis *redis = others->session->redis;
    const struct shown key = key_of(others, step, others->session->options->shard.index);
    RESP(redis_command(redis), LITERAL("SET"), slice_of(key.text), LITERAL("1"), LITERAL("EX"),
         DECIMAL((uint64_t)others->ttl));
    redis_push(redis, &(struct request){slice_of(key.text), .expected_error = "OOM"});
    return redis_drain(redis, err);
}

bool other_shards_count_done(const struct other_shards *others, size_t step, uint64_t *done,
                             struct error *err) {
    SCOPED(arena) arena = {0};
    struct slice *keys = arena_allocate(&arena, others->count, sizeof *keys);
    bool *present = arena_allocate(&arena, others->count, sizeof *present);
    for (uint64_t i = 0; i < others->count; i++) {
        const uint64_t shard = i + (i >= others->session->options->shard.index);
        keys[i] = arena_slice(&arena, slice_of(key_of(others, step, shard).text));
    }
    if (others->count > 0 &&
        !redis_find_present(others->session->redis, keys, others->count, present, err))
        return false;
    *done = 0;
    for (uint64_t i = 0; i < others->count; i++)
        *done += present[i];
    return true;
}

bool other_shards_clear(const struct other_shards *others, struct error *err) {
    for (uint64_t shard = 0; others->count > 0 && shard <= others->count; shard++)
        if (!forget(others, shard, err))
            return false;
    return true;
}
