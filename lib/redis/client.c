/* The calls of redis.h: routes each request to a node, and reconnects nodes that were lost. */
#include "redis/client.h"

#include "key/shard.h"

#include <openssl/ssl.h>

/* Enough to keep Redis busy over a slow link while rows are being encoded. A full queue is left to
 * empty by half, so that both sides work in large pieces. */
enum {
    QUEUE_BYTES = 2 << 20,
    QUEUE_COMMANDS = 8192,
    LEAST_SHARE = 8,
    POLL_BYTES = 64 << 10,
    TLS_RECORD = 16384
};

void node_set_primary(struct redis_node *node, bool is_primary) {
    struct redis *redis = node->redis;
    if (node->is_primary && !is_primary) {
        redis->losses += node->holds_writes;
        node->holds_writes = false;
        node_disconnect(node);
    }
    redis->primary_count = redis->primary_count - node->is_primary + is_primary;
    node->is_primary = is_primary;
}

static bool locate(struct redis *redis, struct error *err) {
    struct address address = redis->settings->url.address;
    if (redis->owners != NULL
            ? !cluster_locate(redis, err)
            : redis->settings->sentinel.master != NULL && !sentinel_locate(redis, &address, err))
        return false;
    if (redis->owners == NULL) {
        struct redis_node *node = node_for(redis, &address);
        if (redis->primary != NULL && redis->primary != node)
            node_set_primary(redis->primary, false);
        node_set_primary(node, true);
        redis->primary = node;
    }
    for (size_t i = 0; i < redis->node_count; i++)
        if (!link_is_open(&redis->nodes[i]->link))
            node_reroute(redis->nodes[i]);
    redis->must_locate = false;
    return true;
}

static bool connect_node(struct redis_node *node, struct error *err) {
    struct redis *redis = node->redis;
    const bool is_first = redis->node_count == 1 && node->heard_at == 0;
    struct info info;
    if (!node_connect(node, &info, err))
        return false;
    const bool is_cluster = redis->owners != NULL || info.cluster_enabled > 0;
    if (is_cluster && redis->owners == NULL) {
        redis->owners = allocate(CLUSTER_SLOTS, sizeof *redis->owners);
        redis->must_locate = true;
    }
    if (is_cluster || !redis->settings->writes || strcmp(info.role, "slave") != 0)
        return true;
    node_disconnect(node);
    const bool may_change = !is_first || redis->settings->sentinel.master != NULL;
    error_set(err, may_change ? ERROR_OUTAGE : ERROR_FAILED, "it is a read-only replica");
    error_hint(err, "point preheat at the primary");
    return node_failure(node, err);
}

static bool reconnect(struct redis *redis, struct error *err) {
    do {
        if (redis->must_locate && !locate(redis, err))
            return false;
        for (size_t i = 0; i < redis->node_count && !redis->must_locate; i++) {
            struct redis_node *node = redis->nodes[i];
            const bool is_needed =
                node->queue.count > 0 || (node->is_primary && node->heard_at == 0);
            if (is_needed && !link_is_open(&node->link) && !connect_node(node, err))
                return false;
        }
    } while (redis->must_locate);
    return true;
}

static bool mend(void *owner, struct error *err) {
    struct redis *redis = owner;
    if (redis->outage.kind == ERROR_NONE && redis->held_up == 0)
        redis->retry.attempts = 0;
    while (redis->failure.kind == ERROR_NONE) {
        if (redis->outage.kind != ERROR_NONE) {
            *err = redis->outage;
            redis->outage.kind = ERROR_NONE;
            redis->must_locate = true;
            redis->retry.timeout =
                redis->answered && !redis->settled ? redis->settings->retry_timeout : 0;
            if (!retry_again(&redis->retry, redis->loop, err))
                return false;
        }
        if (!reconnect(redis, err)) {
            if (err->kind != ERROR_OUTAGE)
                return false;
            redis->outage = *err;
        }
        if (redis->outage.kind == ERROR_NONE && redis->failure.kind == ERROR_NONE)
            return true;
    }
    return failure_from(err, &redis->failure);
}

