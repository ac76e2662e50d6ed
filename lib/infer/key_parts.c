#include "infer/key_parts.h"

#include "key/segment.h"

#include <ctype.h>

/* Takes the text up to the next separator, and leaves that in `rest`. */
static struct slice take_piece(struct slice *rest, enum key_cut cut) {
    struct slice piece = {rest->data, 0};
    for (; piece.length < rest->length; piece.length++) {
        const struct slice next = {piece.data + piece.length, 1};
        if (cut == CUT_WORDS ? is_word_break(*next.data) : segment_end(next) != 0)
            break;
    }
    *rest = slice_from(*rest, piece.length);
    return piece;
}

/* How many bytes at the start of every value are the same, and are no part of an id: the words of
 * product.7, product_7 or product7. */
static size_t stem_length(const struct key_part *part, size_t count) {
    const struct slice first = part->values[0];
    size_t length = 0;
    while (length + 1 < first.length && !isdigit((unsigned char)first.data[length]))
        length++;
    bool are_numbers = true;
    for (size_t i = 0; i < count; i++) {
        const struct slice value = part->values[i];
        while (length > 0 &&
               (length >= value.length || !slice_starts(value, (struct slice){first.data, length})))
            length--;
    }
    for (size_t i = 0; i < count; i++)
        for (size_t j = length; j < part->values[i].length; j++)
            are_numbers &= isdigit((unsigned char)part->values[i].data[j]) != 0;
    while (!are_numbers && length > 0 && !is_word_break(first.data[length - 1]))
        length--;
    return length;
}

static bool has_digit(struct slice text) {
    for (size_t i = 0; i < text.length; i++)
        if (isdigit((unsigned char)text.data[i]))
            return true;
    return false;
}

/* Adds the part, after moving its stem to the text before it. */
static void add_part(struct key_parts *parts, struct key_part part, size_t count,
                     enum key_cut cut) {
    for (size_t i = 1; i < count; i++)
        part.varies |= !slice_equal(part.values[i], part.values[0]);
    const size_t stem = cut != CUT_SEGMENTS && (part.varies || has_digit(part.values[0]))
                            ? stem_length(&part, count)
                            : 0;
    part.before.length += stem;
    for (size_t i = 0; i < count; i++)
        part.values[i] = slice_from(part.values[i], stem);
    parts->at[parts->count++] = part;
}

bool key_parts_cut(const struct live_values *values, enum key_cut cut, struct key_parts *parts) {
    struct slice rests[LIVE_KEYS_READ] = {0};
    for (size_t i = 0; i < values->count; i++)
        rests[i] = values->seen[i].own_key;
    parts->count = 0;
    parts->end = (struct slice){rests[0].data, 0};
    for (bool is_last = false; !is_last;) {
        struct key_part part = {.before = parts->end};
        struct slice after[LIVE_KEYS_READ] = {0};
        size_t empty = 0;
        for (size_t i = 0; i < values->count; i++) {
            after[i] = rests[i];
            part.values[i] = take_piece(&after[i], cut);
            empty += part.values[i].length == 0;
            if ((after[i].length == 0) != (after[0].length == 0) ||
                (after[i].length > 0 && after[i].data[0] != after[0].data[0]))
                return false;
        }
        if (empty < values->count) {
            if (empty > 0 || parts->count == KEY_MOST_PARTS)
                return false;
            add_part(parts, part, values->count, cut);
            parts->end = (struct slice){after[0].data, 0};
        }
        is_last = after[0].length == 0;
        parts->end.length += !is_last;
        for (size_t i = 0; i < values->count; i++)
            rests[i] = slice_from(after[i], !is_last);
    }
    return true;
}

bool key_parts_equal(const struct key_parts *a, const struct key_parts *b) {
    for (size_t i = 0; i < MIN(a->count, b->count); i++)
        if (!slice_equal(a->at[i].values[0], b->at[i].values[0]))
            return false;
    return a->count == b->count;
}
