#include "source/line_exchange.h"

#include "base/text.h"

#include <errno.h>
#include <unistd.h>

enum { READ_BYTES = 256 << 10, READ_AHEAD_BYTES = 1 << 20, FEW_LINES = 64 };
static const double REST = 0.001, EXIT_POLL = 0.05, EXIT_PATIENCE = 2;

/* To wake for each line would cost as much as a quick child's own work. So while it has many lines
 * to do, the pipes are left to fill for a moment. */
static double request_unless_resting(const struct exchange *exchange, struct pollfd wanted,
                                     struct pollfd *request) {
    if (exchange->unanswered > FEW_LINES && clock_now() < exchange->rests_until)
        return exchange->rests_until;
    *request = wanted;
    return NEVER;
}

static double arm_input(void *owner, struct pollfd *request) {
    const struct exchange *exchange = owner;
    if (!exchange->is_started || exchange->input_is_closed ||
        exchange->sent == exchange->requests.length)
        return NEVER;
    return request_unless_resting(
        exchange, (struct pollfd){.fd = exchange->child.input, .events = POLLOUT}, request);
}

static void send_requests(void *owner, short events) {
    (void)events;
    struct exchange *exchange = owner;
    const struct slice rest = slice_from(buffer_slice(&exchange->requests), exchange->sent);
    const ssize_t count = write(exchange->child.input, rest.data, rest.length);
    exchange->input_is_closed = count < 0 && errno != EAGAIN && errno != EINTR;
    exchange->sent += (size_t)MAX(count, 0);
    if (exchange->sent > exchange->requests.length / 2) {
        buffer_drop_front(&exchange->requests, exchange->sent);
        exchange->sent = 0;
    }
}

static double arm_output(void *owner, struct pollfd *request) {
    struct exchange *exchange = owner;
    if (!exchange->is_started || exchange->output_has_ended ||
        (exchange_has_answer(exchange) &&
         exchange->answers.length - exchange->taken >= READ_AHEAD_BYTES))
        return NEVER;
    return request_unless_resting(
        exchange, (struct pollfd){.fd = exchange->child.output, .events = POLLIN}, request);
}

/* Returns whether there was anything to read. */
static bool read_answers(struct exchange *exchange) {
    struct buffer *answers = &exchange->answers;
    if (exchange->taken > answers->length / 2) {
        buffer_drop_front(answers, exchange->taken);
        exchange->scanned -= exchange->taken;
        exchange->taken = 0;
    }
    const ssize_t count =
        read(exchange->child.output, buffer_reserve(answers, READ_BYTES), READ_BYTES);
    exchange->output_has_ended = count == 0;
    if (count <= 0)
        return false;
    answers->length += (size_t)count;
    exchange->rests_until = count < READ_BYTES / 8 ? clock_now() + REST : 0;
    return true;
}

static void receive_answers(void *owner, short events) {
    (void)events;
    read_answers(owner);
}

static double arm_log(void *owner, struct pollfd *request) {
    const struct exchange *exchange = owner;
    if (exchange->is_started)
        *request = (struct pollfd){.fd = exchange->child.log, .events = POLLIN};
    return NEVER;
}

static void relay_log(void *owner, short events) {
    (void)events;
    child_relay_log(&((struct exchange *)owner)->child);
}

void exchange_watch(struct exchange *exchange, struct loop *loop) {
    exchange->loop = loop;
    exchange->watchers[0] = (struct watcher){arm_input, send_requests, .owner = exchange};
    exchange->watchers[1] = (struct watcher){arm_output, receive_answers, .owner = exchange};
    exchange->watchers[2] = (struct watcher){arm_log, relay_log, .owner = exchange};
    for (size_t i = 0; i < LENGTH(exchange->watchers); i++)
        loop_watch(loop, &exchange->watchers[i]);
}

void exchange_unwatch(struct exchange *exchange) {
    for (size_t i = 0; i < LENGTH(exchange->watchers); i++)
        loop_unwatch(exchange->loop, &exchange->watchers[i]);
}

bool exchange_start(struct exchange *exchange, const char *const *arguments, const char *directory,
                    struct error *err) {
    exchange->is_started = child_start(&exchange->child, arguments, directory, CHILD_ANSWERS, err);
    return exchange->is_started;
}

bool exchange_has_answer(struct exchange *exchange) {
    const struct slice all = buffer_slice(&exchange->answers);
    const char *end = memchr(all.data + exchange->scanned, '\n', all.length - exchange->scanned);
    exchange->scanned = end != NULL ? (size_t)(end - all.data) : all.length;
    if (end == NULL && all.length - exchange->taken > exchange->longest_line) {
        exchange->answers.length = exchange->scanned = exchange->taken;
        exchange->is_skipping_line = true;
    }
    return end != NULL;
}

static bool await_answer(struct exchange *exchange, struct error *err) {
    const double give_up_at = clock_now() + exchange->timeout;
    while (!exchange_has_answer(exchange)) {
        /* The end of its output would not do as a sign, since its children may hold that open. */
        if (child_has_ended(&exchange->child)) {
            if (clock_now() < give_up_at && read_answers(exchange))
                continue;
            child_relay_log(&exchange->child);
            child_failure(&exchange->child, err);
            return failure_hint(err, "it must answer every line until its input ends");
        }
        if (clock_now() >= give_up_at) {
            error_set(err, ERROR_FAILED, "%s gave no answer within hooks.timeout, %s",
                      exchange->child.name, show_duration(exchange->timeout).text);
            return failure_hint(err, "it must end each answer with a newline, and flush it");
        }
        if (!loop_wait(exchange->loop, fmin(give_up_at, clock_now() + EXIT_POLL), err))
            return false;
    }
    return true;
}

bool exchange_take(struct exchange *exchange, struct slice *line, struct error *err) {
    if (!exchange_has_answer(exchange) && !await_answer(exchange, err))
        return false;
    *line = exchange->is_skipping_line ? (struct slice){0}
                                       : (struct slice){exchange->answers.data + exchange->taken,
                                                        exchange->scanned - exchange->taken};
    exchange->taken = ++exchange->scanned;
    exchange->is_skipping_line = false;
    exchange->unanswered--;
    return true;
}

void exchange_stop(struct exchange *exchange) {
    if (exchange->is_started)
        child_close(&exchange->child, exchange->unanswered == 0 ? EXIT_PATIENCE : 0);
    buffer_free(&exchange->requests);
    buffer_free(&exchange->answers);
    *exchange = (struct exchange){.child.name = exchange->child.name,
                                  .longest_line = exchange->longest_line,
                                  .timeout = exchange->timeout};
}
