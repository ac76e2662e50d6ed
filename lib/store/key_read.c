#include "store/key_read.h"

#include "redis/redis.h"

/* Gets a reply that is no error. */
typedef void read_step(struct key_read *read, const reply *answer);
/* Begins to read a stream as the commands that build it: its entries, its last ID, its groups, and
 * then their pending entries. */
static void ask_entries(struct key_read *read, const char *from);

/* A string under SHORT_STRING needs no measuring, and DUMP of a key under SMALL_KEY is quick. */
enum { SHORT_STRING = 4096, SMALL_KEY = 64 << 10, MOST_MEMBERS = 1000, FIRST_MEMBERS = 8 };
enum { PAGE_BYTES = 256 << 10 };

static struct buffer *key_read_command(const struct key_read *read) {
    return redis_command(read->group->reading->redis);
}

static void push(struct key_read *read, reply_handler *handler, const char *expected_error) {
    read->group->unanswered++;
    redis_push(read->group->reading->redis, &(struct request){.key = buffer_slice(&read->key),
                                                              .handler = handler,
                                                              .context = read,
                                                              .expected_error = expected_error});
}

static struct key_read *answered(void *context, bool is_lookup) {
    struct key_read *read = context;
    const struct key_reading *reading = read->group->reading;
    read->group->unanswered--;
    if (is_lookup && reading->counts_reads)
        redis_note_read(reading->session->redis, read->state != READ_GONE);
    return read;
}

/* A key that changes its type or loses a group while it is read has been replaced. */
static void on_step(const struct request *request, const reply *answer) {
    struct key_read *read = answered(request->context, true);
    if (!reply_is_error(answer)) {
        read->next(read, answer);
    } else if (reply_has_code(answer, "WRONGTYPE") || reply_has_code(answer, "NOGROUP") ||
               slice_equal(reply_text(answer), LITERAL("ERR no such key"))) {
        read->state = READ_GONE;
    } else {
        struct redis *redis = read->group->reading->redis;
        struct error err;
        error_set(&err, ERROR_FAILED, "Redis at %s refused key %s: %s",
                  address_show(node_address(redis_owner(redis, request->key))).text,
                  show_quoted(request->key).text, reply_text(answer).data);
        error_hint(&err, "%s", reply_hint(answer, false));
        redis_fail(redis, &err);
    }
}

static void ask(struct key_read *read, read_step *next, struct words command) {
    resp_add_command(key_read_command(read), command.at, command.count);
    read->next = next;
    push(read, on_step, "");
}

static struct buffer *spoil(struct key_read *read) {
    read->state = READ_BAD;
    buffer_free(&read->value);
    return &read->value;
}

/* If not, the key has become READ_BAD. */
static bool key_read_fits(struct key_read *read) {
    const uint64_t most = read->group->reading->most_bytes;
    if (read->bytes > most)
        buffer_printf(spoil(read), "its value is over write.max_value_size, %s",
                      show_size((double)most).text);
    return read->bytes <= most;
}

static void key_read_add_word(struct key_read *read, struct slice word) {
    resp_add(&read->value, word);
    read->words++;
    read->bytes += word.length;
}

/* A TTL counts from before it was asked for, so that a copy never outlives its original. A key
 * is taken to have none only if it had none both before and after its value was read. */
static void on_ttl(const struct request *request, const reply *answer) {
    const long long left = reply_number(answer);
    struct key_read *read = request->context;
    if (left == -2)
        read->state = READ_GONE;
    else if (left >= 0)
        read->copied.expires_at =
            fmin(read->group->asked_at + (double)left / 1000, read->field_expiry);
    answered(read, true);
}

static void ask_ttl(struct key_read *read) {
    RESP(key_read_command(read), LITERAL("PTTL"), buffer_slice(&read->key));
    push(read, on_ttl, NULL);
}

/* Follows the last of the value. */
static void key_read_end(struct key_read *read) {
    if (key_read_fits(read))
        ask_ttl(read);
}

