/* Sends one node's queued commands over its connection, and acts on each reply. */
#include "key/shard.h"
#include "redis/client.h"

enum { READS_A_TURN = 64, MAX_REDIRECTS = 16, MAX_HANG_UPS = 4 };
/* Neither of Redis's limits on a request's size can be set lower. */
enum { LEAST_SIZE_LIMIT = 1000 * 1000 };

void node_disconnect(struct redis_node *node) {
    link_close(&node->link);
    link_close(&node->side);
    reply_free(node->first_error);
    node->first_error = NULL;
    node->replies_seen = 0;
    node->queue.sent = 0;
}

/* Closes the connection; the queue will be sent again after a back-off. */
static void node_break(struct redis_node *node, const struct error *cause) {
    struct redis *redis = node->redis;
    struct error named = *cause;
    node_failure(node, &named);
    if (node->queue.sent > 0)
        redis->resent_at = clock_now();
    link_abort(&node->link);
    node_disconnect(node);
    node->dropped_work = true;
    if (cause->kind != ERROR_OUTAGE) {
        redis_fail(redis, &named);
        return;
    }
    if (redis->held_up == 0)
        redis->retry.attempts = 0;
    if (node->queue.count > 0 && !queue_at(&node->queue, 0)->was_held_up) {
        queue_at(&node->queue, 0)->was_held_up = true;
        redis->held_up++;
    }
    redis->outage = named;
    redis->mend.due = 0;
}

/* The largest request that has begun to go out, if it may be over a limit of the server's. */
static struct queued *find_oversize(const struct queue *queue, struct slice *key) {
    struct queued *largest = NULL;
    struct slice command;
    const char *key_at = queue_front(queue, &command).request.key.data;
    for (size_t i = 0, offset = 0; i < queue->count && offset < queue->sent; i++) {
        struct queued *entry = queue_at(queue, i);
        if (entry->size > (largest != NULL ? largest->size : LEAST_SIZE_LIMIT)) {
            largest = entry;
            *key = (struct slice){key_at, entry->request.key.length};
        }
        offset += entry->size;
        key_at += entry->request.key.length;
    }
    return largest;
}

/* Redis closes the connection on a request that is too large, which looks like an outage. If that
 * happens MAX_HANG_UPS times to the same large request, the request is blamed and the job fails. */
static void note_hang_up(struct redis_node *node, struct error *cause) {
    struct slice key;
    struct queued *suspect = cause->kind == ERROR_OUTAGE ? find_oversize(&node->queue, &key) : NULL;
    if (suspect == NULL || ++suspect->hang_ups < MAX_HANG_UPS)
        return;
    error_set(cause, ERROR_FAILED, "it closed the connection each time that key %s was sent (%s)",
              show_quoted(key).text, show_size((double)suspect->size).text);
    error_hint(cause, OVERSIZE_HINT);
}

void node_enqueue(struct redis_node *node, const struct queued *entry, struct slice command) {
    if (node->queue.count == 0)
        node->heard_at = clock_now();
    queue_push(&node->queue, entry, command);
    if (!link_is_open(&node->link))
        node->redis->mend.due = 0;
}

static void remove_oldest(struct redis *redis, struct queue *queue) {
    redis->held_up -= queue_at(queue, 0)->was_held_up;
    queue_pop(queue);
}

/* Ends the oldest request. Takes over `answer`. */
static void finish(struct redis_node *node, struct queue *queue, reply *answer) {
    struct buffer *key = &node->redis->key;
    struct slice command;
    struct request request = queue_front(queue, &command).request;
    buffer_set(key, request.key); /* a copy, since the handler may add to the queue */
    request.key = buffer_slice(key);
    remove_oldest(node->redis, queue);
    if (request.handler == NULL && request.context != NULL) { /* redis_call */
        *(reply **)request.context = answer;
        return;
    }
    if (request.handler != NULL)
        request.handler(&request, answer);
    reply_free(answer);
}

void node_reroute(struct redis_node *node) {
    struct queue old = node->queue;
    node->queue = (struct queue){0};
    while (old.count > 0) {
        struct slice command;
        struct queued entry = queue_front(&old, &command);
        entry.asking = false;
        entry.redirects = 0;
        if (entry.request.node != NULL && !node->is_primary) {
            finish(node, &old, NULL);
            continue;
        }
        node_enqueue(entry.request.node != NULL ? node
                                                : redis_owner(node->redis, entry.request.key),
                     &entry, command);
        queue_pop(&old);
    }
    queue_free(&old);
}

static void follow_redirect(struct redis_node *node, struct redirect to) {
    struct redis *redis = node->redis;
    struct slice command;
    struct queued entry = queue_front(&node->queue, &command);
    entry.asking = to.is_ask;
    const bool is_valid = to.host.data != NULL && to.slot < CLUSTER_SLOTS;
    const bool lacks_host = is_valid && redis->uses_node_ips && !address_names_host(to.host);
    const struct address address = address_announced(to.host, to.port, &node->address);
    struct redis_node *target = is_valid && !lacks_host ? node_for(redis, &address) : node;
    if (target == node || ++entry.redirects > MAX_REDIRECTS) {
        struct error err;
        error_set(&err, ERROR_OUTAGE,
                  lacks_host ? "slot %lu is moving to a node that announces no host"
                             : "the nodes disagree about who owns slot %lu",
                  to.slot);
        node_break(node, &err);
        return;
    }
    if (!entry.asking) {
        redis->owners[to.slot] = (uint16_t)target->number;
        node_set_primary(target, true);
    }
    node_enqueue(target, &entry, command);
    queue_pop(&node->queue);
}

