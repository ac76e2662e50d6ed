/* Asks which keys exist, without moving the hit rate that other processes measure, where Redis
 * allows: MEMORY USAGE is not counted as a lookup. Where it is denied, PTTL stands in. */
#include "redis/client.h"
#include "redis/redis.h"

/* By default Redis samples five members, and so misses the one large field of a row. Asking for all
 * would stall it on a large collection. */
enum { SIZE_SAMPLES = 256 };

struct probe {
    struct redis *redis;
    uint64_t samples;
    uint32_t *sizes;
};

static void on_usage(const struct request *request, const reply *answer) {
    const struct probe *probe = request->context;
    probe->sizes[request->tag] = (uint32_t)MIN(reply_number(answer), INT32_MAX);
    probe->redis->denies_memory |= reply_is_error(answer);
}

static void on_ttl(const struct request *request, const reply *answer) {
    const struct probe *probe = request->context;
    probe->sizes[request->tag] = reply_number(answer) != -2;
    redis_note_read(probe->redis, probe->sizes[request->tag] > 0);
}

static void add_question(struct buffer *out, struct slice key, uint64_t samples) {
    RESP(out, LITERAL("MEMORY"), LITERAL("USAGE"), key, LITERAL("SAMPLES"), DECIMAL(samples));
}

void redis_add_size_question(struct buffer *out, struct slice key) {
    add_question(out, key, SIZE_SAMPLES);
}

/* One key goes first, so that a denial costs the server's logs one entry and not a thousand. */
static bool ask_all(struct probe *probe, const struct slice *keys, size_t count,
                    struct error *err) {
    struct redis *redis = probe->redis;
    const bool silently = !redis->denies_memory && !redis->settings->proxy;
    for (size_t i = 0; i < count && !(silently && redis->denies_memory); i++) {
        add_question(redis_command(redis), keys[i], probe->samples);
        const struct request usage = {keys[i], NULL, on_usage, probe, i, .expected_error = ""},
                             ttl = {keys[i], NULL, on_ttl, probe, i, .verb = "PTTL"};
        if (!redis_send(redis, silently ? &usage : &ttl, err) ||
            (i == 0 && !redis_drain(redis, err)))
            return false;
    }
    return redis_drain(redis, err) &&
           (!silently || !redis->denies_memory || ask_all(probe, keys, count, err));
}

bool redis_find_sizes(struct redis *redis, const struct slice *keys, size_t count, uint32_t *sizes,
                      struct error *err) {
    struct probe probe = {redis, .samples = SIZE_SAMPLES};
    probe.sizes = sizes;
    return ask_all(&probe, keys, count, err);
}

bool redis_find_present(struct redis *redis, const struct slice *keys, size_t count, bool *present,
                        struct error *err) {
    uint32_t *sizes = allocate(count, sizeof *sizes);
    const bool ok = ask_all(&(struct probe){redis, 1, sizes}, keys, count, err);
    for (size_t i = 0; i < count; i++)
        present[i] = sizes[i] > 0;
    free(sizes);
    return ok;
}
