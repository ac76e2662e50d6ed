#include "value/json_member.h"

#include <jansson.h>
#include <math.h>

/* The length, with both quotes, of the string that `text` begins with. */
static size_t string_length(struct slice text) {
    size_t at = 1;
    while (at < text.length && text.data[at] != '"')
        at += text.data[at] == '\\' ? 2 : 1;
    return MIN(at + 1, text.length);
}

static json_t *first_value(struct slice text) {
    return json_loadb(text.data, text.length,
                      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, NULL);
}

static bool spells(struct slice quoted, struct slice name) {
    json_t *label = first_value(quoted);
    const bool same =
        json_is_string(label) && slice_equal(slice_of(json_string_value(label)), name);
    json_decref(label);
    return same;
}

static double number_at(struct slice text) {
    json_t *value = first_value(text);
    const double number = json_is_number(value) ? json_number_value(value) : (double)NAN;
    json_decref(value);
    return number;
}

double json_member_number(struct slice json, struct slice name) {
    json = slice_trim(json);
    if (!slice_starts(json, LITERAL("{")))
        return NAN;
    double number = NAN;
    struct slice last_string = LITERAL("");
    size_t depth = 1, at = 1;
    for (; at < json.length && depth > 0; at++) {
        const char byte = json.data[at];
        if (byte == '"') {
            last_string = (struct slice){json.data + at, string_length(slice_from(json, at))};
            at += last_string.length - 1;
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if (byte == '}' || byte == ']') {
            depth--;
        } else if (byte == ':' && depth == 1 && spells(last_string, name)) {
            number = number_at(slice_from(json, at + 1));
        }
    }
    return depth == 0 && at == json.length ? number : (double)NAN;
}
