#include "redis/subscriber.h"

#include "redis/client.h"

struct subscriber {
    struct redis *redis;
    void (*on_message)(void *context, struct slice message);
    void *context;
    struct link link;
    struct watcher watcher;
};

static double arm(void *owner, struct pollfd *request) {
    const struct subscriber *subscriber = owner;
    if (link_is_open(&subscriber->link))
        *request = (struct pollfd){.fd = subscriber->link.socket, .events = POLLIN};
    return NEVER;
}

/* A message is ["message", channel, text]. */
static void fire(void *owner, short events) {
    (void)events;
    struct subscriber *subscriber = owner;
    struct error err;
    size_t count;
    reply *message;
    bool ok = link_read(&subscriber->link, &count, &err);
    while (ok && (ok = link_next(&subscriber->link, &message, &err)) && message != NULL) {
        subscriber->on_message(subscriber->context, reply_text(reply_at(message, 2)));
        reply_free(message);
    }
    if (!ok) {
        link_close(&subscriber->link);
        error_prefix(&err, "the subscription to Redis");
        redis_fail(subscriber->redis, &err);
    }
}

struct subscriber *subscriber_open(struct redis *redis, struct slice channel,
                                   void (*on_message)(void *context, struct slice message),
                                   void *context, struct error *err) {
    const double until = clock_now() + redis->settings->timeout;
    struct subscriber *subscriber = allocate(1, sizeof *subscriber);
    *subscriber = (struct subscriber){redis, on_message, context,
                                      .watcher = {.arm = arm, .fire = fire, .owner = subscriber}};
    SCOPED_REPLY *answer = node_login(redis_owner(redis, channel), &subscriber->link, until, err)
                               ? link_call(&subscriber->link, WORDS(LITERAL("SUBSCRIBE"), channel),
                                           redis->loop, until, err)
                               : NULL;
    loop_watch(redis->loop, &subscriber->watcher);
    if (reply_is_error(answer))
        error_set(err, ERROR_FAILED, "SUBSCRIBE failed: %s", reply_text(answer).data);
    else if (answer != NULL)
        return subscriber;
    subscriber_close(subscriber);
    return NULL;
}

void subscriber_close(struct subscriber *subscriber) {
    if (subscriber == NULL)
        return;
    loop_unwatch(subscriber->redis->loop, &subscriber->watcher);
    link_close(&subscriber->link);
    free(subscriber);
}
