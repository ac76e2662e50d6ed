#include "base/bytes.h"

#include <xxhash.h>

int slice_compare(struct slice a, struct slice b) {
    const size_t shared = MIN(a.length, b.length);
    const int order = shared == 0 ? 0 : memcmp(a.data, b.data, shared);
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

/* The length of the blank at `at`. Spreadsheets and web pages leave no-break spaces behind. */
static size_t blank_length(const char *at, size_t available) {
    if (available >= 1 && (*at == ' ' || (*at >= '\t' && *at <= '\r')))
        return 1;
    return available >= 2 && at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

struct slice slice_trim(struct slice text) {
    for (size_t blank; (blank = blank_length(text.data, text.length)) > 0;)
        text = slice_from(text, blank);
    while (text.length > 0) {
        if (blank_length(text.data + text.length - 1, 1) == 1)
            text.length -= 1;
        else if (text.length >= 2 && blank_length(text.data + text.length - 2, 2) == 2)
            text.length -= 2;
        else
            break;
    }
    return text;
}

struct slice slice_split(struct slice *rest, char separator) {
    const char *found = memchr(rest->data, separator, rest->length);
    const struct slice head = {rest->data,
                               found != NULL ? (size_t)(found - rest->data) : rest->length};
    *rest = slice_from(*rest, head.length + (found != NULL));
    return head;
}

bool slice_is_among(struct slice word, const char *words) {
    FOR_EACH_PART (known, slice_of(words), ' ')
        if (known.length == word.length && strncasecmp(known.data, word.data, word.length) == 0)
            return true;
    return false;
}

uint64_t slice_hash(struct slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.length, seed);
}

void buffer_grow(struct buffer *buffer, size_t extra) {
    buffer->capacity = MAX(buffer->length + extra + 64, buffer->capacity + buffer->capacity / 2);
    buffer->data = must(realloc(buffer->data, buffer->capacity));
}

struct slice decimal(uint64_t number, char room[static DIGITS_MAX]) {
    size_t at = DIGITS_MAX;
    do {
        room[--at] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return (struct slice){room + at, DIGITS_MAX - at};
}

bool decimal_read(struct slice text, uint64_t largest, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < text.length && *number <= largest; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        *number = *number * 10 + (uint64_t)(text.data[i] - '0');
    }
    return text.length > 0 && *number <= largest;
}

void buffer_add_number(struct buffer *buffer, uint64_t number) {
    char room[DIGITS_MAX];
    buffer_add(buffer, decimal(number, room));
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer_add(buffer, (struct slice){must(length < 0 ? NULL : text), (size_t)length});
    free(text);
}

char *buffer_text(struct buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

void buffer_drop_front(struct buffer *buffer, size_t count) {
    buffer->length -= count;
    if (buffer->length > 0)
        memmove(buffer->data, buffer->data + count, buffer->length);
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}