static void on_size(const struct request *request, const reply *answer) {
    answered(request->context, false)->size =
        reply_is_number(answer) ? (uint64_t)reply_number(answer) : UINT64_MAX;
}

static void take_type(struct key_read *read, const reply *answer) {
    const struct slice name = reply_text(answer);
    read->state = slice_equal(name, LITERAL("none")) ? READ_GONE : READ_MEASURED;
    read->kind = stored_type_named(name, &read->copied.type) ? KIND_PLAIN
                 : slice_equal(name, LITERAL("stream"))      ? KIND_STREAM
                                                             : KIND_OTHER;
    read->size = UINT64_MAX;
    /* A proxy hangs up at a command that it does not know. */
    if (redis_is_proxy(read->group->reading->redis))
        return;
    redis_add_size_question(key_read_command(read), buffer_slice(&read->key));
    push(read, on_size, "");
}

static void take_length(struct key_read *read, const reply *answer) {
    read->state = READ_MEASURED;
    read->size = read->bytes = (uint64_t)reply_number(answer);
    key_read_fits(read);
}

static void on_beginning(const struct request *request, const reply *answer) {
    struct key_read *read = answered(request->context, true);
    const struct slice text = reply_text(answer);
    if (read->state == READ_GONE)
        return;
    if (reply_is_error(answer)) {
        ask(read, take_type, WORDS(LITERAL("TYPE"), request->key));
    } else if (text.length > SHORT_STRING) {
        ask(read, take_length, WORDS(LITERAL("STRLEN"), request->key));
    } else {
        buffer_add(&read->value, text);
        read->bytes = text.length;
        /* GETRANGE gives an empty string for a key that has just gone, too. */
        if (key_read_fits(read) && (text.length == 0 || isinf(read->copied.expires_at)))
            ask_ttl(read);
    }
}

void key_read_begin(struct key_read *read) {
    read->state = READ_DONE;
    read->kind = KIND_PLAIN;
    read->copied = (struct copied){COPIED_PLAIN, STORED_STRING, NEVER};
    read->field_expiry = NEVER;
    ask_ttl(read);
    RESP(key_read_command(read), LITERAL("GETRANGE"), buffer_slice(&read->key), LITERAL("0"),
         DECIMAL(SHORT_STRING));
    push(read, on_beginning, "WRONGTYPE");
}

static void take_bytes(struct key_read *read, const reply *answer) {
    buffer_add(&read->value, reply_text(answer));
    read->bytes = read->value.length;
    if (reply_is_nil(answer))
        read->state = READ_GONE;
    else
        key_read_end(read);
}

/* Writing by type cannot give a field its own TTL, so the key goes when its first field would. */
static void on_field_ttls(const struct request *request, const reply *answer) {
    struct key_read *read = answered(request->context, !reply_is_error(answer));
    read->group->lacks_field_ttls |= reply_is_error(answer) && !reply_has_code(answer, "WRONGTYPE");
    for (size_t i = 0; i < reply_count(answer); i++) {
        const long long left = reply_number(reply_at(answer, i));
        if (left != -1)
            read->field_expiry =
                fmin(read->field_expiry, read->group->asked_at + (double)left / 1000);
    }
    read->copied.expires_at = fmin(read->copied.expires_at, read->field_expiry);
}

static void ask_field_ttls(struct key_read *read, const reply *pairs) {
    const size_t count = reply_count(pairs) / 2;
    if (count == 0 || read->group->lacks_field_ttls || redis_is_proxy(read->group->reading->redis))
        return;
    struct buffer *out = key_read_command(read);
    resp_begin(out, 4 + count);
    resp_add(out, LITERAL("HPTTL"));
    resp_add(out, buffer_slice(&read->key));
    resp_add(out, LITERAL("FIELDS"));
    resp_add_number(out, count);
    for (size_t i = 0; i < count; i++)
        resp_add(out, reply_text(reply_at(pairs, 2 * i)));
    push(read, on_field_ttls, "");
}

