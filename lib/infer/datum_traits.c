#include "infer/datum_traits.h"

#include "base/text.h"

#include <strings.h>

enum { LONGEST_SENTINEL = 32 };

static bool is_sentinel(struct slice text) {
    static const char *const words[] = {"",         "null",    "nil",       "none",     "nullvalue",
                                        "notfound", "missing", "undefined", "tombstone"};
    if (text.length > LONGEST_SENTINEL || !text_is_valid(text))
        return false;
    if (text.length > strlen("____") && slice_starts(text, LITERAL("__")) &&
        slice_equal(slice_from(text, text.length - 2), LITERAL("__")))
        return true;
    char letters[LONGEST_SENTINEL + 1] = {0};
    for (size_t i = 0, length = 0; i < text.length; i++)
        if (strchr("_-*<>()[]@#$!:~ ", text.data[i]) == NULL)
            letters[length++] = text.data[i];
    for (size_t i = 0; i < LENGTH(words); i++)
        if (strcasecmp(letters, words[i]) == 0)
            return true;
    return false;
}

bool datum_is_null_marker(const struct datum *datum) {
    switch (datum->kind) {
    case DATUM_NULL:
        return true;
    case DATUM_BOOLEAN:
        return !datum->truth;
    case DATUM_TEXT:
    case DATUM_SYMBOL:
    case DATUM_BYTES:
        return is_sentinel(datum->text);
    case DATUM_MAP: /* {} or {"__null__": true} */
        return datum->count == 0 || (datum->count == 2 && is_sentinel(datum->items[0].text));
    default:
        return false;
    }
}

bool datum_is_model(const struct datum *datum) {
    if (datum->kind == DATUM_LIST && datum->count > 0)
        datum = &datum->items[0];
    return datum->kind == DATUM_MAP && datum->text.length > 0 &&
           (datum_get(datum, LITERAL("_state")) != NULL ||
            datum_get(datum, LITERAL("new_record")) != NULL ||
            datum_get(datum, LITERAL("@new_record")) != NULL);
}

static bool is_uuid_spelled(struct slice bytes, struct slice text) {
    size_t digits = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '-')
            continue;
        if (digits == 2 * bytes.length)
            return false;
        const int byte = (unsigned char)bytes.data[digits / 2];
        if (hex_value(text.data[i]) != (digits++ % 2 == 0 ? byte >> 4 : byte & 15))
            return false;
    }
    return digits == 2 * bytes.length;
}

bool datum_is_spelled(const struct datum *datum, struct slice text) {
    if (text.data == NULL || datum->kind < DATUM_INTEGER || datum->kind > DATUM_UUID)
        return false;
    return datum->kind == DATUM_UUID ? is_uuid_spelled(datum->text, text)
                                     : slice_equal(datum->text, text);
}

const struct datum *datum_first_row(const struct datum *value) {
    return value->kind != DATUM_LIST ? value : value->count > 0 ? &value->items[0] : NULL;
}