bool redis_check(struct redis *redis, struct error *err) {
    redis->mend.due = 0;
    return loop_wait(redis->loop, 0, err);
}

bool redis_confirm_primaries(struct redis *redis, struct error *err) {
    redis->must_locate = true;
    return redis_check(redis, err);
}

struct redis *redis_open(const struct redis_settings *settings, struct loop *loop,
                         struct error *err) {
    if (settings->proxy && settings->url.database != 0) {
        error_set(err, ERROR_PLAN, "a database number needs SELECT, which redis.proxy rules out");
        error_hint(err, "choose the database in the proxy's own configuration");
        return NULL;
    }
    struct redis *redis = allocate(1, sizeof *redis);
    redis->settings = settings;
    redis->loop = loop;
    redis->answered = settings->has_answered;
    redis->mend = (struct loop_task){.due = NEVER, .run = mend, .owner = redis};
    loop_add_task(loop, &redis->mend);
    if ((!settings->url.tls || (redis->tls = tls_context_create(&settings->tls, err)) != NULL) &&
        redis_confirm_primaries(redis, err))
        return redis;
    redis_close(redis);
    return NULL;
}

void redis_close(struct redis *redis) {
    if (redis == NULL)
        return;
    for (size_t i = 0; i < redis->node_count; i++) {
        node_disconnect(redis->nodes[i]);
        loop_unwatch(redis->loop, &redis->nodes[i]->watcher);
        queue_free(&redis->nodes[i]->queue);
        free(redis->nodes[i]);
    }
    loop_remove_task(redis->loop, &redis->mend);
    SSL_CTX_free(redis->tls);
    buffer_free(&redis->command);
    buffer_free(&redis->key);
    free(redis->nodes);
    free(redis->owners);
    free(redis);
}

struct buffer *redis_command(struct redis *redis) {
    redis->command.length = 0;
    return &redis->command;
}

struct redis_node *redis_push(struct redis *redis, const struct request *request) {
    struct redis_node *node =
        request->node != NULL ? request->node : redis_owner(redis, request->key);
    if (request->verb != NULL)
        RESP(redis_command(redis), slice_of(request->verb), request->key);
    const bool is_large = redis->command.length >= BUFFER_LARGE;
    redis->unpolled += redis->command.length;
    node_enqueue(node, &(struct queued){.request = *request, .serial = ++redis->requests},
                 is_large ? LITERAL("") : buffer_slice(&redis->command));
    if (is_large)
        queue_take_command(&node->queue, &redis->command);
    return node;
}

static bool holds_over(const struct redis_node *node, size_t divisor) {
    const size_t share = MIN(MAX(node->redis->primary_count, 1), LEAST_SHARE) * divisor;
    return queue_bytes(&node->queue) > QUEUE_BYTES / share ||
           node->queue.count > QUEUE_COMMANDS / share;
}

bool redis_send(struct redis *redis, const struct request *request, struct error *err) {
    const struct redis_node *node = redis_push(redis, request);
    redis->asked += request->reply_bytes;
    if (request->reply_bytes > 0 && redis->asked >= redis_reply_budget(redis))
        return redis_drain(redis, err);
    if (redis->unpolled < POLL_BYTES)
        return true;
    redis->unpolled = 0;
    if (!holds_over(node, 1))
        return loop_wait(redis->loop, 0, err);
    while (holds_over(node, 2))
        if (!loop_wait(redis->loop, NEVER, err))
            return false;
    return true;
}

static bool has_queued(const struct redis *redis, uint64_t mark) {
    for (size_t i = 0; i < redis->node_count; i++)
        for (size_t at = 0; at < redis->nodes[i]->queue.count; at++)
            if (queue_at(&redis->nodes[i]->queue, at)->serial <= mark)
                return true;
    return false;
}

