#include "source/value_command.h"

#include "base/child.h"
#include "value/digest.h"
#include "value/json.h"

#include <pthread.h>
#include <unistd.h>

/* Items wait for their answers a page at a time. */
enum { MOST_WAITING = 4096, MOST_WAITING_BYTES = 2 << 20 };
enum { READ_BYTES = 256 << 10, LINE_SLACK = 64 << 10, LONGEST_REASON = 500 };
/* To wake for each line would cost as much as a quick program's own work, so the pipes are left to
 * fill for a moment. */
static const double REST = 0.0003, LONGEST_HOLD = 0.1, EXIT_PATIENCE = 2;

struct value_command {
    const struct plan *plan;
    const struct tier *tier;
    pthread_mutex_t lock;
    struct child child;
    bool is_started;
    struct loop *loop;
    item_handler *handler;
    void *context;
    struct page waiting; /* a row that is to be encoded has its value in `requests` alone */
    double waiting_since;
    struct buffer requests, answers, value;
    size_t sent, taken; /* offsets in the first two */
    struct arena arena; /* for the answer that is being read */
};

struct value_command *value_command_create(const struct plan *plan, const struct tier *tier) {
    struct value_command *command = allocate(1, sizeof *command);
    *command = (struct value_command){plan, tier, .lock = PTHREAD_MUTEX_INITIALIZER};
    return command;
}

/* The program can be started again. */
static void stop(struct value_command *command, double patience) {
    if (command->is_started)
        child_close(&command->child, patience);
    command->is_started = false;
    page_free(&command->waiting);
    buffer_free(&command->requests);
    buffer_free(&command->answers);
    command->sent = command->taken = 0;
}

void value_command_free(struct value_command *command) {
    if (command == NULL)
        return;
    stop(command, EXIT_PATIENCE);
    buffer_free(&command->value);
    arena_free(&command->arena);
    free(command);
}

static bool blame(const struct value_command *command, struct error *err) {
    return tier_failure(command->tier, command->tier->value_place, err);
}

bool value_command_check(const struct value_command *command, struct error *err) {
    if (command == NULL ||
        child_is_runnable(command->tier->value.command.at[0], command->plan->directory))
        return true;
    error_set(err, ERROR_PLAN, "the first word of value.command is not an executable program");
    error_hint(err, "it is a list of arguments, such as [./encode.py, shop.Product]; paths are "
                    "relative to the plan");
    return blame(command, err);
}

void value_command_begin(struct value_command *command, struct loop *loop, item_handler *handler,
                         void *context) {
    if (command == NULL)
        return;
    pthread_mutex_lock(&command->lock);
    command->loop = loop;
    command->handler = handler;
    command->context = context;
}

void value_command_end(struct value_command *command) {
    if (command == NULL)
        return;
    if (command->waiting.count > 0) /* or their answers would go to other keys */
        stop(command, 0);
    buffer_reset(&command->value);
    pthread_mutex_unlock(&command->lock);
}

static void add_request(struct buffer *out, const struct item *item) {
    buffer_add(out, LITERAL("{\"key\":"));
    json_add_string(out, item->key);
    buffer_add(out, LITERAL(",\"row\":"));
    buffer_add(out, item->value);
    /* A json column keeps the line breaks between its tokens. */
    for (char *at = buffer_text(out) + out->length - item->value.length;
         (at = strpbrk(at, "\r\n")) != NULL;)
        *at = ' ';
    buffer_add(out, LITERAL("}\n"));
}

/* Moves what the pipes take and give, with no wait. Returns whether there was anything to read. */
static bool exchange(struct value_command *command) {
    const struct slice rest = slice_from(buffer_slice(&command->requests), command->sent);
    const ssize_t sent = write(command->child.input, rest.data, rest.length);
    const ssize_t count =
        read(command->child.output, buffer_reserve(&command->answers, READ_BYTES), READ_BYTES);
    command->sent += (size_t)MAX(sent, 0);
    command->answers.length += (size_t)MAX(count, 0);
    child_relay_log(&command->child);
    return count > 0;
}

