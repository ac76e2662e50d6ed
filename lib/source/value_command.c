#include "source/value_command.h"

#include "base/base64.h"
#include "source/line_exchange.h"
#include "value/digest.h"
#include "value/formats/json.h"
#include "value/json.h"

#include <pthread.h>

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
    struct datum answer;
    if (!json_read(&decoder, &answer) || decoder.rest.length > 0)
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
