#include "protocol/monitor_stream.h"

#include "base/text.h"

#include <strings.h>

/* How many of a command's first arguments are keys that it reads. */
static size_t monitor_keys_read_by(const char *command) {
    static const char *const of_one[] = {"get",
                                         "hget",
                                         "hgetall",
                                         "hmget",
                                         "getex",
                                         "getrange",
                                         "strlen",
                                         "getbit",
                                         "bitcount",
                                         "hkeys",
                                         "hvals",
                                         "hlen",
                                         "hexists",
                                         "hscan",
                                         "hrandfield",
                                         "lrange",
                                         "lindex",
                                         "llen",
                                         "lpos",
                                         "smembers",
                                         "sismember",
                                         "smismember",
                                         "scard",
                                         "srandmember",
                                         "sscan",
                                         "zrange",
                                         "zrevrange",
                                         "zrangebyscore",
                                         "zrevrangebyscore",
                                         "zrangebylex",
                                         "zrevrangebylex",
                                         "zscore",
                                         "zmscore",
                                         "zrank",
                                         "zrevrank",
                                         "zcard",
                                         "zcount",
                                         "zscan",
                                         "xrange",
                                         "xrevrange",
                                         "json.get"};
    static const char *const of_all[] = {"mget", "sinter", "sunion", "sdiff", "pfcount"};
    for (size_t i = 0; i < LENGTH(of_one); i++)
        if (strcasecmp(command, of_one[i]) == 0)
            return 1;
    for (size_t i = 0; i < LENGTH(of_all); i++)
        if (strcasecmp(command, of_all[i]) == 0)
            return SIZE_MAX;
    return 0;
}

static bool take_word(struct slice *rest, struct buffer *word) {
    word->length = 0;
    if (!slice_starts(*rest, LITERAL(" \"")))
        return false;
    *rest = slice_from(*rest, 1);
    return text_unquote(rest, word);
}

/* 1700000000.123456 [0 127.0.0.1:50000] "get" "key" */
bool monitor_line_read(struct slice line, struct buffer *scratch,
                       void (*on_read)(void *context, struct slice key), void *context) {
    const char *client_end = memmem(line.data, line.length, "] \"", 3);
    if (client_end == NULL)
        return false;
    struct slice rest = slice_from(line, (size_t)(client_end - line.data) + 1);
    if (!take_word(&rest, scratch))
        return false;
    for (size_t keys = monitor_keys_read_by(buffer_text(scratch));
         keys > 0 && take_word(&rest, scratch); keys--)
        on_read(context, (struct slice){buffer_text(scratch), scratch->length});
    return true;
}

enum { HEAD_LIMIT = 512, LONGEST_ESCAPE = 4 };

#define ON_KEY(name, action)                                                                       \
    { name, action, 1, 1, 1, MONITOR_NOTHING }
