/* Finds what happens to keys in the bytes that follow MONITOR, as they arrive. It passes over
 * values without storing them, so its memory does not depend on what is in the stream. */
#pragma once

#include "base/bytes.h"

enum { MONITOR_KEY_LIMIT = 4096 }; /* a longer key gives no event */

enum monitor_action {
    MONITOR_NOTHING,
    MONITOR_READ,
    MONITOR_WRITE,  /* the key exists afterwards */
    MONITOR_DELETE, /* it does not */
    MONITOR_ALTER,  /* it has another TTL, or fewer members and perhaps none */
    MONITOR_PTTL,
    MONITOR_FLUSH, /* of any database; there is no key */
    MONITOR_PING,  /* the key is its message */
    MONITOR_NAME,  /* the key is the name that the client gave itself */
};

struct monitor_event {
    enum monitor_action action;
    double at; /* by the server's clock */
    uint64_t database;
    struct slice client; /* its address; inside a script, that of the script's caller */
    struct slice key;    /* a NUL follows it */
};

/* Set the first two members; the rest is zero. */
struct monitor_stream {
    void (*on_event)(void *context, const struct monitor_event *event);
    void *context;
    uint64_t commands;          /* read so far */
    bool has_answer;            /* to MONITOR itself */
    struct buffer refusal;      /* that answer, if it was an error */
    struct monitor_event event; /* of the line that is being read */
    enum { STREAM_HEAD, STREAM_WORD, STREAM_ESCAPE, STREAM_GAP, STREAM_REST } state;
    struct monitor_command {
        const char *names;
        enum monitor_action action;
        size_t first, last, step; /* which of its arguments are keys, from 1 */
        enum monitor_action then; /* what it does to each of them besides */
    } const *command;
    size_t word_number;
    bool wants_word;
    struct buffer text, word, client;
};

void monitor_stream_feed(struct monitor_stream *stream, struct slice bytes);
void monitor_stream_free(struct monitor_stream *stream);