static void ask_members(struct key_read *read, struct slice cursor);

static void take_members(struct key_read *read, const reply *answer) {
    const enum stored_type type = read->copied.type;
    const reply *members = type == STORED_LIST ? answer : reply_at(answer, 1);
    const struct slice cursor = reply_text(reply_at(answer, 0));
    const size_t count = reply_count(members);
    for (size_t i = 0; i < count; i++) /* ZSCAN gives member and score; ZADD takes the reverse */
        key_read_add_word(read, reply_text(reply_at(members, type == STORED_ZSET ? i ^ 1 : i)));
    if (!key_read_fits(read))
        return;
    if (type == STORED_HASH)
        ask_field_ttls(read, members);
    if (type == STORED_LIST ? count == read->page : !slice_equal(cursor, LITERAL("0"))) {
        read->page = MIN(MOST_MEMBERS, 1 + (uint64_t)PAGE_BYTES * read->words / (read->bytes + 1));
        ask_members(read, cursor);
    } else if (read->words == 0) {
        read->state = READ_GONE;
    } else {
        key_read_end(read);
    }
}

static void ask_members(struct key_read *read, struct slice cursor) {
    const enum stored_type type = read->copied.type;
    const struct slice key = buffer_slice(&read->key);
    const char *scan = type == STORED_HASH ? "HSCAN" : type == STORED_SET ? "SSCAN" : "ZSCAN";
    ask(read, take_members,
        type == STORED_LIST
            ? WORDS(LITERAL("LRANGE"), key, DECIMAL(read->words),
                    DECIMAL(read->words + read->page - 1))
            : WORDS(slice_of(scan), key, cursor, LITERAL("COUNT"), DECIMAL(read->page)));
}

static void on_dump(const struct request *request, const reply *answer) {
    struct key_read *read = answered(request->context, !reply_is_error(answer));
    if (reply_is_error(answer)) {
        read->group->lacks_dump = true;
        key_read_fetch(read);
        return;
    }
    read->copied.form = COPIED_DUMP;
    read->copied.type = STORED_STRING;
    take_bytes(read, answer);
}

void key_read_fetch(struct key_read *read) {
    const struct key_reading *reading = read->group->reading;
    const struct slice key = buffer_slice(&read->key);
    const uint64_t most_dumped =
        read->kind == KIND_OTHER ? reading->most_bytes : MIN(SMALL_KEY, reading->most_bytes);
    read->state = READ_DONE;
    read->page = read->size <= SMALL_KEY ? MOST_MEMBERS : FIRST_MEMBERS;
    if (read->kind == KIND_PLAIN && read->copied.type == STORED_STRING) {
        ask(read, take_bytes,
            WORDS(LITERAL("GETRANGE"), key, LITERAL("0"), DECIMAL(reading->most_bytes)));
    } else if (reading->takes_dumps && !read->group->lacks_dump && read->size <= most_dumped) {
        RESP(key_read_command(read), LITERAL("DUMP"), key);
        push(read, on_dump, "");
    } else if (read->kind == KIND_PLAIN) {
        ask_members(read, LITERAL("0"));
    } else if (read->kind == KIND_STREAM) {
        read->copied.form = COPIED_STREAM;
        read->copied.type = STORED_LIST;
        read->groups.length = read->group_at = 0;
        ask_entries(read, "-");
    } else {
        buffer_add(spoil(read), LITERAL("it has a module's type, which can only be moved as a "
                                        "dump of up to write.max_value_size"));
    }
}

void key_read_free(struct key_read *read) {
    buffer_free(&read->key);
    buffer_free(&read->value);
    buffer_free(&read->groups);
}

enum { STREAM_PAGE = 100 };

