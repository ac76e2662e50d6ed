/* Borrowed and owned runs of bytes. Keys and values may hold any byte, so both carry a length. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

struct slice {
    const char *data; /* NULL stands for SQL's NULL */
    size_t length;
};

#define LITERAL(text) ((struct slice){(text), sizeof(text) - 1})

static inline struct slice slice_of(const char *text) {
    return (struct slice){text, strlen(text)};
}

static inline struct slice slice_from(struct slice whole, size_t offset) {
    return (struct slice){whole.data + offset, whole.length - offset};
}

static inline bool slice_starts(struct slice whole, struct slice prefix) {
    return whole.length >= prefix.length &&
           (prefix.length == 0 || memcmp(whole.data, prefix.data, prefix.length) == 0);
}

static inline bool slice_ends(struct slice whole, struct slice end) {
    return whole.length >= end.length &&
           slice_starts(slice_from(whole, whole.length - end.length), end);
}

static inline bool slice_equal(struct slice a, struct slice b) {
    return a.length == b.length && slice_starts(a, b);
}

static inline bool slice_equal_any_case(struct slice text, const char *word) {
    return text.length == strlen(word) && strncasecmp(text.data, word, text.length) == 0;
}

/* Where `part` first occurs, or NULL. */
static inline const char *slice_find(struct slice whole, struct slice part) {
    return whole.length > 0 ? memmem(whole.data, whole.length, part.data, part.length) : NULL;
}

static inline size_t slice_count(struct slice text, char byte) {
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == byte;
    return count;
}

/* Moves `rest` past `byte` if that comes next. */
static inline bool slice_accept(struct slice *rest, char byte) {
    const bool is_next = rest->length > 0 && rest->data[0] == byte;
    if (is_next)
        *rest = slice_from(*rest, 1);
    return is_next;
}

/* Moves `rest` past the bytes at its start for which `test`, such as isalpha, says `wanted`, and
 * returns those. */
static inline struct slice slice_take_run(struct slice *rest, int (*test)(int), bool wanted) {
    struct slice run = {rest->data, 0};
    while (run.length < rest->length && (test((unsigned char)run.data[run.length]) != 0) == wanted)
        run.length++;
    if (run.length > 0)
        *rest = slice_from(*rest, run.length);
    return run;
}

/* Moves `rest` past the digits at its start, up to `most` of them, and returns those. */
static inline struct slice slice_take_digits(struct slice *rest, size_t most) {
    struct slice digits = {rest->data, 0};
    while (digits.length < MIN(rest->length, most) && digits.data[digits.length] >= '0' &&
           digits.data[digits.length] <= '9')
        digits.length++;
    if (digits.length > 0)
        *rest = slice_from(*rest, digits.length);
    return digits;
}

/* A copy, with a NUL after it. */
static inline struct slice arena_slice(struct arena *arena, struct slice bytes) {
    return (struct slice){arena_copy(arena, bytes.data, bytes.length), bytes.length};
}

int slice_compare(struct slice a, struct slice b);
/* Whether `word` is, in any letter case, one of `words`, which have a space between them. */
bool slice_is_among(struct slice word, const char *words);
struct slice slice_trim(struct slice text);
/* Returns what precedes the first `separator`, or everything, and moves `rest` past it. */
struct slice slice_split(struct slice *rest, char separator);
/* A loop in which `part` is each stretch of `whole` between two separators in turn. */
#define FOR_EACH_PART(part, whole, separator)                                                      \
    for (struct slice part##_rest = (whole), (part);                                               \
         part##_rest.length > 0 && ((part) = slice_split(&part##_rest, separator)).data != NULL;)
/* `seed` is a constant or another hash. It must not be a small number that varies: XXH3 lets such a
 * seed cancel against short input, so that different pairs of seed and bytes give one hash. */
uint64_t slice_hash(struct slice bytes, uint64_t seed);

/* Zero is an empty buffer. */
struct buffer {
    char *data;
    size_t length, capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);

/* Returns room for `extra` bytes at the end; the caller adds what it used to `length`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra) {
    if (buffer->data == NULL || buffer->capacity - buffer->length < extra)
        buffer_grow(buffer, extra);
    return buffer->data + buffer->length;
}

static inline void buffer_add(struct buffer *buffer, struct slice bytes) {
    if (bytes.length == 0)
        return;
    memcpy(buffer_reserve(buffer, bytes.length), bytes.data, bytes.length);
    buffer->length += bytes.length;
}

static inline void buffer_add_char(struct buffer *buffer, char byte) {
    *buffer_reserve(buffer, 1) = byte;
    buffer->length++;
}

/* Replaces the contents. `bytes` must not lie in them. */
static inline void buffer_set(struct buffer *buffer, struct slice bytes) {
    buffer->length = 0;
    buffer_add(buffer, bytes);
}

static inline struct slice buffer_slice(const struct buffer *buffer) {
    return (struct slice){buffer->data != NULL ? buffer->data : "", buffer->length};
}

void buffer_add_number(struct buffer *buffer, uint64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* The contents with a NUL after them, valid until the buffer changes. */
char *buffer_text(struct buffer *buffer);
void buffer_drop_front(struct buffer *buffer, size_t count);
void buffer_free(struct buffer *buffer);

/* Frees the buffer, and returns its contents in the arena, with a NUL after them. */
static inline struct slice buffer_move(struct buffer *buffer, struct arena *arena) {
    const struct slice kept = arena_slice(arena, buffer_slice(buffer));
    buffer_free(buffer);
    return kept;
}

/* From this size on, bytes are not copied or kept without need. */
enum { BUFFER_LARGE = 16 << 20 };

/* Empties the buffer, and gives back the memory that a very large value took. */
static inline void buffer_reset(struct buffer *buffer) {
    buffer->length = 0;
    if (buffer->capacity >= BUFFER_LARGE)
        buffer_free(buffer);
}

enum { DIGITS_MAX = 20 };
/* Spells `number` somewhere in `room`. */
struct slice decimal(uint64_t number, char room[static DIGITS_MAX]);
/* The same in room that lasts to the end of the block. */
#define DECIMAL(number) decimal((number), (char[DIGITS_MAX]){0})
/* False unless `text` is plain digits that give at most `largest`, which is under 10^18. */
bool decimal_read(struct slice text, uint64_t largest, uint64_t *number);

/* One or more, and nothing else. */
static inline bool slice_is_digits(struct slice text) {
    return slice_take_digits(&text, SIZE_MAX).length > 0 && text.length == 0;
}