static void refuse(struct redis_node *node, const reply *answer) {
    struct slice command;
    const struct slice key = queue_front(&node->queue, &command).request.key;
    struct error err;
    error_set(&err, ERROR_FAILED, "Redis at %s refused %s%s: %s", address_show(&node->address).text,
              key.length > 0 ? "key " : "a command", key.length > 0 ? show_quoted(key).text : "",
              reply_text(answer).data);
    error_hint(&err, "%s", reply_hint(answer, node->redis->settings->proxy));
    remove_oldest(node->redis, &node->queue);
    redis_fail(node->redis, &err);
}

static bool is_expected(const reply *error, const char *code) {
    return code != NULL && (*code == '\0' || reply_has_code(error, code));
}

/* Takes over `answer`, the request's last reply or the first error among its replies. */
static void conclude(struct redis_node *node, reply *answer) {
    const struct request *request = &queue_at(&node->queue, 0)->request;
    const reply *error = reply_find_error(answer);
    struct error err;
    if (error != NULL && reply_is_transient(error)) {
        error_set(&err, ERROR_OUTAGE, "%s", reply_text(error).data);
        if (reply_tells_of_hang_up(error))
            note_hang_up(node, &err);
        node_break(node, &err);
    } else if (error != NULL && node->redis->owners != NULL && reply_is_redirect(error)) {
        follow_redirect(node, reply_redirect(error));
    } else if (error != NULL && !is_expected(error, request->expected_error)) {
        refuse(node, error);
    } else {
        node->holds_writes |= request->lasting;
        finish(node, &node->queue, answer);
        return;
    }
    reply_free(answer);
}

static void take_reply(struct redis_node *node, reply *answer) {
    const struct queued *entry = queue_at(&node->queue, 0);
    const bool is_last =
        node->replies_seen++ == (size_t)entry->request.extra_replies + entry->asking;
    if (node->first_error == NULL && (is_last || reply_is_error(answer)))
        node->first_error = answer;
    else
        reply_free(answer);
    if (!is_last)
        return;
    answer = node->first_error;
    node->first_error = NULL;
    node->replies_seen = 0;
    conclude(node, answer);
}

static bool receive(struct redis_node *node, struct error *err) {
    size_t count = 1;
    for (int reads = 0; reads < READS_A_TURN && count > 0 && link_is_open(&node->link); reads++) {
        if (!link_read(&node->link, &count, err))
            return false;
        if (count > 0)
            node->heard_at = clock_now();
        while (link_is_open(&node->link)) {
            reply *answer;
            if (!link_next(&node->link, &answer, err))
                return false;
            if (answer == NULL)
                break;
            if (node->queue.sent == 0) {
                reply_free(answer);
                return failure(err, ERROR_OUTAGE, "it sent a reply to nothing");
            }
            take_reply(node, answer);
        }
    }
    return true;
}

static bool may_send(const struct redis_node *node) {
    return link_is_open(&node->link) && queue_unsent(&node->queue).length > 0 &&
           node->redis->failure.kind == ERROR_NONE;
}

static bool transmit(struct redis_node *node, struct error *err) {
    size_t count;
    const bool oldest_is_unsent = node->queue.sent < queue_at(&node->queue, 0)->size;
    const bool ok = link_write(&node->link, queue_unsent(&node->queue), &count, err);
    node->queue.sent += count;
    if (count > 0 && oldest_is_unsent) /* no reply can be due yet */
        node->heard_at = clock_now();
    return ok;
}

static double arm(void *owner, struct pollfd *request) {
    const struct redis_node *node = owner;
    *request = link_request(&node->link, may_send(node));
    const bool awaits_reply = link_is_open(&node->link) && node->queue.count > 0;
    return awaits_reply ? node->heard_at + node->redis->settings->timeout : NEVER;
}

static void fire(void *owner, short events) {
    struct redis_node *node = owner;
    const double timeout = node->redis->settings->timeout;
    struct error err;
    bool ok = (events & ~POLLOUT) == 0 || receive(node, &err);
    ok = ok && ((events & POLLOUT) == 0 || !may_send(node) || transmit(node, &err));
    if (!ok && node->queue.count > 0)
        note_hang_up(node, &err);
    if (ok && node->queue.count > 0 && link_is_open(&node->link) &&
        clock_now() >= node->heard_at + timeout)
        ok = failure(&err, ERROR_OUTAGE, "no answer for %s (redis.timeout)",
                     show_duration(timeout).text);
    if (!ok && node->queue.count == 0)
        node_disconnect(node); /* an idle connection is opened again when it is needed */
    else if (!ok)
        node_break(node, &err);
}

struct redis_node *node_for(struct redis *redis, const struct address *address) {
    for (size_t i = 0; i < redis->node_count; i++)
        if (address_equal(&redis->nodes[i]->address, address))
            return redis->nodes[i];
    struct redis_node *node = allocate(1, sizeof *node);
    *node = (struct redis_node){.redis = redis,
                                .number = redis->node_count,
                                .address = *address,
                                .free_memory = NAN,
                                .evictions = NAN,
                                .silent_from = NAN,
                                .watcher = {.arm = arm, .fire = fire, .owner = node}};
    APPEND(redis->nodes, redis->node_count, redis->node_capacity, node);
    loop_watch(redis->loop, &node->watcher);
    return node;
}
