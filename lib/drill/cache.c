#include "drill/bloom_script.h"
#include "drill/client.h"
#include "protocol/resp.h"
#include "store/store.h"
#include "write/rebuild_locks.h"

static bool can_call(const struct client *client) {
    return client->error.kind == ERROR_NONE && !client->application->cache_is_down;
}

/* Sends the command that was built. NULL after a failure. */
static reply *call(struct client *client, struct slice key, uint8_t extra_replies) {
    struct error err;
    reply *answer = redis_call(client->redis,
                               (struct request){.key = key, .extra_replies = extra_replies}, &err);
    if (answer == NULL)
        client->error = err;
    return answer;
}

enum cached cache_fetch(struct client *client, const struct entry *entry) {
    if (!can_call(client))
        return CACHE_DOWN;
    const struct tier *tier = entry->source->tier;
    const struct slice name = key_copy_name(
        entry->key, tier->copies, random_below(&client->random, tier_copies(tier)), &client->name);
    store_add_read(redis_command(client->redis), tier->value.type, name);
    reply *answer = call(client, name, 0);
    client->redis_reads++;
    ++*number_map_at(&client->reads_by_key, slice_hash(name, 0));
    enum cached found = answer == NULL                              ? CACHE_DOWN
                        : store_is_absent(tier->value.type, answer) ? CACHE_MISS
                                                                    : CACHE_FRESH;
    client->value.length = 0;
    buffer_add(&client->value, reply_text(answer));
    for (size_t i = 0; i < reply_count(answer); i++)
        resp_add(&client->value, reply_text(reply_at(answer, i)));
    if (found == CACHE_FRESH && tier->logical_expiry.enabled &&
        envelope_stamp(tier, reply_text(answer)) <= redis_time(client->redis))
        found = CACHE_STALE;
    reply_free(answer);
    return found;
}

void cache_store(struct client *client, const struct entry *entry) {
    const struct tier *tier = entry->source->tier;
    const int64_t ttl = client->application->keys->refill_ttl;
    struct write write = {
        .tier = tier,
        .item = &client->item,
        .through_proxy = client->application->session->redis_settings.proxy,
        .expiry = {ttl, (int64_t)(redis_time(client->redis) * 1000) + ttl * 1000, false}};
    write.string = envelope_wrap(tier, &client->item, &write.expiry, &client->scratch);
    for (size_t copy = 0; copy < tier_copies(tier) && can_call(client); copy++) {
        write.name = key_copy_name(entry->key, tier->copies, copy, &client->name);
        reply_free(call(client, write.name, store_add_write(redis_command(client->redis), &write)));
    }
}

struct slice mutex_name(const struct entry *entry, struct buffer *scratch) {
    scratch->length = 0;
    buffer_add(scratch, entry->key);
    buffer_add(scratch, LITERAL(":mutex"));
    return buffer_slice(scratch);
}

/* The TTL frees the mutex of a holder that died; the token keeps a slow one from freeing its
 * successor's. */
bool mutex_try(struct client *client, const struct entry *entry) {
    if (!can_call(client))
        return false;
    const struct slice name = mutex_name(entry, &client->name);
    client->token = random_entropy();
    RESP(redis_command(client->redis), LITERAL("SET"), name,
         decimal(client->token, (char[DIGITS_MAX]){0}), LITERAL("NX"), LITERAL("EX"),
         LITERAL("10"));
    reply *answer = call(client, name, 0);
    const bool taken = answer != NULL && !reply_is_nil(answer);
    reply_free(answer);
    return taken;
}

void mutex_release(struct client *client, const struct entry *entry) {
    if (!can_call(client))
        return;
    const struct slice name = mutex_name(entry, &client->name);
    mutex_add_release(redis_command(client->redis), name,
                      decimal(client->token, (char[DIGITS_MAX]){0}));
    reply_free(call(client, name, 0));
}

bool bloom_may_hold(struct client *client, const struct entry *entry) {
    const struct drill_keys *keys = client->application->keys;
    if (!can_call(client) || keys->filter == NULL || entry->source != keys->guarded)
        return true;
    RESP(redis_command(client->redis), LITERAL("EVAL"), LITERAL(BLOOM_SCRIPT), LITERAL("1"),
         keys->filter->key, LITERAL("check"), entry_id(entry));
    reply *answer = call(client, keys->filter->key, 0);
    client->redis_reads++;
    const bool may_hold = answer == NULL || reply_number(answer) == 1;
    reply_free(answer);
    return may_hold;
}

void client_sleep(struct client *client, double seconds) {
    struct error err;
    if (client->error.kind == ERROR_NONE && !loop_sleep(&client->loop, seconds, &err))
        client->error = err;
}