static const struct monitor_command commands[] = {
    ON_KEY("set", MONITOR_WRITE),
    ON_KEY("setex", MONITOR_WRITE),
    ON_KEY("psetex", MONITOR_WRITE),
    ON_KEY("setnx", MONITOR_WRITE),
    ON_KEY("getset", MONITOR_WRITE),
    ON_KEY("append", MONITOR_WRITE),
    ON_KEY("incr", MONITOR_WRITE),
    ON_KEY("incrby", MONITOR_WRITE),
    ON_KEY("hset", MONITOR_WRITE),
    ON_KEY("hmset", MONITOR_WRITE),
    ON_KEY("hsetnx", MONITOR_WRITE),
    ON_KEY("hincrby", MONITOR_WRITE),
    ON_KEY("lpush", MONITOR_WRITE),
    ON_KEY("rpush", MONITOR_WRITE),
    ON_KEY("sadd", MONITOR_WRITE),
    ON_KEY("zadd", MONITOR_WRITE),
    ON_KEY("zincrby", MONITOR_WRITE),
    ON_KEY("restore", MONITOR_WRITE),
    ON_KEY("getdel", MONITOR_DELETE),
    ON_KEY("expire", MONITOR_ALTER),
    ON_KEY("pexpire", MONITOR_ALTER),
    ON_KEY("expireat", MONITOR_ALTER),
    ON_KEY("pexpireat", MONITOR_ALTER),
    ON_KEY("persist", MONITOR_ALTER),
    ON_KEY("hdel", MONITOR_ALTER),
    ON_KEY("lpop", MONITOR_ALTER),
    ON_KEY("rpop", MONITOR_ALTER),
    ON_KEY("ltrim", MONITOR_ALTER),
    ON_KEY("srem", MONITOR_ALTER),
    ON_KEY("zrem", MONITOR_ALTER),
    ON_KEY("pttl", MONITOR_PTTL),
    ON_KEY("ping", MONITOR_PING),
    {"getex", MONITOR_READ, 1, 1, 1, MONITOR_ALTER},
    {"mset", MONITOR_WRITE, 1, SIZE_MAX, 2, MONITOR_NOTHING},
    {"msetnx", MONITOR_WRITE, 1, SIZE_MAX, 2, MONITOR_NOTHING},
    {"rename", MONITOR_WRITE, 2, 2, 1, MONITOR_NOTHING},
    {"del", MONITOR_DELETE, 1, SIZE_MAX, 1, MONITOR_NOTHING},
    {"unlink", MONITOR_DELETE, 1, SIZE_MAX, 1, MONITOR_NOTHING},
    {"client", MONITOR_NAME, 2, 2, 1, MONITOR_NOTHING},
    {"flushall", MONITOR_FLUSH, 0, 0, 1, MONITOR_NOTHING},
    {"flushdb", MONITOR_FLUSH, 0, 0, 1, MONITOR_NOTHING},
    {"swapdb", MONITOR_FLUSH, 0, 0, 1, MONITOR_NOTHING},
};

static struct monitor_command command_named(const char *name) {
    for (size_t i = 0; i < LENGTH(commands); i++)
        if (strcasecmp(name, commands[i].name) == 0)
            return commands[i];
    return (struct monitor_command){
        .action = MONITOR_READ, .first = 1, .last = monitor_keys_read_by(name), .step = 1};
}

static bool is_key(const struct monitor_command *command, size_t number) {
    return number >= command->first && number <= command->last &&
           (number - command->first) % command->step == 0;
}

static void begin_word(struct monitor_stream *stream, size_t number) {
    stream->state = STREAM_WORD;
    stream->word_number = number;
    stream->wants_word = number == 0 || is_key(&stream->command, number);
    stream->text.length = 0;
    buffer_add_char(&stream->text, '"');
}

static void tell(struct monitor_stream *stream, enum monitor_action action) {
    stream->event.action = action;
    stream->event.key = buffer_slice(&stream->word);
    if (action != MONITOR_NOTHING)
        stream->on_event(stream->context, &stream->event);
}

static void end_word(struct monitor_stream *stream) {
    struct slice quoted = buffer_slice(&stream->text);
    stream->word.length = 0;
    const bool is_whole = stream->wants_word && text_unquote(&quoted, &stream->word) &&
                          stream->word.length <= MONITOR_KEY_LIMIT;
    if (stream->word_number == 0)
        stream->command = command_named(buffer_text(&stream->word));
    if (is_whole && is_key(&stream->command, stream->word_number)) {
        tell(stream, stream->command.action);
        tell(stream, stream->command.then);
    }
    stream->state = stream->word_number < stream->command.last ? STREAM_GAP : STREAM_REST;
}

/* +1700000000.123456 [0 127.0.0.1:50000] " */
static void end_head(struct monitor_stream *stream) {
    char *at, *head = buffer_text(&stream->text);
    const char *end = head + stream->text.length - strlen("] \"");
    stream->event.at = (double)strtoull(head + 1, &at, 10);
    if (*at == '.')
        stream->event.at += (double)strtoul(at + 1, &at, 10) / 1e6;
    if (strncmp(at, " [", 2) == 0)
        stream->event.database = strtoul(at + 2, &at, 10);
    const struct slice client =
        at < end ? (struct slice){at + 1, (size_t)(end - at) - 1} : LITERAL("");
    if (!slice_equal(client, LITERAL("lua"))) {
        stream->client.length = 0;
        buffer_add(&stream->client, client);
    }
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