/* Adds a command that has `more` words to come. */
static void add_command(struct key_read *read, size_t more, struct words command) {
    key_read_add_word(read, DECIMAL(command.count + more));
    FOR_EACH (word, command.at, command.count)
        key_read_add_word(read, *word);
}

/* Where the page after this one starts. Each element begins with its ID. */
static struct shown after_last(const reply *page) {
    return show("(%s", reply_text(reply_at(reply_at(page, reply_count(page) - 1), 0)).data);
}

static void ask_pending(struct key_read *read, const char *from);

static void take_pending(struct key_read *read, const reply *answer) {
    struct slice later = slice_from(buffer_slice(&read->groups), read->group_at);
    const struct slice group = resp_take(&later);
    for (size_t i = 0; i < reply_count(answer); i++) {
        const reply *entry = reply_at(answer, i);
        add_command(read, 0,
                    WORDS(LITERAL("XCLAIM"), group, reply_text(reply_at(entry, 1)), LITERAL("0"),
                          reply_text(reply_at(entry, 0)), LITERAL("RETRYCOUNT"),
                          DECIMAL((uint64_t)reply_number(reply_at(entry, 3))), LITERAL("FORCE"),
                          LITERAL("JUSTID")));
    }
    if (!key_read_fits(read))
        return;
    if (reply_count(answer) == STREAM_PAGE) {
        ask_pending(read, after_last(answer).text);
        return;
    }
    read->group_at = read->groups.length - later.length;
    ask_pending(read, "-");
}

static void ask_pending(struct key_read *read, const char *from) {
    struct slice groups = slice_from(buffer_slice(&read->groups), read->group_at);
    if (groups.length == 0) {
        read->words += (uint32_t)deleted_messages_add(&read->value);
        key_read_end(read);
        return;
    }
    ask(read, take_pending,
        WORDS(LITERAL("XPENDING"), buffer_slice(&read->key), resp_take(&groups), slice_of(from),
              LITERAL("+"), DECIMAL(STREAM_PAGE)));
}

static void take_groups(struct key_read *read, const reply *answer) {
    for (size_t i = 0; i < reply_count(answer); i++) {
        const struct slice name = reply_text(reply_field(reply_at(answer, i), "name"));
        const struct slice last = reply_text(reply_field(reply_at(answer, i), "last-delivered-id"));
        add_command(read, 0, WORDS(LITERAL("XGROUP"), name, last));
        resp_add(&read->groups, name);
    }
    read->settled_digest = slice_hash(buffer_slice(&read->value), 0);
    ask_pending(read, "-");
}

static void take_last_id(struct key_read *read, const reply *answer) {
    const struct slice last = reply_text(reply_field(answer, "last-generated-id"));
    add_command(read, 0, WORDS(LITERAL("XSETID"), last));
    ask(read, take_groups, WORDS(LITERAL("XINFO"), LITERAL("GROUPS"), buffer_slice(&read->key)));
}

static void take_entries(struct key_read *read, const reply *answer) {
    for (size_t i = 0; i < reply_count(answer); i++) {
        const reply *entry = reply_at(answer, i), *fields = reply_at(entry, 1);
        add_command(read, reply_count(fields),
                    WORDS(LITERAL("XADD"), reply_text(reply_at(entry, 0))));
        for (size_t word = 0; word < reply_count(fields); word++)
            key_read_add_word(read, reply_text(reply_at(fields, word)));
    }
    if (!key_read_fits(read))
        return;
    if (reply_count(answer) == STREAM_PAGE) {
        ask_entries(read, after_last(answer).text);
        return;
    }
    ask(read, take_last_id, WORDS(LITERAL("XINFO"), LITERAL("STREAM"), buffer_slice(&read->key)));
}

static void ask_entries(struct key_read *read, const char *from) {
    ask(read, take_entries,
        WORDS(LITERAL("XRANGE"), buffer_slice(&read->key), slice_of(from), LITERAL("+"),
              LITERAL("COUNT"), DECIMAL(STREAM_PAGE)));
}