static const char *line_end(const struct buffer *text, size_t from) {
    return memchr(buffer_slice(text).data + from, '\n', text->length - from);
}

/* Its data is NULL if the line is too long for any value, even as base64 that is all escaped
 * slashes. */
static bool take_line(struct value_command *command, struct slice *line, struct error *err) {
    struct buffer *answers = &command->answers;
    const double timeout = command->plan->hooks.timeout, give_up_at = clock_now() + timeout;
    const char *end;
    bool is_too_long = false;
    for (size_t scanned = command->taken; (end = line_end(answers, scanned)) == NULL;) {
        is_too_long |=
            answers->length - command->taken > 3 * command->tier->write.max_value_size + LINE_SLACK;
        buffer_drop_front(answers, is_too_long ? answers->length : command->taken);
        command->taken = 0;
        scanned = answers->length;
        if (!loop_sleep(command->loop, REST, err))
            return false;
        /* The end of its output would not do as a sign, since its children may hold that open. */
        const bool has_ended = child_has_ended(&command->child),
                   is_late = clock_now() >= give_up_at;
        const bool has_read = exchange(command);
        if (has_ended && !has_read) {
            child_failure(&command->child, err);
            error_hint(err, "it must answer every line until its input ends");
            return blame(command, err);
        }
        if (is_late && line_end(answers, scanned) == NULL) {
            error_set(err, ERROR_FAILED, "value.command gave no answer within hooks.timeout, %s",
                      show_duration(timeout).text);
            error_hint(err, "it must end each answer with a newline, and flush it");
            return blame(command, err);
        }
    }
    const char *start = answers->data + command->taken;
    *line = (struct slice){is_too_long ? NULL : start, (size_t)(end - start)};
    command->taken += line->length + 1;
    return true;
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

static bool needs_encoding(const struct item *item) {
    return item->kind == ITEM_VALUE && item->state != KEY_LEFT;
}

bool value_command_add(struct value_command *command, const struct item *item, struct error *err) {
    struct item held = *item;
    if (needs_encoding(item)) {
        if (!command->is_started) {
            command->child = (struct child){.name = "value.command"};
            command->is_started = child_start(&command->child, command->tier->value.command.at,
                                              command->plan->directory, CHILD_ANSWERS, err);
        }
        if (!command->is_started)
            return blame(command, err);
        add_request(&command->requests, item);
        held.value.length = 0;
        if (item->row_digest == 0)
            held.row_digest = digest_value(STORED_STRING, item->value, 0);
    }
    if (command->waiting.count == 0)
        command->waiting_since = clock_now();
    page_add(&command->waiting, &held);
    if (command->is_started &&
        command->waiting.count % 256 == 0) /* it works while the page fills */
        exchange(command);
    return (command->waiting.count < MOST_WAITING &&
            command->requests.length + command->waiting.bytes.length < MOST_WAITING_BYTES &&
            clock_now() < command->waiting_since + LONGEST_HOLD) ||
           value_command_flush(command, err);
}

bool value_command_flush(struct value_command *command, struct error *err) {
    if (command == NULL)
        return true;
    if (command->is_started)
        exchange(command);
    for (size_t i = 0; i < command->waiting.count; i++) {
        struct item item = page_item(&command->waiting, i);
        struct slice line = {0};
        if ((needs_encoding(&item) &&
             !(take_line(command, &line, err) && read_answer(command, line, &item, err))) ||
            !command->handler(command->context, &item, err))
            return false;
    }
    page_clear(&command->waiting);
    buffer_reset(&command->requests);
    buffer_drop_front(&command->answers, command->taken);
    command->sent = command->taken = 0;
    if (line_end(&command->answers, 0) == NULL)
        return true;
    error_set(err, ERROR_FAILED,
              "value.command gave more answers than it got rows, so keys may hold the values of "
              "other keys");
    error_hint(err, "make it print one line for each line that it reads, and purge the tier");
    return blame(command, err);
}
