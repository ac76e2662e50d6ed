/* Fills XML or HTML in from a JSON report. report.h describes the notation. */
#include "report/report.h"

static void add_escaped(struct buffer *out, const char *text) {
    static const char special[] = "&<>\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
    SCOPED(buffer) printable = {0}; /* XML has no way at all to write most control characters */
    text_add_printable(&printable, slice_of(text));
    FOR_EACH (byte, printable.data, printable.length) {
        const char *found = strchr(special, *byte);
        buffer_add(out,
                   found != NULL ? slice_of(entities[found - special]) : (struct slice){byte, 1});
    }
}

static const json_t *value_at(const json_t *object, struct slice path) {
    return path.length > 0 ? json_at(object, show("%.*s", (int)path.length, path.data).text)
                           : object;
}

static struct shown show_figure(double figure, struct slice kind) {
    return kind.length == 0                ? show_count((uint64_t)figure)
           : slice_is_among(kind, "size")  ? show_size(figure)
           : slice_is_among(kind, "time")  ? show_duration(figure)
           : slice_is_among(kind, "share") ? show_share(figure)
           : slice_is_among(kind, "percent")
               ? show("%g%%", figure)
               : show_counted((uint64_t)figure, show("%.*s", (int)kind.length, kind.data).text);
}

/* Takes what stands between braces. False if the field is absent, or the test fails. */
static bool add_field(struct buffer *out, const json_t *object, struct slice field) {
    const size_t length = strcspn(field.data, ":=?}");
    const json_t *value = value_at(object, (struct slice){field.data, length});
    const char *text = json_string_value(value);
    struct slice rest = slice_from(field, length);
    if (slice_accept(&rest, '='))
        return text != NULL && slice_equal(slice_of(text), rest);
    if (slice_accept(&rest, '?'))
        return text != NULL || json_is_true(value) || json_number_value(value) > 0 ||
               json_array_size(value) + json_object_size(value) > 0;
    slice_accept(&rest, ':');
    add_escaped(out, text != NULL            ? text
                     : json_is_number(value) ? show_figure(json_number_value(value), rest).text
                                             : "unknown");
    return text != NULL || json_is_number(value);
}

/* As slice_split, but passes over what stands in brackets. */
static struct slice split_outside_brackets(struct slice *rest, char separator) {
    struct slice head = {rest->data, 0};
    for (int depth = 0;
         head.length < rest->length && (depth > 0 || head.data[head.length] != separator);
         head.length++)
        depth += (head.data[head.length] == '[') - (head.data[head.length] == ']');
    *rest = slice_from(*rest, MIN(head.length + 1, rest->length));
    return head;
}

/* False unless every field outside brackets is there, and every such test holds. */
static bool add(struct buffer *out, const json_t *object, struct slice markup) {
    bool is_whole = true;
    while (markup.length > 0) {
        const size_t start = out->length;
        if (slice_accept(&markup, '{')) {
            is_whole &= add_field(out, object, slice_split(&markup, '}'));
        } else if (slice_starts(markup, LITERAL("[*"))) {
            markup = slice_from(markup, 2);
            const json_t *list = value_at(object, slice_split(&markup, ' '));
            const struct slice part = split_outside_brackets(&markup, ']');
            for (size_t i = 0; i < json_array_size(list); i++)
                add(out, json_array_get(list, i), part);
        } else if (slice_accept(&markup, '[')) {
            struct slice choices = split_outside_brackets(&markup, ']');
            while (choices.length > 0 && !add(out, object, split_outside_brackets(&choices, '|')))
                out->length = start;
        } else {
            buffer_add_char(out, markup.data[0]);
            markup = slice_from(markup, 1);
        }
    }
    return is_whole;
}

void markup_add(struct buffer *out, const json_t *object, const char *markup) {
    add(out, object, slice_of(markup));
}
