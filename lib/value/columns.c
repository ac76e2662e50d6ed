#include "value/columns.h"

#include "value/datum.h"

bool columns_find(const struct columns *columns, const char *name, const char *user, size_t *index,
                  struct error *err) {
    size_t found = 0;
    for (size_t i = 0; i < columns->count; i++) {
        if (strcmp(columns->at[i].name, name) == 0) {
            *index = i;
            found++;
        }
    }
    if (found == 1)
        return true;
    if (found > 1) {
        error_set(err, ERROR_PLAN, "%s, but the query has %zu columns named %s", user, found, name);
        return failure_hint(err, "rename all but one with AS");
    }
    SCOPED(buffer) names = {0};
    for (size_t i = 0; i < columns->count; i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", columns->at[i].name);
    error_set(err, ERROR_PLAN, "%s, but the query has no such column", user);
    return failure_hint(err, "its columns are %s", buffer_text(&names));
}

bool type_is_respellable(enum column_type type) {
    return type == TYPE_TEXT || type == TYPE_UUID || type_is_integer(type);
}

static bool respell_integer(struct slice text, int64_t largest, struct buffer *out) {
    struct datum integer;
    int64_t value;
    if (slice_accept(&text, '+') && slice_starts(text, LITERAL("-")))
        return false;
    if (!datum_from_digits(text, &integer) || !datum_as_int64(&integer, &value) ||
        value > largest || value < -largest - 1)
        return false;
    if (value < 0)
        buffer_add_char(out, '-');
    buffer_add_number(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
    return true;
}

/* PostgreSQL takes braces around a UUID, and a hyphen after any group of four digits. */
static bool respell_uuid(struct slice text, struct buffer *out) {
    if (text.length >= 2 && text.data[0] == '{' && text.data[text.length - 1] == '}')
        text = (struct slice){text.data + 1, text.length - 2};
    size_t at = 0;
    for (size_t digits = 0; digits < 32; digits++) {
        if (digits > 0 && digits % 4 == 0 && at < text.length && text.data[at] == '-')
            at++;
        const int value = at < text.length ? hex_value(text.data[at++]) : -1;
        if (value < 0)
            return false;
        if (digits >= 8 && digits <= 20 && digits % 4 == 0)
            buffer_add_char(out, '-');
        buffer_add_char(out, "0123456789abcdef"[value]);
    }
    return at == text.length;
}

bool respell(enum column_type type, struct slice text, struct buffer *out, struct error *err) {
    static const struct {
        const char *name;
        int64_t largest;
    } types[] = {[TYPE_SMALLINT] = {"smallint", INT16_MAX},
                 [TYPE_INTEGER] = {"integer", INT32_MAX},
                 [TYPE_BIGINT] = {"bigint", INT64_MAX},
                 [TYPE_UUID] = {"uuid", 0}};
    if (type == TYPE_TEXT) {
        buffer_add(out, text);
        return true;
    }
    if (type == TYPE_UUID ? respell_uuid(slice_trim(text), out)
                          : respell_integer(slice_trim(text), types[type].largest, out))
        return true;
    return failure(err, ERROR_PLAN, "%s is not a valid %s", show_quoted(text).text,
                   types[type].name);
}

bool is_spelled_as_a_row(enum column_type type, struct slice cell, struct buffer *scratch) {
    struct error ignored;
    scratch->length = 0;
    return text_is_valid(cell) &&
           (!type_is_respellable(type) ||
            (respell(type, cell, scratch, &ignored) && slice_equal(buffer_slice(scratch), cell)));
}
