/* Commands in Redis's wire format. Arguments carry their length, so no byte in them is special. */
#pragma once

#include "base/bytes.h"

static inline void resp_add_header(struct buffer *out, char kind, uint64_t number) {
    char room[DIGITS_MAX];
    const struct slice digits = decimal(number, room);
    char *at = buffer_reserve(out, DIGITS_MAX + 3);
    *at++ = kind;
    for (size_t i = 0; i < digits.length; i++)
        *at++ = digits.data[i];
    *at++ = '\r';
    *at = '\n';
    out->length += digits.length + 3;
}

/* Starts a command of `count` words, its name included. */
static inline void resp_begin(struct buffer *out, size_t count) {
    resp_add_header(out, '*', count);
}

static inline void resp_add(struct buffer *out, struct slice word) {
    resp_add_header(out, '$', word.length);
    buffer_add(out, word);
    buffer_add(out, LITERAL("\r\n"));
}

static inline void resp_add_number(struct buffer *out, uint64_t number) {
    char room[DIGITS_MAX];
    resp_add(out, decimal(number, room));
}

/* A command, as in WORDS(LITERAL("GET"), key). */
struct words {
    const struct slice *at;
    size_t count;
};
#define WORDS(...)                                                                                 \
    ((struct words){(const struct slice[]){__VA_ARGS__},                                           \
                    sizeof((const struct slice[]){__VA_ARGS__}) / sizeof(struct slice)})

static inline void resp_add_command(struct buffer *out, const struct slice *words, size_t count) {
    resp_begin(out, count);
    for (size_t i = 0; i < count; i++)
        resp_add(out, words[i]);
}

#define RESP(out, ...)                                                                             \
    resp_add_command((out), (const struct slice[]){__VA_ARGS__},                                   \
                     sizeof((const struct slice[]){__VA_ARGS__}) / sizeof(struct slice))

/* Takes the first word from a run that resp_add wrote. */
static inline struct slice resp_take(struct slice *words) {
    const char *at = words->data + 1;
    size_t length = 0;
    for (; *at != '\r'; at++)
        length = length * 10 + (size_t)(*at - '0');
    const struct slice word = {at + 2, length};
    *words = slice_from(*words, (size_t)(word.data - words->data) + length + 2);
    return word;
}
