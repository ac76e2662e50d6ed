#include "write/rebuild_locks.h"

#include <inttypes.h>

/* Deletes the lock KEYS[1] only if it still holds the token ARGV[1]. */
#define RELEASE_SCRIPT                                                                             \
    "if redis.pcall('GET',KEYS[1])==ARGV[1] then return redis.call('DEL',KEYS[1]) end return 0"

static void on_holder(const struct request *request, const reply *answer) {
    struct rebuild_locks *locks = request->context;
    redis_note_read(locks->session->redis, !reply_is_nil(answer));
    if (!slice_equal(reply_text(answer), slice_of(locks->token.text)))
        locks->page->slots[request->tag].state = KEY_LEFT;
}

/* If SET NX was sent twice after a reconnect, the holder may be this run, so ask who it is. */
static void on_attempt(const struct request *request, const reply *answer) {
    struct rebuild_locks *locks = request->context;
    struct redis *redis = locks->session->redis;
    if (!reply_is_nil(answer))
        return;
    RESP(redis_command(redis), LITERAL("GET"), request->key);
    redis_push(redis, &(struct request){.key = request->key,
                                        .handler = on_holder,
                                        .context = locks,
                                        .tag = request->tag,
                                        .expected_error = "WRONGTYPE"});
}

bool rebuild_locks_take(struct rebuild_locks *locks, const struct tier *tier, struct page *page,
                        struct error *err) {
    const struct lock_rule *rule = &tier->write.rebuild_lock;
    struct redis *redis = locks->session->redis;
    /* One token for the whole run, so that it knows its own locks in a restored snapshot. */
    if (locks->token.text[0] == '\0')
        locks->token = show("preheat:%016" PRIx64, random_entropy());
    locks->page = page;
    locks->lapse_at = clock_now() + ceil(rule->ttl);
    for (size_t i = 0; i < page->count; i++) {
        const struct item item = page_item(page, i);
        if (item.kind == ITEM_BAD || item.state == KEY_LEFT)
            continue;
        struct slice values[TEMPLATE_MAX_NAMES];
        parts_split(item.parts, rule->key.name_count, values);
        locks->name.length = 0;
        key_name(&rule->key, values, &locks->name);
        const struct slice name = buffer_slice(&locks->name);
        page_add(&locks->taken, &(struct item){.key = name});
        RESP(redis_command(redis), LITERAL("SET"), name, slice_of(locks->token.text), LITERAL("NX"),
             LITERAL("EX"), decimal((uint64_t)ceil(rule->ttl), (char[DIGITS_MAX]){0}));
        if (!redis_send(
                redis,
                &(struct request){.key = name, .handler = on_attempt, .context = locks, .tag = i},
                err))
            return false;
    }
    return redis_drain(redis, err);
}

void mutex_add_release(struct buffer *out, struct slice name, struct slice token) {
    RESP(out, LITERAL("EVAL"), LITERAL(RELEASE_SCRIPT), LITERAL("1"), name, token);
}

static void on_released(const struct request *request, const reply *answer) {
    (void)answer;
    redis_note_read(request->context, true);
}

bool rebuild_locks_release(struct rebuild_locks *locks, struct error *err) {
    if (locks->taken.count == 0)
        return true;
    struct redis *redis = locks->session->redis;
    if (clock_now() > locks->lapse_at)
        session_warn(locks->session,
                     "a batch took longer than rebuild_lock.ttl, so its mutexes lapsed; "
                     "lower write.batch, or add write.recheck");
    for (size_t i = 0; i < locks->taken.count; i++) {
        const struct slice name = page_item(&locks->taken, i).key;
        mutex_add_release(redis_command(redis), name, slice_of(locks->token.text));
        if (!redis_send(redis,
                        &(struct request){.key = name, .handler = on_released, .context = redis},
                        err))
            return false;
    }
    if (!redis_drain(redis, err))
        return false;
    page_clear(&locks->taken);
    return true;
}

void rebuild_locks_free(struct rebuild_locks *locks) {
    page_free(&locks->taken);
    buffer_free(&locks->name);
}
