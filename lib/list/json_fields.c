#include "list/json_fields.h"

#include <ctype.h>
#include <strings.h>

static bool is_at(struct slice json, size_t at, const char *bytes) {
    return at < json.length && json.data[at] != '\0' && strchr(bytes, json.data[at]) != NULL;
}

static bool is_digit_at(struct slice json, size_t at) {
    return at < json.length && isdigit((unsigned char)json.data[at]);
}

static size_t past_digits(struct slice json, size_t at) {
    while (is_digit_at(json, at))
        at++;
    return at;
}

/* What JSON's grammar does not allow is left behind the number, for Jansson to refuse. */
static size_t past_number(struct slice json, size_t at) {
    at += json.data[at] == '-';
    at = past_digits(json, at);
    if (is_at(json, at, ".") && is_digit_at(json, at + 1))
        at = past_digits(json, at + 1);
    const size_t exponent = at + 1 + is_at(json, at + 1, "+-");
    return is_at(json, at, "eE") && is_digit_at(json, exponent) ? past_digits(json, exponent) : at;
}

void json_quote_numbers(struct buffer *out, struct slice json) {
    size_t copied = 0;
    for (size_t at = 0; at < json.length;) {
        const size_t digit = at + (json.data[at] == '-');
        if (json.data[at] == '"') {
            for (at++; at < json.length && json.data[at] != '"';)
                at += json.data[at] == '\\' ? 2 : 1;
            at++;
        } else if (!is_digit_at(json, digit)) {
            at++;
        } else if (json.data[digit] == '0' && is_digit_at(json, digit + 1)) {
            at = past_digits(json, digit); /* so that 1,001 is refused, and is not two ids */
        } else {
            const size_t end = past_number(json, at);
            buffer_add(out, (struct slice){json.data + copied, at - copied});
            buffer_add_char(out, '"');
            buffer_add(out, (struct slice){json.data + at, end - at});
            buffer_add_char(out, '"');
            copied = at = end;
        }
    }
    buffer_add(out, slice_from(json, copied));
}

static json_t *member(json_t *object, struct slice name) {
    json_t *exact = json_object_getn(object, name.data, name.length);
    if (exact != NULL)
        return exact;
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        if (json_object_iter_key_len(at) == name.length &&
            strncasecmp(json_object_iter_key(at), name.data, name.length) == 0)
            return json_object_iter_value(at);
    return NULL;
}

/* A name may hold dots itself, as "url.path" does in many logs. */
json_t *json_find_field(json_t *object, struct slice name) {
    if (!json_is_object(object))
        return NULL;
    json_t *found = member(object, name);
    for (size_t i = 0; found == NULL && i < name.length; i++)
        if (name.data[i] == '.')
            found = json_find_field(member(object, (struct slice){name.data, i}),
                                    slice_from(name, i + 1));
    return found;
}

struct slice json_field_text(const json_t *value) {
    if (json_is_string(value))
        return (struct slice){json_string_value(value), json_string_length(value)};
    if (json_is_boolean(value))
        return slice_of(json_is_true(value) ? "true" : "false");
    return LITERAL("");
}
