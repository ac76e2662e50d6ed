#include "key/segment.h"

#include <ctype.h>

enum { LONGEST_NAME = 64, UUID_LENGTH = 36, SHORTEST_TOKEN = 6 };

static bool is_separator(char byte) {
    return byte == ':' || byte == '/' || byte == '|' || byte == '{' || byte == '}';
}

bool is_word_break(char byte) {
    return (unsigned char)byte < 0x80 && !isalnum(byte);
}

struct slice segment_next(struct slice *rest) {
    struct slice segment = {rest->data, 0};
    while (segment.length < rest->length && !is_separator(segment.data[segment.length++]))
        continue;
    *rest = slice_from(*rest, segment.length);
    return segment;
}

char segment_end(struct slice segment) {
    const char *last = segment.length > 0 ? &segment.data[segment.length - 1] : "";
    return (char)(is_separator(*last) ? *last : 0);
}

static bool starts_with_uuid(struct slice text) {
    return text.length >= UUID_LENGTH && text.data[8] == '-' && text.data[13] == '-' &&
           text.data[18] == '-' && text.data[23] == '-';
}

/* How many bytes at the start of a word are a name: 7 of product12, and none of 12 or a3f9c2. */
static size_t name_length(struct slice word) {
    size_t letters = 0, digits = 0, changes = 0;
    for (size_t i = 0; i < word.length; i++) {
        const bool is_digit = isdigit((unsigned char)word.data[i]);
        changes += i > 0 && is_digit != (isdigit((unsigned char)word.data[i - 1]) != 0);
        digits += is_digit;
        letters += digits == 0;
    }
    if (changes > 1 && word.length >= SHORTEST_TOKEN)
        return 0;
    return letters + digits == word.length ? letters : word.length;
}

/* Ids with only a word break between them, as in a date, count as one. */
static void add_id(struct buffer *out, size_t start) {
    if (out->length >= start + 2 && out->data[out->length - 2] == SHAPE_ID &&
        is_word_break(out->data[out->length - 1]))
        out->length--;
    else if (out->length == start + 1 && out->data[start] == '-')
        out->data[start] = SHAPE_ID;
    else
        buffer_add_char(out, SHAPE_ID);
}

void segment_add_shape(struct buffer *out, struct slice segment) {
    const size_t start = out->length;
    const char end = segment_end(segment);
    struct slice rest = {segment.data, segment.length - (end != 0)};
    if (rest.length > LONGEST_NAME) {
        add_id(out, start);
        rest.length = 0;
    }
    while (rest.length > 0) {
        struct slice word = {rest.data, starts_with_uuid(rest) ? UUID_LENGTH : 0};
        const bool is_uuid = word.length > 0;
        while (word.length < rest.length && !is_word_break(rest.data[word.length]))
            word.length++;
        word.length = MAX(word.length, 1);
        const size_t kept = is_uuid ? 0 : name_length(word);
        buffer_add(out, (struct slice){word.data, kept});
        if (kept < word.length)
            add_id(out, start);
        rest = slice_from(rest, word.length);
    }
    if (end != 0)
        buffer_add_char(out, end);
}
