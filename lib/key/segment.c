#include "key/segment.h"

#include "key/purpose.h"

#include <ctype.h>

enum { LONGEST_NAME = 64, UUID_LENGTH = 36, SHORTEST_TOKEN = 6, LONGEST_WORD = 12 };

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
    if (rest.length > LONGEST_NAME || text_has_email(rest)) {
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

bool segment_is_private(struct slice before, struct slice segment) {
    if (text_has_email(segment) || text_has_token(segment) || starts_with_uuid(segment))
        return true;
    const bool is_long = segment.length > LONGEST_WORD;
    const bool is_last = segment_end(segment) == 0;
    return ((is_long || is_last) && key_purpose(before) == PURPOSE_SECRET) ||
           (is_long && is_last && key_purpose(segment) == PURPOSE_SECRET);
}

void segment_add_masked(struct buffer *out, struct slice segment) {
    size_t kept = 0;
    for (size_t i = 0; !text_has_email(segment) && i < MIN(segment.length, kept + LONGEST_WORD);
         i++) {
        if (segment.data[i] == '.' || segment.data[i] == '_')
            kept = i + 1;
        else if (!islower((unsigned char)segment.data[i]))
            break;
    }
    buffer_add(out, (struct slice){segment.data, kept});
    buffer_add_char(out, '*');
    if (segment_end(segment) != 0)
        buffer_add_char(out, segment_end(segment));
}

struct slice key_masked(struct slice key, struct arena *arena) {
    if (key_purpose(key) != PURPOSE_SECRET && !text_has_email(key))
        return key;
    struct buffer masked = {0};
    for (struct slice rest = key; rest.length > 0;) {
        const struct slice before = {key.data, key.length - rest.length};
        const struct slice segment = segment_next(&rest);
        if (segment_is_private(before, segment))
            segment_add_masked(&masked, segment);
        else
            buffer_add(&masked, segment);
    }
    return buffer_move(&masked, arena);
}