bool redis_drain(struct redis *redis, struct error *err) {
    while (has_queued(redis, UINT64_MAX))
        if (!loop_wait(redis->loop, NEVER, err))
            return false;
    redis->asked = 0;
    return redis->failure.kind == ERROR_NONE || failure_from(err, &redis->failure);
}

uint64_t redis_mark(const struct redis *redis) {
    return redis->requests;
}

size_t redis_reply_budget(const struct redis *redis) {
    enum { LEAST = 16 << 10, MOST = 4 << 20, PARTS_OF_FREE_MEMORY = 8 };
    double budget = MOST;
    for (size_t i = 0; i < redis->node_count; i++)
        if (redis->nodes[i]->is_primary)
            budget = fmin(budget, redis->nodes[i]->free_memory / PARTS_OF_FREE_MEMORY);
    return (size_t)fmax(budget, LEAST);
}

double redis_resent_at(const struct redis *redis) {
    return redis->resent_at;
}

bool redis_has_answered(const struct redis *redis, uint64_t mark) {
    return !has_queued(redis, mark) && redis->failure.kind == ERROR_NONE && redis->resent_at == 0;
}

reply *redis_call(struct redis *redis, struct request request, struct error *err) {
    reply *answer = NULL;
    request.context = &answer;
    redis_push(redis, &request);
    if (!redis_drain(redis, err)) {
        reply_free(answer);
        return NULL;
    }
    if (answer == NULL)
        error_set(err, ERROR_OUTAGE, "a Redis node stopped being a primary");
    return answer;
}

void redis_fail(struct redis *redis, const struct error *cause) {
    if (redis->settled || redis->failure.kind != ERROR_NONE)
        return;
    redis->failure = *cause;
    redis->mend.due = 0;
}

void redis_settle(struct redis *redis) {
    redis->settled = true;
    redis->failure.kind = redis->outage.kind = ERROR_NONE;
    redis->must_locate = false;
    redis->mend.due = NEVER;
    for (size_t i = 0; i < redis->node_count; i++) {
        struct redis_node *node = redis->nodes[i];
        /* OpenSSL may hold a record that it has taken but not yet sent. */
        queue_drop_unsent(&node->queue, node->link.tls != NULL ? TLS_RECORD : 0);
        for (size_t at = 0; at < node->queue.count; at++) {
            struct request *request = &queue_at(&node->queue, at)->request;
            if (!request->lasting) {
                request->handler = NULL;
                request->context = NULL;
            }
        }
    }
    struct error ignored;
    redis_drain(redis, &ignored);
}

void redis_rely_on_primaries(struct redis *redis) {
    struct redis_node *node;
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;)
        node->holds_writes = true;
}

uint64_t redis_losses(const struct redis *redis) {
    return redis->losses;
}

bool redis_is_away(const struct redis *redis) {
    return redis->retry.attempts > 0;
}

struct redis_node *redis_next_primary(const struct redis *redis, size_t *cursor) {
    while (*cursor < redis->node_count)
        if (redis->nodes[(*cursor)++]->is_primary)
            return redis->nodes[*cursor - 1];
    return NULL;
}

struct redis_node *redis_owner(const struct redis *redis, struct slice key) {
    return redis->owners != NULL ? redis->nodes[redis->owners[cluster_slot(key)]] : redis->primary;
}

const struct address *node_address(const struct redis_node *node) {
    return &node->address;
}

bool redis_is_cluster(const struct redis *redis) {
    return redis->owners != NULL;
}

double redis_time(const struct redis *redis) {
    return clock_unix() + redis->clock_offset;
}

void redis_note_read(struct redis *redis, bool hit) {
    ++*(hit ? &redis->own_reads.hits : &redis->own_reads.misses);
}

bool redis_is_proxy(const struct redis *redis) {
    return redis->settings->proxy;
}
