#include "redis/monitor.h"

#include "redis/client.h"

#include <unistd.h>

enum { READS_PER_ROUND = 16, MAX_BACKLOG = 8 << 20 };
static const double MAX_LAG = 2;

void monitor_stop(struct monitor *monitor) {
    link_close(&monitor->feed);
    link_close(&monitor->prober);
    if (monitor->state == MONITOR_RUNNING)
        monitor->state = MONITOR_CLOSED;
}

/* All clients of a Unix socket have one address, so none of them can be told apart. */
static void note_own_client(struct monitor *monitor, struct slice address) {
    if (!slice_starts(address, LITERAL("unix:")))
        *number_map_at(&monitor->own_clients, slice_hash(address, 0)) = 1;
}

static void on_event(void *context, const struct monitor_event *event) {
    struct monitor *monitor = context;
    const uint64_t client = slice_hash(event->client, 0);
    const bool is_here = event->database == monitor->node->redis->settings->url.database;
    bool is_told = is_here;
    switch (event->action) {
    case MONITOR_PING:
        if (slice_equal(event->key, slice_of(monitor->greeting.text)))
            monitor->prober_address = client;
        return;
    case MONITOR_NAME:
        if (slice_equal(event->key, LITERAL("preheat")))
            note_own_client(monitor, event->client);
        return;
    case MONITOR_PTTL:
        is_told &= client == monitor->prober_address;
        break;
    case MONITOR_READ:
        is_told &= number_map_get(&monitor->own_clients, client) == 0;
        break;
    default:
        is_told |= event->action == MONITOR_FLUSH;
    }
    if (is_told)
        monitor->on_event(monitor->context, event);
}

/* Redis still holds what it has sent since the stamp of the line that is being read. */
static bool is_behind(struct monitor *monitor) {
    if (monitor->stream.event.at == 0)
        return false;
    const double now = clock_now(), delay = now - monitor->stream.event.at;
    monitor->least_delay = fmin(monitor->least_delay, delay);
    const double lag = delay - monitor->least_delay;
    const double bytes_a_second = monitor->bytes / fmax(now - lag - monitor->began_at, lag);
    return lag > MAX_LAG || lag * bytes_a_second > MAX_BACKLOG;
}

static double arm_feed(void *owner, struct pollfd *request) {
    *request = link_request(&((const struct monitor *)owner)->feed, false);
    return NEVER;
}

static void fire_feed(void *owner, short events) {
    (void)events;
    struct monitor *monitor = owner;
    char bytes[LINK_READ_SIZE];
    for (int round = 0; round < READS_PER_ROUND && link_is_open(&monitor->feed); round++) {
        struct error ignored;
        size_t count;
        if (!link_receive(&monitor->feed, bytes, &count, &ignored))
            monitor_stop(monitor);
        if (count == 0)
            return;
        monitor->bytes += (double)count;
        monitor_stream_feed(&monitor->stream, (struct slice){bytes, count});
        if (is_behind(monitor)) {
            monitor->state = MONITOR_BEHIND;
            monitor_stop(monitor);
        }
    }
}

void monitor_probe(struct monitor *monitor, struct slice key) {
    RESP(&monitor->unsent, LITERAL("PTTL"), key);
    APPEND(monitor->ttls, monitor->asked, monitor->ttl_capacity, NAN);
}

static double arm_prober(void *owner, struct pollfd *request) {
    const struct monitor *monitor = owner;
    *request = link_request(&monitor->prober, monitor->unsent.length > 0);
    return NEVER;
}

static double ttl_of(const reply *answer) {
    if (!reply_is_number(answer))
        return NAN;
    return reply_number(answer) == -1 ? NEVER : (double)reply_number(answer) / 1000;
}

static void fire_prober(void *owner, short events) {
    (void)events;
    struct monitor *monitor = owner;
    struct link *link = &monitor->prober;
    struct error ignored;
    size_t count = 0;
    bool ok = link_is_open(link);
    if (ok && monitor->unsent.length > 0) {
        ok = link_write(link, buffer_slice(&monitor->unsent), &count, &ignored);
        buffer_drop_front(&monitor->unsent, count);
    }
    ok = ok && link_read(link, &count, &ignored);
    for (reply *answer; ok && (ok = link_next(link, &answer, &ignored)) && answer != NULL;) {
        ok = monitor->answered < monitor->asked;
        if (ok)
            monitor->ttls[monitor->answered++] = ttl_of(answer);
        monitor->refused += !reply_is_number(answer);
        reply_free(answer);
    }
    if (!ok)
        monitor_stop(monitor);
}

static bool denied(const char *command, struct slice answer, struct error *err) {
    return failure(err, ERROR_FAILED, "it denies %s: %s", command, show_quoted(answer).text);
}

