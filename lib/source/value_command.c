#include "source/value_command.h"

#include "base/child.h"
#include "value/digest.h"
#include "value/json.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

/* Lines to a child and lines back, both moved by the poll loop, so that neither side can block the
 * other. */

/* Set `child.name`, `longest_line` and `timeout`; the rest is zero. */
struct exchange {
    struct child child;
    size_t longest_line;
    double timeout;
    struct buffer requests; /* the caller adds lines here, and counts each in `unanswered` */
    size_t unanswered;
    struct buffer answers;
    size_t sent, taken, scanned; /* offsets in those two; no line ends between the last two */
    bool is_started, input_is_closed, output_has_ended, is_skipping_line;
    double rests_until;
    struct loop *loop;
    struct watcher watchers[3];
};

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

/* Whether exchange_take would return at once. */
static bool exchange_has_answer(struct exchange *exchange) {
    const struct slice all = buffer_slice(&exchange->answers);
    const char *end = memchr(all.data + exchange->scanned, '\n', all.length - exchange->scanned);
    exchange->scanned = end != NULL ? (size_t)(end - all.data) : all.length;
    if (end == NULL && all.length - exchange->taken > exchange->longest_line) {
        exchange->answers.length = exchange->scanned = exchange->taken;
        exchange->is_skipping_line = true;
    }
    return end != NULL;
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

/* Lines move only between these two calls. */
static void exchange_watch(struct exchange *exchange, struct loop *loop) {
    exchange->loop = loop;
    exchange->watchers[0] = (struct watcher){arm_input, send_requests, .owner = exchange};
    exchange->watchers[1] = (struct watcher){arm_output, receive_answers, .owner = exchange};
    exchange->watchers[2] = (struct watcher){arm_log, relay_log, .owner = exchange};
    for (size_t i = 0; i < LENGTH(exchange->watchers); i++)
        loop_watch(loop, &exchange->watchers[i]);
}

static void exchange_unwatch(struct exchange *exchange) {
    for (size_t i = 0; i < LENGTH(exchange->watchers); i++)
        loop_unwatch(exchange->loop, &exchange->watchers[i]);
}

static bool exchange_start(struct exchange *exchange, const char *const *arguments,
                           const char *directory, struct error *err) {
    exchange->is_started = child_start(&exchange->child, arguments, directory, CHILD_ANSWERS, err);
    return exchange->is_started;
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

/* The next line, valid until the next wait. Its data is NULL if it was over `longest_line`. Fails
 * with ERROR_FAILED if the child ends first, or takes longer than `timeout`. */
static bool exchange_take(struct exchange *exchange, struct slice *line, struct error *err) {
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

/* Ends the child, and forgets all lines. It can be started again. */
static void exchange_stop(struct exchange *exchange) {
    if (exchange->is_started)
        child_close(&exchange->child, exchange->unanswered == 0 ? EXIT_PATIENCE : 0);
    buffer_free(&exchange->requests);
    buffer_free(&exchange->answers);
    *exchange = (struct exchange){.child.name = exchange->child.name,
                                  .longest_line = exchange->longest_line,
                                  .timeout = exchange->timeout};
}

/* So much is under way at most, unless one row alone is larger. */
enum { MOST_WAITING = 4096, MOST_WAITING_BYTES = 2 << 20 };
enum { ITEMS_A_POLL = 256, LINE_SLACK = 64 << 10, LONGEST_REASON = 500 };

struct value_command {
    const struct plan *plan;
    const struct tier *tier;
    pthread_mutex_t lock;
    struct exchange exchange;
    item_handler *handler;
    void *context;
    struct buffer queue; /* a `struct waiting` for each item, and then its key, parts and value */
    size_t head, waiting_count, waiting_bytes;
    uint64_t added;
    struct buffer value;
    struct arena arena; /* for the answer that is being read */
};

struct waiting {
    struct item item; /* only the lengths of its slices count */
    size_t bytes;
    bool is_asked;
};

struct value_command *value_command_create(const struct plan *plan, const struct tier *tier) {
    struct value_command *command = allocate(1, sizeof *command);
    /* A line has room for base64 in which every character is an escaped slash. */
    *command = (struct value_command){
        plan, tier, PTHREAD_MUTEX_INITIALIZER,
        .exchange = {.child.name = "value.command",
                     .longest_line = 3 * tier->write.max_value_size + LINE_SLACK,
                     .timeout = plan->hooks.timeout}};
    return command;
}

void value_command_free(struct value_command *command) {
    if (command == NULL)
        return;
    exchange_stop(&command->exchange);
    buffer_free(&command->queue);
    buffer_free(&command->value);
    arena_free(&command->arena);
    free(command);
}

static bool blame(const struct value_command *command, struct error *err) {
    return tier_failure(command->tier, command->tier->value_place, err);
}

bool value_command_check(const struct value_command *command, struct error *err) {
    if (child_is_runnable(command->tier->value.command.at[0], command->plan->directory))
        return true;
    error_set(err, ERROR_PLAN, "the first word of value.command is not an executable program");
    error_hint(err, "it is a list of arguments, such as [./encode.py, shop.Product]; paths are "
                    "relative to the plan");
    return blame(command, err);
}

void value_command_begin(struct value_command *command, struct loop *loop, item_handler *handler,
                         void *context) {
    pthread_mutex_lock(&command->lock);
    command->handler = handler;
    command->context = context;
    exchange_watch(&command->exchange, loop);
}

void value_command_end(struct value_command *command) {
    exchange_unwatch(&command->exchange);
    if (command->exchange.unanswered > 0) /* or those answers would go to other keys */
        exchange_stop(&command->exchange);
    command->queue.length = command->head = command->waiting_count = command->waiting_bytes = 0;
    buffer_reset(&command->value);
    pthread_mutex_unlock(&command->lock);
}

static void replace_byte(char *from, size_t length, char old, char replacement) {
    for (char *at = from; (at = memchr(at, old, length - (size_t)(at - from))) != NULL;)
        *at = replacement;
}

static void add_request(struct buffer *out, const struct item *item) {
    buffer_add(out, LITERAL("{\"key\":"));
    json_add_string(out, item->key);
    buffer_add(out, LITERAL(",\"row\":"));
    buffer_add(out, item->value);
    /* A json column keeps the line breaks between its tokens. */
    char *row = out->data + out->length - item->value.length;
    replace_byte(row, item->value.length, '\n', ' ');
    replace_byte(row, item->value.length, '\r', ' ');
    buffer_add(out, LITERAL("}\n"));
}

/* The line is not shown, since it may hold a row's data or the application's settings. */
static bool refuse_answer(const struct value_command *command, const struct item *item,
                          const char *fault, struct error *err) {
    error_set(err, ERROR_FAILED, "value.command's answer for key %s %s",
              show_quoted(item->key).text, fault);
    error_hint(err, "each line on its stdout must be {\"value_base64\": \"...\"} or {\"error\": "
                    "\"...\"}; print anything else to stderr");
    return blame(command, err);
}

/* Gives the item its value, or makes it a bad row. */
static bool read_answer(struct value_command *command, struct slice line, struct item *item,
                        struct error *err) {
    const struct slice too_large = LITERAL("value.command's value is over write.max_value_size");
    struct buffer *value = &command->value;
    item->kind = ITEM_BAD;
    item->value = too_large;
    if (line.data == NULL)
        return true;
    arena_clear(&command->arena);
    struct decoder decoder = {.rest = line, .arena = &command->arena};
    const struct datum answer = json_read(&decoder);
    if (decoder.has_failed || decoder.rest.length > 0)
        return refuse_answer(command, item, "is not JSON", err);
    const struct datum *reason = datum_get(&answer, LITERAL("error")),
                       *encoded = datum_get(&answer, LITERAL("value_base64"));
    value->length = 0;
    if (reason != NULL && reason->kind == DATUM_TEXT) {
        buffer_add(value, LITERAL("value.command: "));
        text_add_printable(value, text_prefix(reason->text, LONGEST_REASON));
        item->value = buffer_slice(value);
        return true;
    }
    if (encoded == NULL || encoded->kind != DATUM_TEXT ||
        (reason != NULL && reason->kind != DATUM_NULL))
        return refuse_answer(command, item, "has no string as value_base64 or as error", err);
    if (!base64_decode(encoded->text, value))
        return refuse_answer(command, item, "is not padded base64 without line breaks", err);
    if (value->length <= command->tier->write.max_value_size) {
        item->kind = ITEM_VALUE;
        item->value = buffer_slice(value);
    }
    return true;
}

static struct waiting first_waiting(const struct value_command *command) {
    struct waiting first;
    memcpy(&first, command->queue.data + command->head, sizeof first);
    first.item.key.data = command->queue.data + command->head + sizeof first;
    first.item.parts.data = first.item.key.data + first.item.key.length;
    first.item.value.data = first.item.parts.data + first.item.parts.length;
    return first;
}

static bool hand_on_first(struct value_command *command, struct error *err) {
    struct waiting first = first_waiting(command);
    command->head +=
        sizeof first + first.item.key.length + first.item.parts.length + first.item.value.length;
    command->waiting_count--;
    command->waiting_bytes -= first.bytes;
    struct slice line;
    if (first.is_asked && !exchange_take(&command->exchange, &line, err))
        return err->kind == ERROR_FAILED && blame(command, err);
    return (!first.is_asked || read_answer(command, line, &first.item, err)) &&
           command->handler(command->context, &first.item, err);
}

static void enqueue(struct value_command *command, const struct item *item, bool is_asked) {
    struct waiting waiting = {*item, item->key.length + item->value.length, is_asked};
    if (is_asked) {
        add_request(&command->exchange.requests, item);
        command->exchange.unanswered++;
        if (item->row_digest == 0)
            waiting.item.row_digest = digest_value(STORED_STRING, item->value, 0);
        waiting.item.value.length = 0;
    }
    if (command->head > command->queue.length / 2) {
        buffer_drop_front(&command->queue, command->head);
        command->head = 0;
    }
    buffer_add(&command->queue, (struct slice){(const char *)&waiting, sizeof waiting});
    buffer_add(&command->queue, item->key);
    buffer_add(&command->queue, item->parts);
    buffer_add(&command->queue, waiting.item.value);
    command->waiting_count++;
    command->waiting_bytes += waiting.bytes;
}

static bool should_hand_on(struct value_command *command) {
    return command->waiting_count > 0 &&
           (command->waiting_count >= MOST_WAITING ||
            command->waiting_bytes >= MOST_WAITING_BYTES ||
            exchange_has_answer(&command->exchange) || !first_waiting(command).is_asked);
}

bool value_command_add(struct value_command *command, const struct item *item, struct error *err) {
    struct exchange *exchange = &command->exchange;
    const bool is_asked = item->kind == ITEM_VALUE && item->state != KEY_LEFT;
    if (is_asked && !exchange->is_started &&
        !exchange_start(exchange, command->tier->value.command.at, command->plan->directory, err))
        return blame(command, err);
    enqueue(command, item, is_asked);
    bool ok = ++command->added % ITEMS_A_POLL != 0 || loop_wait(exchange->loop, 0, err);
    while (ok && should_hand_on(command))
        ok = hand_on_first(command, err);
    return ok;
}

bool value_command_flush(struct value_command *command, struct error *err) {
    while (command->waiting_count > 0)
        if (!hand_on_first(command, err))
            return false;
    if (!exchange_has_answer(&command->exchange))
        return true;
    error_set(err, ERROR_FAILED,
              "value.command gave more answers than it got rows, so keys may hold the values of "
              "other keys");
    error_hint(err, "make it print one line for each line that it reads, and purge the tier");
    return blame(command, err);
}
