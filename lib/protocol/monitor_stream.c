#include "protocol/monitor_stream.h"

#include "base/text.h"

/* The last row stands for every other command. */
static const struct monitor_command commands[] = {
    {"get hget hgetall hmget getrange strlen getbit bitcount hkeys hvals hlen hexists hscan "
     "hrandfield lrange lindex llen lpos smembers sismember smismember scard srandmember sscan "
     "zrange zrevrange zrangebyscore zrevrangebyscore zrangebylex zrevrangebylex zscore zmscore "
     "zrank zrevrank zcard zcount zscan xrange xrevrange json.get",
     MONITOR_READ, 1, 1, 1, MONITOR_NOTHING},
    {"mget sinter sunion sdiff pfcount", MONITOR_READ, 1, SIZE_MAX, 1, MONITOR_NOTHING},
    {"getex", MONITOR_READ, 1, 1, 1, MONITOR_ALTER},
    {"set setex psetex setnx getset append incr incrby hset hmset hsetnx hincrby lpush rpush sadd "
     "zadd zincrby restore",
     MONITOR_WRITE, 1, 1, 1, MONITOR_NOTHING},
    {"mset msetnx", MONITOR_WRITE, 1, SIZE_MAX, 2, MONITOR_NOTHING},
    {"rename", MONITOR_WRITE, 2, 2, 1, MONITOR_NOTHING},
    {"getdel", MONITOR_DELETE, 1, 1, 1, MONITOR_NOTHING},
    {"del unlink", MONITOR_DELETE, 1, SIZE_MAX, 1, MONITOR_NOTHING},
    {"expire pexpire expireat pexpireat persist hdel lpop rpop ltrim srem zrem", MONITOR_ALTER, 1,
     1, 1, MONITOR_NOTHING},
    {"pttl", MONITOR_PTTL, 1, 1, 1, MONITOR_NOTHING},
    {"ping", MONITOR_PING, 1, 1, 1, MONITOR_NOTHING},
    {"client", MONITOR_NAME, 2, 2, 1, MONITOR_NOTHING},
    {"flushall flushdb swapdb", MONITOR_FLUSH, 0, 0, 1, MONITOR_NOTHING},
    {"", MONITOR_NOTHING, 1, 0, 1, MONITOR_NOTHING},
};

static const struct monitor_command *command_named(struct slice name) {
    const struct monitor_command *command = commands;
    while (*command->names != '\0' && !slice_is_among(name, command->names))
        command++;
    return command;
}

enum { HEAD_LIMIT = 512, LONGEST_ESCAPE = 4 };

static bool is_key(const struct monitor_command *command, size_t number) {
    return number >= command->first && number <= command->last &&
           (number - command->first) % command->step == 0;
}

static void begin_word(struct monitor_stream *stream, size_t number) {
    stream->state = STREAM_WORD;
    stream->word_number = number;
    stream->wants_word = number == 0 || is_key(stream->command, number);
    stream->text.length = 0;
    buffer_add_char(&stream->text, '"');
}

static void tell(struct monitor_stream *stream, enum monitor_action action) {
    stream->event.action = action;
    stream->event.key = (struct slice){buffer_text(&stream->word), stream->word.length};
    if (action != MONITOR_NOTHING)
        stream->on_event(stream->context, &stream->event);
}

static void end_word(struct monitor_stream *stream) {
    struct slice quoted = buffer_slice(&stream->text);
    stream->word.length = 0;
    const bool is_whole = stream->wants_word && text_unquote(&quoted, &stream->word) &&
                          stream->word.length <= MONITOR_KEY_LIMIT;
    stream->commands += stream->word_number == 0;
    if (stream->word_number == 0)
        stream->command = command_named(buffer_slice(&stream->word));
    if (is_whole && is_key(stream->command, stream->word_number)) {
        tell(stream, stream->command->action);
        tell(stream, stream->command->then);
    }
    stream->state = stream->word_number < stream->command->last ? STREAM_GAP : STREAM_REST;
}

/* +1700000000.123456 [0 127.0.0.1:50000] " */
static void end_head(struct monitor_stream *stream) {
    const char *head = buffer_text(&stream->text);
    struct slice client = {head, stream->text.length - strlen("] \"")};
    slice_split(&client, '[');
    stream->state = STREAM_REST;
    if (!decimal_read(slice_split(&client, ' '), INT32_MAX, &stream->event.database))
        return;
    stream->event.at = strtod(head + 1, NULL);
    if (!slice_equal(client, LITERAL("lua")))
        buffer_set(&stream->client, client);
    stream->event.client = buffer_slice(&stream->client);
    begin_word(stream, 0);
}

static void add_to_head(struct monitor_stream *stream, char byte) {
    struct buffer *head = &stream->text;
    if (head->length < HEAD_LIMIT)
        buffer_add_char(head, byte);
    if (byte == '"' && head->data[0] == '+' && head->length > 3 &&
        slice_equal(slice_from(buffer_slice(head), head->length - 3), LITERAL("] \"")))
        end_head(stream);
}

static void add_to_word(struct monitor_stream *stream, char byte) {
    stream->wants_word &= stream->text.length <= (size_t)MONITOR_KEY_LIMIT * LONGEST_ESCAPE + 1;
    if (stream->wants_word)
        buffer_add_char(&stream->text, byte);
    if (stream->state == STREAM_ESCAPE)
        stream->state = STREAM_WORD;
    else if (byte == '\\')
        stream->state = STREAM_ESCAPE;
    else if (byte == '"')
        end_word(stream);
}

static void end_line(struct monitor_stream *stream) {
    const struct slice line = buffer_slice(&stream->text);
    if (!stream->has_answer && slice_starts(line, LITERAL("-")))
        buffer_add(&stream->refusal, slice_trim(slice_from(line, 1)));
    stream->has_answer = true;
    stream->state = STREAM_HEAD;
    stream->text.length = 0;
}

void monitor_stream_feed(struct monitor_stream *stream, struct slice bytes) {
    for (const char *at = bytes.data, *end = at + bytes.length; at < end; at++) {
        /* Redis escapes every newline inside a line. */
        if (stream->state == STREAM_REST && (at = memchr(at, '\n', (size_t)(end - at))) == NULL)
            return;
        if (*at == '\n')
            end_line(stream);
        else if (stream->state == STREAM_HEAD)
            add_to_head(stream, *at);
        else if (stream->state != STREAM_GAP)
            add_to_word(stream, *at);
        else if (*at == '"')
            begin_word(stream, stream->word_number + 1);
    }
}

void monitor_stream_free(struct monitor_stream *stream) {
    buffer_free(&stream->refusal);
    buffer_free(&stream->text);
    buffer_free(&stream->word);
    buffer_free(&stream->client);
}