/* Sends a command on the prober. */
static reply *ask(struct monitor *monitor, struct words command, struct error *err) {
    struct link link = monitor->prober; /* borrowed, since the monitor may stop during the wait */
    monitor->prober = (struct link){0};
    reply *answer = NULL;
    if (link_is_open(&link))
        answer = link_call(&link, command, err);
    else
        error_set(err, ERROR_OUTAGE, "MONITOR ended as soon as it began");
    monitor->prober = link;
    return answer;
}

static bool require(struct monitor *monitor, const char *name, const char *argument,
                    struct error *err) {
    SCOPED_REPLY *answer = ask(
        monitor,
        argument != NULL ? WORDS(slice_of(name), slice_of(argument)) : WORDS(slice_of(name)), err);
    if (reply_is_transient(answer))
        return failure(err, ERROR_OUTAGE, "%s", reply_text(answer).data);
    if (reply_is_error(answer) && !reply_is_redirect(answer))
        return denied(name, reply_text(answer), err);
    return answer != NULL;
}

static bool open_feed(struct monitor *monitor, double until, struct error *err) {
    const struct slice command = LITERAL("*1\r\n$7\r\nMONITOR\r\n");
    size_t sent;
    if (!node_login(monitor->node, &monitor->feed, until, err) ||
        !link_write(&monitor->feed, command, &sent, err))
        return false;
    struct loop *loop = monitor->node->redis->loop;
    monitor->began_at = clock_now();
    loop_watch(loop, &monitor->feed_watcher);
    while (!monitor->stream.has_answer) {
        if (monitor->state != MONITOR_RUNNING || clock_now() >= until)
            return failure(err, ERROR_OUTAGE, "it did not answer MONITOR");
        if (!loop_wait(loop, until, err))
            return false;
    }
    return monitor->stream.refusal.length == 0 ||
           denied("MONITOR", buffer_slice(&monitor->stream.refusal), err);
}

/* Each line is like "id=7 addr=10.0.0.5:50000 laddr=10.0.0.1:6379 fd=8 name=preheat age=2". */
static bool find_own_clients(struct monitor *monitor, struct error *err) {
    SCOPED_REPLY *answer = ask(monitor, WORDS(LITERAL("CLIENT"), LITERAL("LIST")), err);
    monitor->knows_clients = !reply_is_error(answer);
    for (struct slice rest = reply_text(answer); monitor->knows_clients && rest.length > 0;) {
        struct slice address = LITERAL("");
        for (struct slice line = slice_split(&rest, '\n'); line.length > 0;) {
            const struct slice field = slice_split(&line, ' ');
            if (slice_starts(field, LITERAL("addr=")))
                address = slice_from(field, strlen("addr="));
            else if (slice_equal(field, LITERAL("name=preheat")))
                note_own_client(monitor, address);
        }
    }
    return answer != NULL;
}

/* Clients are listed once the stream has begun, since it shows those that connect later. */
bool monitor_open(struct monitor *monitor, struct redis_node *node, struct error *err) {
    const struct redis *redis = node->redis;
    const unsigned database = (unsigned)redis->settings->url.database;
    const double until = clock_now() + redis->settings->timeout;
    const bool is_cluster_replica = redis_is_cluster(redis) && !node->is_primary;
    monitor->node = node;
    monitor->feed_watcher = (struct watcher){arm_feed, fire_feed, .owner = monitor};
    monitor->prober_watcher = (struct watcher){arm_prober, fire_prober, .owner = monitor};
    monitor->stream = (struct monitor_stream){on_event, .context = monitor};
    monitor->least_delay = INFINITY;
    monitor->greeting = show("preheat:%d:%.9f", getpid(), clock_now());
    const bool ok =
        node_login(node, &monitor->prober, until, err) && open_feed(monitor, until, err) &&
        (database == 0 || require(monitor, "SELECT", show("%u", database).text, err)) &&
        (!is_cluster_replica || require(monitor, "READONLY", NULL, err)) &&
        require(monitor, "PING", monitor->greeting.text, err) &&
        require(monitor, "PTTL", "preheat:probe", err) && find_own_clients(monitor, err);
    if (ok)
        loop_watch(redis->loop, &monitor->prober_watcher);
    return ok || node_failure(node, err);
}

void monitor_free(struct monitor *monitor) {
    monitor_stop(monitor);
    loop_unwatch(monitor->node->redis->loop, &monitor->feed_watcher);
    loop_unwatch(monitor->node->redis->loop, &monitor->prober_watcher);
    monitor_stream_free(&monitor->stream);
    number_map_free(&monitor->own_clients);
    buffer_free(&monitor->unsent);
    free(monitor->ttls);
}
